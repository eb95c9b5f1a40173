//! The kinds of model that a fault can have. Each holds its predictions against a launch.

use qconform_reference::internal::{Precision, Width, is_within};
use qconform_reference::{Finding, Output, fast};

use super::sample::Sample;
use super::verifier::{Model, Proposal, Tally};
use crate::case::{Case, Exactness, Holds};
use crate::op::{Contract, Effect, Factors, Fault, Yields};

/// A large launch is predicted at this many wrong outputs, and as many right ones.
const CHOSEN: usize = 1 << 13;
/// The same for sums, as a count of their terms.
const CHOSEN_TERMS: usize = 1 << 14;
/// Below this, drivers that flush subnormals and drivers that keep them disagree.
pub(super) const TINY: f64 = 3e-36;

/// What a fault makes of one number.
#[derive(Clone, Copy)]
pub(super) enum Prediction {
    /// It is as it should be.
    Right,
    /// This, give or take the rounding of terms as large as `size`.
    Is { value: f64, size: f64 },
    /// The fault leads to something undefined.
    Unknown,
    /// The fault's words make no claim about it.
    Elsewhere,
}

impl Prediction {
    /// A number that was rounded as a whole.
    pub fn about(value: f64) -> Self {
        Self::Is { value, size: value.abs() }
    }

    pub fn exactly(value: f64) -> Self {
        Self::Is { value, size: 0.0 }
    }
}

/// The proposal for one of an operation's own faults.
pub(super) fn of_fault(contract: &Contract, Fault { claim, effect }: Fault) -> Proposal<'_> {
    let model: Model<'_> = match effect {
        Effect::Inputs(change) => Box::new(move |sample| {
            let mut case = sample.case.clone();
            change(contract, &mut case)?;
            under_inputs(contract, sample, case, &sample.output, &[])
        }),
        Effect::SkippedRows(skipped) => Box::new(move |sample| {
            let rows = skipped(&sample.case);
            left_as(contract, sample, Some(&sample.untouched), |index| {
                rows[index / (sample.count / rows.len())]
            })
        }),
        Effect::Judged(judge) => Box::new(move |sample| {
            let refuting = |output: &[u8]| judge(contract, &sample.case, output);
            refuting(&sample.output)
                .is_empty()
                .then(|| tally(sample, &[], &refuting(&sample.corrected)))
        }),
    };
    Proposal { claim, model }
}

/// For a model that is silent on the `unknown` outputs, and would refuse the right value at the `telling` ones.
fn tally(sample: &Sample, unknown: &[usize], telling: &[usize]) -> Tally {
    let explained = telling
        .iter()
        .filter(|index| sample.is_wrong(**index) && unknown.binary_search(index).is_err());
    Tally {
        tried: (sample.count - unknown.len()) as u64,
        wrong: sample.wrong.len() as u64,
        explained: explained.count() as u64,
    }
}

/// The subject is right for `case`, if its output is read as `output`. Nothing is known of the `unknown` blocks.
pub(super) fn under_inputs(
    contract: &Contract,
    sample: &Sample,
    mut case: Case,
    output: &[u8],
    unknown: &[bool],
) -> Option<Tally> {
    let (has_unknown, is_changed) = (unknown.contains(&true), case != sample.case);
    if !is_changed && !has_unknown && output == sample.output {
        return sample.wrong.is_empty().then(|| tally(sample, &sample.unjudged, &[]));
    }
    // Nothing is known of a row outside the source, but the other rows can still refute a fault.
    let (cols, rows) = (contract.cols(&case.shape), case.shape.rows);
    let mut is_outside = Vec::new();
    if let Some(ids) = contract
        .op
        .holding(Holds::Indices)
        .filter(|&ids| case.get::<u32>(ids).iter().any(|&id| id as usize >= rows))
    {
        is_outside.extend(
            (0..sample.count / cols)
                .map(|row| contract.op.decodes() && contract.op.source_row(&case, row).is_none()),
        );
        case.get_mut::<u32>(ids)
            .iter_mut()
            .filter(|id| **id as usize >= rows)
            .for_each(|id| *id = 0);
        contract.op.decodes().then_some(())?;
    }
    // Where one output comes from many rows, one that is not known leaves nothing to go by.
    (contract.op.decodes() || !has_unknown).then_some(())?;
    let span = if contract.yields() == Yields::Sums { case.shape.row_blocks } else { 1 };
    let judge = |case: &Case, output: &[u8]| {
        let (mut refuting, mut silent) = (Vec::new(), Vec::new());
        contract.compare(case, output, |one| {
            let first = one.source / contract.positions() / span * span;
            let is_unknown = unknown.iter().skip(first).take(span).any(|&is| is)
                || is_outside.get(one.index / cols) == Some(&true);
            if one.finding == Finding::Unjudged || is_unknown {
                silent.push(one.index);
            } else if contract.is_wrong(&one) {
                refuting.push(one.index);
            }
        });
        (refuting, silent)
    };
    let (mut refuting, mut silent) = judge(&case, output);
    if !refuting.is_empty()
        && contract.yields() == Yields::Sums
        && case.exactness != Exactness::Ordinary
        && is_changed
    {
        // Sums of bytes that were not made for it round.
        case.exactness = Exactness::Ordinary;
        (refuting, silent) = judge(&case, output);
    }
    let telling =
        || if is_changed { judge(&case, &sample.corrected).0 } else { sample.wrong.clone() };
    let tally = refuting.is_empty().then(|| tally(sample, &silent, &telling()))?;
    let undefined = silent
        .iter()
        .filter(|&&index| sample.is_wrong(index) && is_undefined(contract, sample, index));
    Some(Tally { wrong: tally.wrong - undefined.count() as u64, ..tally })
}

/// Whether an output is infinite or NaN. A model that expects something undefined there is not the worse for it.
fn is_undefined(contract: &Contract, sample: &Sample, index: usize) -> bool {
    !number(contract, contract.read(&sample.output, index)).is_finite()
}

/// The outputs that `is_left` picks hold what `content` has there, or zero. All others are right.
pub(super) fn left_as(
    contract: &Contract,
    sample: &Sample,
    content: Option<&[u8]>,
    is_left: impl Fn(usize) -> bool,
) -> Option<Tally> {
    let holds = |index| {
        let actual = contract.read(&sample.output, index);
        content.map_or(number(contract, actual) == 0.0, |content| {
            actual == contract.read(content, index)
        })
    };
    let fits = sample.wrong.iter().all(|&index| is_left(index))
        && (0..sample.count).all(|index| !is_left(index) || holds(index));
    fits.then(|| tally(sample, &[], &sample.wrong))
}

/// `read` gets the number of one of the case's blocks and a position, and says what the subject takes for that.
pub(super) fn weights<'m>(
    contract: &'m Contract,
    read: impl Fn(&Sample, usize, usize) -> Prediction + 'm,
) -> Model<'m> {
    let block_len = contract.scheme.block_len;
    if contract.yields() == Yields::Sums {
        return sums(contract, move |sample, row| {
            let (mut value, mut size, mut is_changed) = (0.0, 0.0, false);
            // An undefined weight spoils a sum even where its activation is zero.
            let is_defined = |column: usize| match read(
                sample,
                row.first_block + column / block_len,
                column % block_len,
            ) {
                Prediction::Is { value, .. } => value.is_finite(),
                other => !matches!(other, Prediction::Unknown),
            };
            if row.is_undefined
                && (0..row.x.len()).any(|column| row.x[column] == 0.0 && !is_defined(column))
            {
                return Prediction::Unknown;
            }
            for (column, weight, x) in row.terms() {
                let (weight, own) =
                    match read(sample, row.first_block + column / block_len, column % block_len) {
                        Prediction::Right => (weight, 0.0),
                        Prediction::Is { value, size } => {
                            is_changed |= value != weight;
                            (value, size.max(value.abs()))
                        }
                        silent => return silent,
                    };
                (value, size) = (value + weight * x, size + own * x.abs());
            }
            if is_changed { Prediction::Is { value, size } } else { Prediction::Right }
        });
    }
    // Four roundings.
    let unit = if contract.f16_precision { 1.0 / 512.0 } else { 5e-7 };
    Box::new(move |sample| {
        predicted(contract, sample, CHOSEN, |index| {
            let (block, at) = origin(contract, &sample.case, index);
            (read(sample, block, at), unit, 0.0)
        })
    })
}

/// The block of the case that an output comes from, and its position among that block's outputs.
fn origin(contract: &Contract, case: &Case, mut index: usize) -> (usize, usize) {
    let mut before = 0;
    for (_, per) in &contract.parts {
        let groups = contract.scheme.block_len / per;
        if index < case.shape.blocks() * groups {
            return (index / groups, before + index % groups);
        }
        (index, before) = (index - case.shape.blocks() * groups, before + groups);
    }
    let length = case.shape.row_blocks * contract.positions();
    let source =
        contract.op.source_row(case, index / length).unwrap_or_default() * length + index % length;
    (source / contract.positions(), source % contract.positions())
}

/// What one sum is made of.
pub(super) struct Row<'a> {
    /// The number of its first block in the case.
    pub first_block: usize,
    pub blocks: &'a [u8],
    pub weights: &'a [f32],
    pub x: &'a [f32],
    /// Whether the subject gave an infinity or a NaN for it.
    is_undefined: bool,
}

impl Row<'_> {
    /// The column, the weight and the activation, wherever that is not zero.
    pub fn terms(&self) -> impl Iterator<Item = (usize, f64, f64)> {
        let pairs = self.weights.iter().zip(self.x).enumerate().filter(|(_, (_, x))| **x != 0.0);
        pairs.map(|(column, (weight, x))| (column, f64::from(*weight), f64::from(*x)))
    }
}

/// `sum` says what the subject makes of a row and its activations. Any size is beyond that of the right terms.
pub(super) fn sums<'m>(
    contract: &'m Contract,
    sum: impl Fn(&Sample, &Row<'_>) -> Prediction + 'm,
) -> Model<'m> {
    Box::new(move |sample| {
        let (case, scheme) = (&sample.case, contract.scheme);
        let is_narrow = contract.f16_precision || case.arithmetic.precision() != Precision::F32;
        if sample.may_round() && (is_narrow || case.arithmetic.x != Width::F32) {
            // The bound of such a case is as large as most faults.
            return Some(Tally::default());
        }
        let (cols, row_blocks) = (contract.cols(&case.shape), case.shape.row_blocks);
        predicted(contract, sample, (CHOSEN_TERMS / cols).max(16), |index| {
            let Some(Factors { row, x, addend }) = contract.op.factors_of(contract, case, index)
            else {
                return (Prediction::Unknown, 0.0, 0.0);
            };
            let blocks = &case.blocks[row * row_blocks * scheme.block_bytes..]
                [..row_blocks * scheme.block_bytes];
            let mut weights = vec![0.0; cols];
            fast::decode(scheme, blocks, &mut weights);
            let row = Row {
                first_block: row * row_blocks,
                blocks,
                weights: &weights,
                x: &x,
                is_undefined: is_undefined(contract, sample, index),
            };
            let (value, size) = match sum(sample, &row) {
                Prediction::Is { value, size } => (value, size),
                other => return (other, 0.0, 0.0),
            };
            let of_block = |(block, x): (&[u8], &[f32])| {
                contract.terms().size(block) * x.iter().map(|x| f64::from(x.abs())).sum::<f64>()
            };
            let right_size: f64 = blocks
                .chunks(scheme.block_bytes)
                .zip(x.chunks(scheme.block_len))
                .map(of_block)
                .sum();
            // Each term rounds in f32. An f16 is taken to round each only a few times, as it does a wrong weight.
            let unit = if is_narrow {
                1.0 / 1024.0
            } else if size == 0.0 && case.exactness == Exactness::Exact {
                // The terms are the case's own, which leave bits to spare.
                0.0
            } else {
                (row.terms().count() + 3) as f64 * f64::from(f32::EPSILON) / 2.0
            };
            (
                Prediction::Is { value: value + f64::from(addend), size },
                unit,
                right_size + f64::from(addend.abs()),
            )
        })
    })
}

/// `predict` gives an output's prediction, the share of its size that rounding can move it by, and a further size.
fn predicted(
    contract: &Contract,
    sample: &Sample,
    most: usize,
    predict: impl Fn(usize) -> (Prediction, f64, f64),
) -> Option<Tally> {
    let mut tally = Tally::default();
    for index in sample.chosen(most) {
        let (is_wrong, (prediction, unit, further)) = (sample.is_wrong(index), predict(index));
        let counts = match prediction {
            Prediction::Elsewhere => false,
            Prediction::Unknown => !is_undefined(contract, sample, index),
            _ => true,
        };
        tally.wrong += u64::from(is_wrong && counts);
        match prediction {
            Prediction::Unknown | Prediction::Elsewhere => continue,
            Prediction::Right if is_wrong => return None,
            Prediction::Right => {}
            Prediction::Is { value, size } => {
                let [actual, right] =
                    [&sample.output, &sample.corrected].map(|output| contract.read(output, index));
                let gives = |bits, error: f64| gives(contract.output_type(), value, error, bits);
                let error = unit * (size + further) + TINY;
                gives(actual, error).then_some(())?;
                let is_exact = number(contract, actual) == value;
                tally.explained += u64::from(is_wrong && (is_exact || !gives(right, error)));
            }
        }
        tally.tried += 1;
    }
    Some(tally)
}

/// Whether storing a number within `error` of `value` can give these bits. Devices differ on what overflows.
pub(super) fn gives(kind: Option<Output>, value: f64, error: f64, bits: u32) -> bool {
    match kind {
        None => value == f64::from(bits),
        Some(kind @ Output::I32) => value == kind.to_f64(bits),
        Some(kind) if !value.is_finite() => !kind.to_f64(bits).is_finite(),
        Some(kind) if !kind.to_f64(kind.nearest(value.abs() + error)).is_finite() => true,
        Some(kind) => is_within(value, error, kind, bits),
    }
}

fn number(contract: &Contract, bits: u32) -> f64 {
    contract.output_type().map_or(bits.into(), |kind| kind.to_f64(bits))
}
