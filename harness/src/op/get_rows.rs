//! `get_rows`: the decoded rows that `ids` names, in that order.

use std::collections::BTreeMap;

use qconform_reports::terminal::grouped;

use super::fault::INDEX_CHANGES;
use super::plan::{FLOAT_INDEX_LIMIT, MANY_IDS, MAX_ROWS, SAMPLED_IDS};
use super::{
    Contract, Difference, Differences, Draw, Effect, EngineCall, Explanation, Facts, Fault,
    Operation, Planner, Purpose, Recipe, Yields, judge,
};
use crate::case::{
    Case, DST, Holds, Operand, OperandSpec, OwnExtents, SLOTS, SRC, Shape, Slack, Var,
};
use crate::stop::Stop;

pub(super) struct GetRows;

pub(super) const IDS: Operand = Operand { slot: 3, name: "ids" };
pub(super) const INDICES: OperandSpec = OperandSpec {
    operand: IDS,
    holds: Holds::Indices,
    extents: |shape, _| [shape.own[0], shape.own[1], shape.own[2], 1],
};
pub(super) const PICKED: OwnExtents = OwnExtents {
    variables: [Var::Extent(IDS, 0), Var::Extent(IDS, 1), Var::Extent(IDS, 2)],
    names: ["ids.ne0", "ids.ne1", "ids.ne2"],
    row: "row",
    plural: "ids",
    fit: |shape, broadcasts| {
        for (own, all) in shape.own[1..].iter_mut().zip([shape.ne2, shape.ne3]) {
            *own = if broadcasts { all.min(*own) } else { all };
        }
    },
    words: |[ne0, ne1, ne2]| format!("{ne0} x {ne1} x {ne2} ids"),
};
const FACTS: Facts = Facts {
    name: "get_rows",
    operands: &[
        OperandSpec::SRC,
        OperandSpec::results(|shape, cols| [cols, shape.own[0], shape.ne2, shape.ne3]),
        INDICES,
    ],
    own_extents: Some(&PICKED),
    yields: Yields::Elements,
    hints: &["getrows", "gather"],
    usual_grid: ("index", "ids.ne0"),
    in_engines: Some(EngineCall::on_weights("ggml_get_rows")),
};
/// How many kinds of order [`order_ids`] has.
const ID_ORDERS: usize = 8;

impl Operation for GetRows {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    fn compare(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        contract.compare_decoded(case, output, differences)
    }

    fn explain(&self, contract: &Contract, case: &Case, difference: &Difference) -> Explanation {
        Explanation {
            formula: judge::formula(contract.scheme, case, difference.source),
            has_column: true,
        }
    }

    fn plan(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        planner.usual_values()?;
        // Runs of indices into a tight matrix, and into one with every gap that the subject takes.
        for (name, slack, count) in
            [("ids in order", Slack::default(), 67), ("ids in order, with gaps", Slack::ROOMY, 64)]
        {
            let shape =
                Shape { ne2: 2, own: [count, 2, 1], slack: [slack; SLOTS], ..Shape::matrix(2, 97) };
            let shape = planner.modest(planner.contract.constraints.legal(shape));
            planner.add_varied(name, shape, ID_ORDERS, Recipe::new(order_ids))?;
        }
        planner.scales_beyond_exact()?;
        planner.large_launches(Some(|ids| Shape { own: [ids, 1, 1], ..Shape::matrix(1, 251) }))
    }

    fn plan_real_sizes(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        planner.long_rows()?;
        // Rows that are not picked cost little, so here the source has over 2^25 bytes. An f32
        // holds even addresses up to there, and with an odd number of blocks no more than those.
        let bytes = 2 * FLOAT_INDEX_LIMIT + FLOAT_INDEX_LIMIT / 8;
        let row_blocks = bytes.div_ceil(MAX_ROWS * planner.contract.scheme.block_bytes) | 1;
        let wide = planner.contract.constraints.legal(sampled(row_blocks, MAX_ROWS));
        let row_blocks = if planner.refusal(&wide).is_none() { row_blocks } else { 1 };
        let name = format!("{} rows", grouped(MAX_ROWS as u64));
        planner.add_largest(&name, MAX_ROWS, &|rows| sampled(row_blocks, rows))?;
        if planner.largest(|shape| shape.own[0]) < MANY_IDS {
            let name = format!("{} ids", grouped(MANY_IDS as u64));
            planner.add_largest(&name, MANY_IDS, &|ids| repeating(1, ids))?;
        }
        // Tables whose indices just fit a narrower type, and one whose indices fit it only without a sign.
        for rows in [1 << 8, 1 << 15, 50_257, 1 << 16] {
            planner.add_if_new(sampled(1, rows));
        }
        add_runs(planner, |draw| draw.reduce_to_f16());
        planner.many_batches()?;
        planner.add_if_new(Shape { own: [1; 3], ..Shape::matrix(1, MANY_IDS) });
        planner.large_addresses()?;
        planner.past_32_bits(repeating, Some(sampled))
    }

    /// Shape cases pick rows at random, with repeats. So does a case with fewer indices than rows,
    /// which also picks its last row. The others must show every row.
    fn complete_case(&self, draw: &mut Draw<'_>, _: bool) {
        let (Shape { rows, own, .. }, purpose) = (draw.case.shape, draw.series.purpose);
        let is_sample = purpose == Purpose::RealSize && own[0] < rows;
        let ids = draw.case.get_mut::<i32>(IDS);
        for at in 0..ids.len() {
            // The last row, and then those whose numbers agree with it in 16 bits and in 8.
            if is_sample && let Some(back) = [0, 1 << 16, 0, 1 << 8].get(at) {
                ids[at] = (rows - 1).saturating_sub(*back) as i32;
            } else if is_sample || purpose == Purpose::Shape {
                ids[at] = draw.rng.below(rows) as i32;
            } else {
                ids.swap(at, draw.rng.below(at + 1));
            }
        }
        if is_sample && let Some(back) = ids.get_mut(SAMPLED_IDS.next_power_of_two() / 2..) {
            // Sorted tiles whose rows lie far apart.
            let (long, short) = back.split_at_mut(back.len().min(256));
            long.chunks_mut(64).chain(short.chunks_mut(16)).for_each(<[_]>::sort_unstable);
        }
    }

    fn rows_worked(&self, shape: &Shape) -> usize {
        shape.own[0]
    }

    fn source_row(&self, case: &Case, row: usize) -> Option<usize> {
        let Shape { rows, ne2, own: [n0, n1, n2], .. } = case.shape;
        let batch = row / n0;
        let id = case.get::<u32>(IDS)[row % n0 + n0 * (batch % ne2 % n1 + n1 * (batch / ne2 % n2))]
            as usize;
        (id < rows).then_some(batch * rows + id)
    }

    fn faults(&self, _: &Contract) -> Vec<Fault> {
        let skips = |claim: &str, rows| Fault {
            claim: claim.to_owned(),
            effect: Effect::SkippedRows(rows),
        };
        let mut faults = index_faults();
        faults.extend([
            skips("a row is skipped if its index repeats the one before", |case| repeats(case, 1)),
            skips("a row is skipped if its index has occurred before", |case| {
                repeats(case, usize::MAX)
            }),
        ]);
        faults
    }
}

/// The ways to misread a list of rows.
pub(super) fn index_faults() -> Vec<Fault> {
    let mut faults = vec![
        Fault::inputs(
            "ids is not broadcast (a batch's index is not taken modulo the extent of ids)",
            not_broadcast,
        ),
        Fault::inputs(
            "ids is broadcast by division (batch i takes list i / (extent / extent of ids), not i % extent of ids)",
            broadcast_by_division,
        ),
        Fault::inputs("ids is ignored (row r goes to row r)", ignored),
    ];
    faults.extend(INDEX_CHANGES.map(|(change, words)| {
        Fault::inputs(format!("an index {words}"), move |_, case| {
            case.get_mut(IDS).iter_mut().for_each(|id| *id = change(*id))
        })
    }));
    faults
}

/// For each row of the output, whether one of the `reach` rows before it in its batch has the same source.
fn repeats(case: &Case, reach: usize) -> Vec<bool> {
    let (count, mut last_use) = (case.shape.own[0], BTreeMap::new());
    let is_repeat = |row| {
        last_use.insert(GetRows.source_row(case, row), row).is_some_and(|last| row - last <= reach)
    };
    (0..count * case.shape.batches()).map(is_repeat).collect()
}

/// A matrix of which only some rows are picked.
pub(super) fn sampled(row_blocks: usize, rows: usize) -> Shape {
    Shape { own: [SAMPLED_IDS.min(rows), 1, 1], ..Shape::matrix(row_blocks, rows) }
}

/// A small matrix whose rows are picked over and over.
fn repeating(row_blocks: usize, ids: usize) -> Shape {
    Shape { own: [ids, 1, 1], ..Shape::matrix(row_blocks, SAMPLED_IDS) }
}

/// Adds lists that are runs of rows, or look like one at the ends of every tile, with gaps on either side.
/// `make` gives a case its other inputs.
pub(super) fn add_runs(planner: &mut Planner<'_>, make: fn(&mut Draw<'_>)) {
    const KINDS: usize = 4;
    let recipe = Recipe::new(move |draw| {
        make(draw);
        let (Shape { rows, own: [count, ..], .. }, rng) = (draw.case.shape, &mut draw.rng);
        for ids in draw.case.get_mut::<i32>(IDS).chunks_mut(count) {
            ids.iter_mut()
                .zip(rng.below(rows - count + 1) as i32..)
                .for_each(|(id, row)| *id = row);
            match draw.index as usize % KINDS {
                0 => {}
                1 => ids.chunks_exact_mut(8).for_each(|tile| tile.swap(3, 4)),
                2 => ids.chunks_exact_mut(32).for_each(|tile| tile.swap(12, 20)),
                // The pages of a cache, out of order.
                _ => ids[count / 4..count * 3 / 4].rotate_left(count / 4),
            }
        }
    });
    for gaps in [[0, 0], [1, 0], [0, 1]] {
        let mut shape = Shape { own: [64, 1, 1], ..Shape::matrix(4, 131) };
        let row = |operand| planner.contract.items(operand, &shape)[0];
        [shape.slack[SRC.slot].gaps[1], shape.slack[DST.slot].gaps[1]] =
            [gaps[0] * row(SRC), gaps[1] * row(DST)];
        let shape = planner.contract.constraints.legal(shape);
        if planner.refusal(&shape).is_none()
            && shape.own[0] <= shape.rows
            && shape.is_tight() == (gaps == [0, 0])
        {
            planner.add_size(
                &format!("runs of ids in {}", planner.contract.constraints.words(&shape)),
                shape,
                KINDS,
                recipe.clone(),
            );
        }
    }
}

/// Puts each batch's indices in runs, as a prompt's positions and a sorted batch have them. The
/// case's number chooses the kind of order.
fn order_ids(draw: &mut Draw<'_>) {
    draw.reduce_to_f16();
    let (rows, count, index, rng) =
        (draw.case.shape.rows, draw.case.shape.own[0], draw.index, &mut draw.rng);
    for ids in draw.case.get_mut::<i32>(IDS).chunks_mut(count) {
        let first = if index == 0 { 0 } else { rng.below(rows.saturating_sub(count) + 1) };
        let row = |step: usize| ((first + step) % rows) as i32;
        ids.iter_mut().enumerate().for_each(|(at, id)| *id = row(at));
        match index as usize % ID_ORDERS {
            0 | 1 => {}
            2 => ids.reverse(),
            3 => ids.fill(row(0)),
            // Sorted, with repeats and gaps.
            4 => {
                ids.fill_with(|| row(rng.below(count)));
                ids.sort_unstable();
            }
            // A run at the ends of every tile of four or more, but not inside.
            7 => ids.chunks_exact_mut(4).for_each(|tile| tile.swap(1, 2)),
            // A run but for two neighbours, and then a run only at its ends.
            5 => ids.swap(count / 2, (count / 2).saturating_sub(1)),
            _ => (1..count.saturating_sub(1)).for_each(|at| ids.swap(at, 1 + rng.below(at))),
        }
    }
}

fn not_broadcast(_: &Contract, case: &mut Case) {
    case.shape.own = [case.shape.own[0], case.shape.ne2, case.shape.ne3];
    // The guard behind `ids` holds zeros.
    case.inputs.entry(IDS).or_default().resize(case.shape.own.iter().product(), 0);
}

fn broadcast_by_division(_: &Contract, case: &mut Case) {
    let Shape { ne2, ne3, own: [n0, n1, n2], .. } = case.shape;
    let id = |at: usize| {
        let (i2, i3) = (at / n0 % ne2 / (ne2 / n1), at / n0 / ne2 / (ne3 / n2));
        case.get::<i32>(IDS).get(at % n0 + n0 * (i2 + n1 * i3)).copied().unwrap_or(0)
    };
    case.set(IDS, (0..n0 * ne2 * ne3).map(id).collect());
    case.shape.own = [n0, ne2, ne3];
}

fn ignored(_: &Contract, case: &mut Case) {
    let rows = (0..case.shape.own[0] as i32).cycle();
    case.get_mut(IDS).iter_mut().zip(rows).for_each(|(id, row)| *id = row);
}
