//! `quantize`: rows of floats become rows of blocks, in order or in the rows that `ids` names.

mod judge;
#[cfg(test)]
mod tests;

use qconform_reference::internal::Quantiser;
use qconform_reference::{Deviation, Output, Scheme};
use qconform_vectors::internal::{FloatStyle, Floats};

use super::get_rows::{IDS, INDICES, PICKED, add_runs, sampled};
use super::plan::{MAX_ROWS, MEDIUM, ROWS, SHORT};
use super::{
    Contract, Difference, Differences, Draw, EngineCall, EngineForm, Explanation, Facts, Fault, Op,
    Operation, Planner, Recipe, Yields, activations,
};
use crate::case::{Case, DST, Holds, OperandSpec, OwnExtents, SRC, Shape};
use crate::stop::Stop;

pub(super) struct Quantize(&'static Facts);

/// A shape's rows are those of the output.
const OUTPUT: OperandSpec = OperandSpec { operand: DST, ..OperandSpec::SRC };

pub(super) const DENSE: Quantize = Quantize(&Facts {
    name: "quantize",
    operands: &[
        OperandSpec {
            operand: SRC,
            holds: Holds::Activations,
            extents: |shape, cols| [cols, shape.rows, shape.ne2, shape.ne3],
        },
        OUTPUT,
    ],
    own_extents: None,
    yields: Yields::Bytes,
    hints: &["quantize", "quantise", "toquant", "setrows", "f32toq", "f16toq", "cpyf32q", "encode"],
    usual_grid: ("block", "blocks"),
    // ggml's CPU back end aborts on a copy into blocks with gaps, which no model's graph has.
    in_engines: Some(EngineCall {
        function: "ggml_cpy",
        tensors: &[SRC, DST],
        dense: &[DST],
        numbers: &[],
        has_weights: false,
        since: [0, 0],
    }),
});

/// The source has a row for each index.
const INDEXED: Quantize = Quantize(&Facts {
    operands: &[
        OperandSpec {
            operand: SRC,
            holds: Holds::Activations,
            extents: |shape, cols| [cols, shape.own[0], shape.ne2, shape.ne3],
        },
        OUTPUT,
        INDICES,
    ],
    own_extents: Some(&OwnExtents {
        fit: |shape, broadcasts| {
            (PICKED.fit)(shape, broadcasts);
            // No row is written twice, and ggml shares a list of indices only among a whole number of batches.
            shape.rows = shape.rows.max(shape.own[0]);
            for (own, all) in shape.own[1..].iter_mut().zip([shape.ne2, shape.ne3]) {
                *own = if all.is_multiple_of(*own) { *own } else { 1 };
            }
        },
        ..PICKED
    }),
    usual_grid: ("block", "cols / block_len * ids.ne0 * ne2 * ne3"),
    in_engines: Some(EngineCall {
        function: "ggml_set_rows",
        tensors: &[DST, SRC, IDS],
        dense: &[],
        numbers: &[],
        has_weights: false,
        since: [0, 9],
    }),
    ..*DENSE.0
});

const STYLES: [(FloatStyle, &str); 6] = [
    (FloatStyle::Codes, "every code and extreme at every position"),
    (FloatStyle::Boundaries, "numbers beside a boundary between codes"),
    (FloatStyle::Special, "zeros, constants and near ties of the extreme"),
    (FloatStyle::Scales, "tiny, huge and inexact scales"),
    (FloatStyle::Ties, "ties"),
    (FloatStyle::Ordinary, "ordinary inputs"),
];
/// Those that most caches are kept in.
const USUAL_SCHEMES: &[&str] = &["q4_0", "q8_0"];
/// A large case repeats this many blocks. It is prime, so no stride or tile is a multiple of it.
const PERIOD_BLOCKS: usize = 2039;

fn quantiser(scheme: &'static Scheme) -> Quantiser {
    Quantiser::of(scheme).expect("a job has a scheme that its operation takes")
}

/// Whether an engine's job leaves the large sizes to others. Its addresses do not depend on both the scheme and the source's type.
fn is_brief(contract: &Contract) -> bool {
    contract.is_of_engine
        && contract.activation_type() != Some(Output::F32)
        && !USUAL_SCHEMES.contains(&contract.scheme.name)
}

/// For each row of the output, over all batches, the row of the source that it is made from.
fn sources(case: &Case) -> Vec<Option<usize>> {
    let Shape { rows, ne2, own: [count, n1, n2], .. } = case.shape;
    let batches = case.shape.batches();
    if !case.inputs.contains_key(&IDS) {
        return (0..rows * batches).map(Some).collect();
    }
    let mut sources = vec![None; rows * batches];
    for batch in 0..batches {
        let ids =
            &case.get::<u32>(IDS)[count * (batch % ne2 % n1 + n1 * (batch / ne2 % n2))..][..count];
        for (row, &id) in ids.iter().enumerate() {
            sources[batch * rows + id as usize] = Some(batch * count + row);
        }
    }
    sources
}

/// Gives a case its floats, and rows to write them to.
fn fill(draw: &mut Draw<'_>, style: FloatStyle) {
    let (contract, shape, index) = (draw.contract, draw.case.shape, draw.index as usize);
    let (quantiser, seed) = (quantiser(contract.scheme), draw.rng.below(usize::MAX) as u64);
    let (x, block_len) = (draw.case.get_mut::<f32>(SRC), contract.scheme.block_len);
    let (first, mut made) = (index * x.len() / block_len, x.len());
    if style == FloatStyle::Mixed {
        made = made.min(PERIOD_BLOCKS * block_len);
    }
    Floats::new(&quantiser).fill(style, seed, first, &mut x[..made]);
    if contract.activation_type() == Some(Output::F16) {
        let most = half::f16::MAX.to_f32();
        x[..made].iter_mut().for_each(|x| *x = x.clamp(-most, most));
    }
    if contract.activation_type() != Some(Output::F32) {
        activations::fit(contract.activations, &mut x[..made], contract.keeps_f16_subnormals);
    }
    let (period, rest) = x.split_at_mut(made);
    rest.chunks_mut(made).for_each(|x| x.copy_from_slice(&period[..x.len()]));
    // Whole rows of zeros, or of one number, as padding tokens have.
    for row in x.chunks_mut(contract.cols(&shape)).take(64).filter(|_| style == FloatStyle::Mixed) {
        match draw.rng.below(24) {
            0 | 1 => row.fill(0.0),
            2 => row.fill(row[0].clamp(-100.0, 100.0)),
            _ => {}
        }
    }

    if contract.op.holding(Holds::Indices).is_some() {
        // A cache is mostly filled in runs, and has any order once it is fragmented.
        let mut rows: Vec<_> = (0..shape.rows as i32).collect();
        for ids in draw.case.get_mut::<i32>(IDS).chunks_mut(shape.own[0]) {
            let (count, rng) = (ids.len(), &mut draw.rng);
            if rng.below(4) == 0 && shape.rows < MAX_ROWS {
                let first = rng.below(shape.rows - count + 1) as i32;
                ids.iter_mut().zip(first..).for_each(|(id, row)| *id = row);
                continue;
            }
            // The last row, which has the largest address, comes first.
            for (at, id) in (0..shape.rows).rev().zip(ids) {
                let other = if at + 1 == shape.rows && count > 1 { at } else { rng.below(at + 1) };
                rows.swap(at, other);
                *id = rows[at];
            }
        }
    }
}

impl Operation for Quantize {
    fn facts(&self) -> &'static Facts {
        self.0
    }

    fn takes(&self, scheme: &Scheme) -> bool {
        Quantiser::exists(scheme)
    }

    fn optional_inputs(&self) -> &'static [OperandSpec] {
        if self.0.own_extents.is_none() { &[INDICES] } else { &[] }
    }

    fn with_indices(&self) -> Option<Op> {
        Some(Op(&INDEXED))
    }

    fn own_engine_forms(&self) -> Vec<EngineForm> {
        let (dense, indexed) = (EngineForm::usual(Op(&DENSE)), EngineForm::usual(Op(&INDEXED)));
        let [_, activations, bf16, ..] = activations::schemes();
        vec![
            EngineForm { name: "set_rows", index_bytes: size_of::<i64>(), ..indexed },
            EngineForm { name: "set_rows_f16_i32", activations, since: [0, 26], ..indexed },
            EngineForm { name: "set_rows_i32", schemes: USUAL_SCHEMES, since: [0, 10], ..indexed },
            EngineForm {
                name: "set_rows_bf16",
                activations: bf16,
                schemes: USUAL_SCHEMES,
                since: [1, 0],
                ..indexed
            },
            EngineForm { name: "cpy", ..dense },
            EngineForm { name: "cpy_f16", activations, ..dense },
        ]
    }

    fn constrain(&self, contract: &mut Contract) {
        contract.f16_precision = false;
        // The judge gives this deviation only to the neighbour that is nearer to zero.
        if std::mem::take(&mut contract.allowance.truncates) {
            contract.allowance.always = contract.allowance.always.with(Deviation::OutputRounding);
        }
    }

    fn kept_rows(&self, case: &Case) -> Option<Vec<bool>> {
        self.0.own_extents.map(|_| sources(case).iter().map(Option::is_none).collect())
    }

    fn source_row(&self, case: &Case, row: usize) -> Option<usize> {
        sources(case)[row]
    }

    fn rows_worked(&self, shape: &Shape) -> usize {
        self.0.own_extents.map_or(shape.rows, |_| shape.own[0])
    }

    fn compare(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        judge::compare(&quantiser(contract.scheme), contract, case, output, differences)
    }

    fn explain(&self, contract: &Contract, case: &Case, difference: &Difference) -> Explanation {
        let (scheme, row_blocks) = (contract.scheme, case.shape.row_blocks);
        let (block, byte) =
            (difference.index / scheme.block_bytes, difference.index % scheme.block_bytes);
        let formula = match sources(case)[block / row_blocks] {
            None => "what was there before, since no index names its row".to_owned(),
            Some(row) => {
                let x = &case.get::<f32>(SRC)
                    [(row * row_blocks + block % row_blocks) * scheme.block_len..];
                quantiser(scheme).explain(
                    &x[..scheme.block_len],
                    byte,
                    difference.expected as u8,
                    difference.actual as u8,
                )
            }
        };
        Explanation { formula, has_column: false }
    }

    fn complete_case(&self, draw: &mut Draw<'_>, _: bool) {
        fill(draw, FloatStyle::Mixed);
    }

    fn add_awkward_values(&self, _: &mut Draw<'_>) {}

    fn plan(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        planner.small_shapes()?;
        let (scheme, rounds) = (planner.contract.scheme, if planner.is_quick() { 1 } else { 2 });
        let quantiser = quantiser(scheme);
        // A kernel may have another path for rows that are not a whole number of its tiles.
        for ((style, name), cols) in STYLES
            .into_iter()
            .flat_map(|style| [(style, SHORT), (style, MEDIUM + 1)].into_iter().take(rounds))
        {
            let mut recipe = Recipe::new(move |draw| fill(draw, style));
            recipe.is_portable = !matches!(style, FloatStyle::Ties | FloatStyle::Ordinary);
            let (blocks, row_blocks) =
                (Floats::new(&quantiser).blocks(style), cols.div_ceil(scheme.block_len));
            let shape = planner.fitting(row_blocks, blocks.div_ceil(row_blocks));
            planner.plan.lacks_values |= shape.is_err();
            let cases = shape
                .as_ref()
                .map_or(0, |shape| blocks.div_ceil(shape.row_blocks * self.rows_worked(shape)));
            planner.add_varied(
                &format!("{name}, in rows of {}", row_blocks * scheme.block_len),
                shape,
                cases,
                recipe,
            )?;
        }
        planner.add_snapshot(
            planner.fitting(SHORT / scheme.block_len, ROWS),
            Recipe::new(|draw| fill(draw, FloatStyle::Codes)),
        )?;
        planner.permuted_views()?;
        if is_brief(planner.contract) { Ok(()) } else { planner.large_launches(None) }
    }

    fn plan_real_sizes(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        if is_brief(planner.contract) {
            return Ok(());
        }
        planner.long_rows()?;
        // A cache has as many rows as a context has tokens, and each launch writes a few of them.
        match self.0.own_extents {
            Some(_) => {
                add_runs(planner, |draw| fill(draw, FloatStyle::Mixed));
                planner
                    .add_largest("a cache of 262,147 rows", MAX_ROWS, &|rows| sampled(1, rows))?;
            }
            None => planner.many_rows()?,
        }
        planner.many_batches()?;
        planner.large_addresses()?;
        planner.past_32_bits(Shape::matrix, None)
    }

    fn faults(&self, contract: &Contract) -> Vec<Fault> {
        judge::faults(contract)
    }

    fn left_out(&self, contract: &Contract) -> Vec<&'static str> {
        let mut phrases = vec![
            "no input was infinite or NaN, and no scale overflowed or was under 2^-100, but for zero",
        ];
        phrases.extend(
            is_brief(contract)
                .then_some("an engine's f16 sources had large sizes only in Q4_0 and Q8_0"),
        );
        phrases
    }
}
