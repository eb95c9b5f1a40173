//! The plan of attention: both sides of what kernels are chosen by, and every kind of input on each path.

use super::inputs::Inputs;
use super::{CACHE_TYPES, K, MASK, Q, V, bias_and_cap};
use crate::case::{DST, Holds, Operand, Shape, Slack, Var};
use crate::op::plan::covering;
use crate::op::{Contract, Digest, Planner, Purpose, Series};
use crate::rng::Rng;
use crate::stop::Stop;

/// The head sizes of published models. The first that a subject takes serves wherever size is not the point.
const HEAD_SIZES: [usize; 11] = [128, 64, 256, 96, 80, 112, 160, 192, 32, 72, 40];
/// Both sides of each tile of keys. llama.cpp pads their number to a multiple of [`PADDED`].
const KEYS: [usize; 22] = [
    1, 2, 3, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 257, 511, 512, 513, 768, 1280,
];
const PADDED: usize = 256;
/// The head size of the models whose values are shorter than their keys.
const SHORTENED: usize = 192;
const QUERIES: [usize; 21] =
    [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257];
/// Counts of queries that take different kernels in some engine.
const PATHS: [usize; 3] = [1, 4, 64];
/// Heads of K, and how many heads of Q share each.
const GROUPS: [(usize, usize); 12] = [
    (3, 1),
    (2, 2),
    (2, 3),
    (8, 4),
    (2, 5),
    (2, 6),
    (4, 7),
    (2, 8),
    (2, 12),
    (2, 16),
    (1, 32),
    (1, 71),
];
/// The most cases of one kind in one shape, where a plan takes only a sample.
const SAMPLE: usize = 4;

/// Whether an engine's job gets only a sample. Each of its caches' types has the whole plan beside itself.
pub(super) fn is_brief(contract: &Contract) -> bool {
    contract.is_of_engine
        && (contract.scheme != contract.values
            || !CACHE_TYPES.contains(&contract.scheme.name)
            || has_extras(contract))
}

/// Whether an engine's job has sinks, ALiBi, a cap on scores or a shared mask. Those matter on every path, but not to codes.
fn has_extras(contract: &Contract) -> bool {
    let shares_mask = contract.extents(MASK, &Shape { ne3: 2, ..Shape::matrix(1, 1) })[3] == 1;
    shares_mask
        || contract.op.holding(Holds::Addends).is_some()
        || bias_and_cap(contract) != [None; 2]
}

/// Makes shapes of one head size.
#[derive(Clone, Copy)]
struct Shapes<'a> {
    contract: &'a Contract,
    cols: usize,
}

impl<'a> Shapes<'a> {
    /// With the first head size that the subject takes.
    fn usual(planner: &Planner<'a>) -> Self {
        let all = HEAD_SIZES
            .into_iter()
            .chain([16, 512])
            .map(|cols| Self { contract: planner.contract, cols });
        let taken =
            all.clone().find(|shapes| planner.refusal(&shapes.of(PADDED, 1, (1, 1))).is_none());
        taken.unwrap_or(Self { contract: planner.contract, cols: HEAD_SIZES[0] })
    }

    fn of(self, keys: usize, queries: usize, (ne2, group): (usize, usize)) -> Shape {
        let matrix = Shape::matrix(self.cols.div_ceil(self.contract.scheme.block_len), keys);
        self.contract.constraints.legal(Shape { ne2, own: [queries, group, 1], ..matrix })
    }
}

pub(super) fn generated(planner: &mut Planner<'_>) -> Result<(), Stop> {
    let (contract, usual) = (planner.contract, Shapes::usual(planner));
    let is_sample = planner.is_quick() || is_brief(contract);
    if is_brief(contract) && !has_extras(contract) {
        for queries in PATHS {
            add(planner, Inputs::Few, usual.of(PADDED, queries, (2, 4)), 1, Purpose::Shape)?;
        }
    } else {
        for (shape, cases) in small(usual, if planner.is_quick() { 5 } else { 1 }) {
            add(planner, Inputs::Few, shape, cases, Purpose::Shape)?;
        }
    }

    // Engines fold the heads of a group into queries, so one query without a group has a path of its own.
    let paths = [
        usual.of(PADDED, 64, (2, 4)),
        usual.of(PADDED, 1, (2, 16)),
        usual.of(PADDED, 4, (2, 4)),
        usual.of(8, 1, (32, 1)),
    ];
    let mut has_values = false;
    for (turn, shape) in paths.into_iter().enumerate().take(if is_brief(contract) { 3 } else { 4 })
    {
        for inputs in [
            Inputs::OneKey,
            Inputs::Balanced,
            Inputs::FullScales,
            Inputs::Aligned,
            Inputs::Lead,
            Inputs::Even,
            Inputs::Stretches,
            Inputs::Tiles,
            Inputs::Unhidden,
            Inputs::Ordinary,
        ] {
            // A single kernel mostly has one path for a few queries and another for many.
            let is_whole = !is_sample
                && (contract.is_of_engine || turn < 2)
                && matches!(inputs, Inputs::OneKey | Inputs::Balanced);
            let most = if is_whole {
                usize::MAX
            } else if is_brief(contract) {
                1
            } else {
                SAMPLE
            };
            has_values |= add(
                planner,
                inputs,
                shape,
                inputs.cases(contract, &shape).min(most),
                Purpose::Bulk,
            )?;
        }
    }
    planner.plan.lacks_values |= !has_values;
    if planner.is_quick() {
        planner
            .plan
            .skipped
            .add("the profile is quick", "most codes of K; the sizes of real models");
    }
    if !contract.is_of_engine {
        planner.add_snapshot(planner.modest(usual.of(33, 5, (2, 2))), Inputs::OneKey.into())?;
    }
    Ok(())
}

/// Each with the number of its cases. `step` thins them out.
fn small(usual: Shapes<'_>, step: usize) -> Vec<(Shape, usize)> {
    let (contract, mut shapes) = (usual.contract, Vec::new());
    for (turn, keys) in KEYS.into_iter().enumerate().step_by(step) {
        shapes.extend([
            usual.of(keys, 1, (2, 1)),
            usual.of(keys, [3, 19][turn % 2], (1, 1 + turn % 3)),
        ]);
    }
    for (turn, queries) in QUERIES.into_iter().enumerate().step_by(step) {
        shapes.extend([
            usual.of(PADDED, queries, (1, [1, 4][turn % 2])),
            usual.of(77, queries, (2, 1)),
        ]);
    }
    for (turn, heads) in GROUPS.into_iter().enumerate().step_by(step) {
        shapes.extend([
            usual.of(PADDED, 1, heads),
            usual.of([PADDED, 50][turn % 2], [2, 3, 9][turn % 3], heads),
        ]);
    }
    for (queries, ne3) in PATHS.into_iter().zip([3, 2, 2]) {
        shapes.push(contract.constraints.legal(Shape { ne3, ..usual.of(PADDED, queries, (2, 2)) }));
    }
    // A prompt's first token has one key, and a kernel may have a path for that.
    shapes.push(contract.constraints.legal(Shape { ne3: 2, ..usual.of(1, 3, (2, 2)) }));
    shapes.extend(views(usual).into_iter().step_by(step.min(2)));
    let mut all: Vec<_> = shapes.into_iter().map(|shape| (shape, 1)).collect();
    for (_, cols) in
        (0..).zip(HEAD_SIZES).filter(|(at, cols)| at % step.min(2) == 0 || *cols == SHORTENED)
    {
        let sized = Shapes { cols, ..usual };
        let mut shapes = vec![
            sized.of(PADDED, 1, (8, 1)),
            sized.of(PADDED, 5, (2, 4)),
            sized.of(70, 33, (2, 1)),
        ];
        // DeepSeek's heads, whose values lack the rotary part of their keys.
        let shortened = |shape: Shape| {
            contract.constraints.legal(Shape { own: [shape.own[0], shape.own[1], 2], ..shape })
        };
        shapes.extend(
            [1, 9]
                .map(|queries| shortened(sized.of(PADDED, queries, (2, 8))))
                .into_iter()
                .filter(|_| cols == SHORTENED),
        );
        all.extend(shapes.into_iter().map(|shape| (shape, Inputs::Few.cases(contract, &shape))));
    }
    all
}

/// An engine gets a gap of whole rows, as a model's graph has.
fn gap(
    contract: &Contract,
    shape: &Shape,
    operand: Operand,
    dimension: usize,
    rows: usize,
) -> Slack {
    let mut slack = Slack::default();
    slack.gaps[dimension] =
        if contract.is_of_engine { rows * contract.items(operand, shape)[0] } else { 1 };
    slack
}

/// A cache holds a token's heads together, and has room for more tokens than are in use.
fn as_in_models(contract: &Contract, mut shape: Shape) -> Shape {
    for operand in [K, V] {
        *shape.slack_mut(operand) =
            Slack { swap: 1, offset: 1, ..gap(contract, &shape, operand, 3, 3 * PADDED) };
    }
    shape.slack_mut(Q).swap = 1;
    shape
}

/// Each way in which an operand is a view.
fn views(usual: Shapes<'_>) -> Vec<Shape> {
    let (contract, mut shapes) = (usual.contract, Vec::new());
    for queries in if contract.is_of_engine { &PATHS[..] } else { &[3] } {
        let tight = contract.constraints.legal(Shape {
            ne3: 2,
            ..usual.of(if contract.is_of_engine { PADDED } else { 19 }, *queries, (3, 2))
        });
        shapes
            .extend([tight, Shape { ne3: 1, ..tight }].map(|shape| as_in_models(contract, shape)));
        for operand in [K, V, Q, MASK, DST] {
            let others =
                [Slack { offset: 3, ..Slack::default() }, Slack { swap: 1, ..Slack::default() }];
            for slack in
                (1..4).map(|dimension| gap(contract, &tight, operand, dimension, 2)).chain(others)
            {
                let mut shape = tight;
                *shape.slack_mut(operand) = slack;
                shapes.push(shape);
            }
        }
    }
    shapes.into_iter().map(|shape| contract.constraints.legal(shape)).collect()
}

pub(super) fn real_sizes(planner: &mut Planner<'_>) -> Result<(), Stop> {
    const MAX_KEYS: usize = 32_768;
    let (contract, usual) = (planner.contract, Shapes::usual(planner));
    if has_extras(contract) {
        return crossed(planner);
    }
    if is_brief(contract) {
        return add(planner, Inputs::Stretches, usual.of(2048, 1, (1, 2)), 1, Purpose::RealSize)
            .map(drop);
    }
    // Work is split among a device's cores only while there are few queries.
    let long = [
        (Inputs::Even, usual.of(4096, 1, (4, 1))),
        (Inputs::Stretches, usual.of(4096 + 77, 3, (1, 4))),
        (Inputs::Lead, usual.of(2048, 300, (1, 1))),
        (Inputs::Few, usual.of(8192, 4, (1, 8))),
        (Inputs::Even, usual.of(MAX_KEYS, 1, (2, 2))),
        (Inputs::Stretches, usual.of(MAX_KEYS, 2, (1, 1))),
        (Inputs::Few, usual.of(MAX_KEYS, 40, (1, 1))),
        (Inputs::Few, usual.of(512, 515, (1, 2))),
        // The number of the last key does not fit 16 bits.
        (Inputs::Few, usual.of((1 << 16) + PADDED, 2, (1, 1))),
    ];
    for (inputs, shape) in long {
        let cases = if matches!(inputs, Inputs::Even | Inputs::Lead) {
            inputs.cases(contract, &shape).min(SAMPLE)
        } else {
            1
        };
        add(planner, inputs, shape, cases, Purpose::RealSize)?;
    }
    // One layer of a long context spans more bytes than an f32 or 24 bits can count.
    for operand in
        [K, V].into_iter().filter(|&operand| contract.constraints.mentions(Var::Stride(operand, 3)))
    {
        let mut shape = Shape { ne3: 2, ..usual.of(PADDED, 1, (2, 1)) };
        let row = contract.items(operand, &shape)[0];
        shape.slack_mut(operand).gaps[3] =
            (((1 << 25) / (row * contract.item_bytes(operand))) | 1) * row;
        add(planner, Inputs::Few, contract.constraints.legal(shape), 1, Purpose::RealSize)?;
    }
    // The one wide head of DeepSeek's compressed cache, Gemma's, and shortened values on the other paths.
    let wide = [(576, 2, PADDED, 1), (576, 2, PADDED, 9), (512, 1, PADDED, 3), (192, 2, 128, 64)];
    for (cols, shortened, keys, queries) in
        wide.into_iter().chain((1024..1027).map(|keys| (192, 2, keys, 1)))
    {
        let shape =
            Shapes { cols, ..usual }.of(keys, queries, if cols > 192 { (1, 16) } else { (2, 4) });
        let shape = contract
            .constraints
            .legal(Shape { own: [shape.own[0], shape.own[1], shortened], ..shape });
        if planner.refusal(&shape).is_none() {
            add(
                planner,
                Inputs::Few,
                shape,
                Inputs::Few.cases(contract, &shape).min(SAMPLE),
                Purpose::RealSize,
            )?;
        }
    }
    crossed(planner)
}

/// The counts of keys and queries that choose a path, in the company of each thing that a path can forget.
fn crossed(planner: &mut Planner<'_>) -> Result<(), Stop> {
    const COUNTS: [(usize, usize); 7] =
        [(PADDED, 1), (50, 3), (1024, 1), (2048 + 77, 1), (1024, 4), (128, 64), (300, 33)];
    const HEADS: [(usize, usize); 3] = [(2, 1), (1, 4), (2, 3)];
    const INPUTS: [Inputs; 5] =
        [Inputs::Few, Inputs::Lead, Inputs::Stretches, Inputs::Tiles, Inputs::Unhidden];
    let (contract, usual) = (planner.contract, Shapes::usual(planner));
    let of = |[counts, heads, sequences, is_view, size, _]: [usize; 6]| {
        let sized = Shapes { cols: [64, 128, 96][size], ..usual };
        let sized =
            if planner.refusal(&sized.of(PADDED, 1, (1, 1))).is_none() { sized } else { usual };
        let shape = Shape {
            ne3: 1 + sequences,
            ..sized.of(COUNTS[counts].0, COUNTS[counts].1, HEADS[heads])
        };
        contract.constraints.legal(if is_view == 1 { as_in_models(contract, shape) } else { shape })
    };
    let (counts, cost) = ([COUNTS.len(), HEADS.len(), 2, 2, 3, INPUTS.len()], |choices| {
        contract.decoded_elements(&of(choices))
    });
    let chosen = covering(counts, cost, 1 << 23, &mut Rng::new(planner.seed, "crossed", 0));
    for (shape, inputs) in
        Vec::from_iter(chosen.into_iter().map(|choices| (of(choices), INPUTS[choices[5]])))
    {
        if planner.refusal(&shape).is_none() {
            add(planner, inputs, shape, 1, Purpose::RealSize)?;
        }
    }
    Ok(())
}

/// Adds a series, or lists it if the subject does not take its shape. Returns whether it is in the plan.
fn add(
    planner: &mut Planner<'_>,
    inputs: Inputs,
    shape: Shape,
    cases: usize,
    purpose: Purpose,
) -> Result<bool, Stop> {
    let words = planner.contract.constraints.words(&shape);
    let name = match inputs {
        Inputs::Few => words,
        Inputs::OneKey => format!("every code of v in {words}"),
        Inputs::Balanced => format!("every code of k in {words}"),
        Inputs::FullScales => format!("full scales of v in {words}"),
        Inputs::Aligned => format!("dense queries in {words}"),
        Inputs::Lead => format!("one key far ahead in {words}"),
        Inputs::Even => format!("equal weights in {words}"),
        Inputs::Stretches => format!("stretches of equal weights in {words}"),
        Inputs::Tiles => format!("whole tiles of one mask in {words}"),
        Inputs::Unhidden => format!("a mask that hides nothing in {words}"),
        Inputs::Ordinary => format!("ordinary inputs in {words}"),
    };
    match planner.refusal(&shape) {
        _ if planner.plan.series.iter().any(|series| series.name == name) => {}
        Some(stop) if purpose.is_optional() => planner.plan.too_large.add(&stop.words(), &name),
        Some(stop) => planner.add(&name, Err(stop))?,
        None => {
            let series = planner.own_blocks(&name, inputs.into()).repeating(shape, cases);
            planner.plan.series.push(Series { purpose, digest: Digest::Unportable, ..series });
            return Ok(true);
        }
    }
    Ok(false)
}
