//! What only a product can get wrong: its activations `x`, the running sum, and which columns reach it.

use std::collections::BTreeMap;

use qconform_reference::internal::{MAX_CODE, Width};
use qconform_reference::{Output, Role};

use super::pattern::Pattern;
use crate::case::{Case, Exactness};
use crate::diagnosis::experiments::Experiments;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::models::{self, Prediction, Row};
use crate::diagnosis::text::{self, counted};
use crate::diagnosis::verifier::{Proposal, Verifier};
use crate::op::{Budget, Capacity, Contract, Recipe};
use crate::stop::Stop;
use crate::subject::Poison;

/// Entries of `x` that f16, bf16 and integers do not hold, or hold only just.
const ENTRIES: [f32; 7] = [2049.0, -2051.0, 257.0, 2.75, -2.75, 1.25, 1e-6];
const ROWS: usize = 16;
/// A longer row is scanned in steps, and closely only where its columns' fate changes.
const SCANNED: usize = 512;
/// A single term can be rounded to bf16 on a path that narrows.
const BLUR: f64 = 1.0 / 64.0;

/// A way to change a number, and the words for it.
type Change = (fn(f32) -> f32, &'static str);

const OF_X: [Change; 10] = [
    (|x| Width::F16.nearest(x), "x is rounded to f16 (2049 counts as 2048)"),
    (
        |x| if x.abs() < half::f16::MIN_POSITIVE.to_f32() { 0.0 } else { Width::F16.nearest(x) },
        "x is rounded to f16, and a subnormal is flushed",
    ),
    (
        |x| f32::from_bits(x.to_bits() & !0x1fff),
        "x is cut off to the 11 bits of an f16 (2049 counts as 2048)",
    ),
    (|x| Width::Bf16.nearest(x), "x is rounded to bf16 (257 counts as 256)"),
    (|x| Width::Bf16.truncated(x), "x is cut off to the 8 bits of a bf16 (257 counts as 256)"),
    (f32::trunc, "x is cut off to a whole number (-2.75 counts as -2)"),
    (|x| x as i32 as f32, "x is converted to a 32-bit integer (-2.75 counts as -2)"),
    (f32::floor, "x is rounded down to a whole number (-2.75 counts as -3)"),
    (f32::abs, "x loses its sign"),
    (|x| x.max(0.0), "negative entries of x count as zero"),
];

const OF_SUMS: [Change; 5] = [
    (|sum| Width::F16.nearest(sum), "the finished sum is rounded through f16"),
    (|sum| Width::Bf16.nearest(sum), "the finished sum is rounded through bf16"),
    (|sum| sum.clamp(-65_504.0, 65_504.0), "the finished sum saturates at 65,504"),
    (f32::trunc, "the finished sum is cut off to a whole number"),
    (|sum| sum.max(0.0), "a negative sum becomes zero"),
];

/// What becomes of an integer that is too large for 16 bits.
type Overflow = fn(f64) -> f64;

const OVERFLOWS: [(Overflow, &str); 2] = [
    (|sum| sum.clamp(i16::MIN.into(), i16::MAX.into()), "saturates at 16 bits"),
    (|sum| f64::from(sum as i64 as i16), "wraps around at 16 bits"),
];

/// The finding, if the subject is right but for what it does to `x` or to a sum.
pub(in crate::diagnosis) fn arithmetic(
    experiments: &mut Experiments<'_>,
    verifier: &mut Verifier<'_, '_>,
) -> Result<Option<Finding>, Stop> {
    let subject = experiments.subject;
    let is_plain = subject.paths.is_none() && !subject.f16_precision;
    if is_plain && subject.activation_type() == Some(Output::F32) {
        for (turn, entry) in ENTRIES.into_iter().enumerate() {
            let mut case = experiments.varied_case(
                subject.constraints.matrix(1, ROWS),
                Recipe::spare(),
                turn as u64,
            )?;
            subject.set_one_hot(&mut case, 5 * turn % subject.scheme.block_len, entry);
            verifier.add(case.judged_as(Exactness::Ordinary))?;
        }
    }
    Ok(match verifier.cause(proposals(subject), "")? {
        None if is_plain => narrow_sum(experiments)?.map(Finding::How),
        cause => cause.map(Finding::Cause),
    })
}

fn proposals(contract: &Contract) -> Vec<Proposal<'_>> {
    let of_x = OF_X.map(|(change, claim)| {
        let model = models::sums(contract, move |_, row| {
            let changed = |x: f64| f64::from(change(x as f32));
            let terms = || row.terms().map(|(_, weight, x)| weight * changed(x));
            match row.terms().all(|(_, _, x)| changed(x) == x) {
                true => Prediction::Right,
                false => Prediction::Is { value: terms().sum(), size: terms().map(f64::abs).sum() },
            }
        });
        Proposal { claim: claim.to_owned(), model }
    });
    let of_sums = OF_SUMS.map(|(change, claim)| {
        let model = models::sums(contract, move |sample, row| {
            match row.terms().map(|(_, weight, x)| weight * x).sum::<f64>() {
                // The sum that is changed is then not known to its last bit.
                _ if sample.may_round() => Prediction::Elsewhere,
                sum if change(sum as f32) == sum as f32 => Prediction::Right,
                sum => Prediction::exactly(change(sum as f32).into()),
            }
        });
        Proposal { claim: claim.to_owned(), model }
    });
    let mut all = Vec::from_iter(of_x.into_iter().chain(of_sums));
    // Elsewhere a weight is no plain multiple of the block's scale.
    let values = contract.scheme.values();
    let has_one_scale =
        values.iter().filter(|value| matches!(value.role, Role::Scale(_) | Role::SubScale)).count()
            == 1;
    for (overflow, words) in
        OVERFLOWS.into_iter().filter(|_| has_one_scale && contract.scheme.is_quantised())
    {
        for count in [2, 4, 8, 16, 32] {
            let claim = format!("the integer sum of each {count} products of codes {words}");
            all.push(Proposal {
                claim,
                model: models::sums(contract, move |_, row| {
                    in_integers(contract, row, count, overflow)
                }),
            });
        }
    }
    all
}

/// The sum of a row, if each `count` products of its codes and of 8-bit activations pass through `overflow`.
fn in_integers(contract: &Contract, row: &Row<'_>, count: usize, overflow: Overflow) -> Prediction {
    let (scheme, scale) = (contract.scheme, &contract.scheme.values()[0]);
    let (mut value, mut is_changed) = (0.0, false);
    for (group, (weights, x)) in row.weights.chunks(32).zip(row.x.chunks(32)).enumerate() {
        let block = &row.blocks[32 * group / scheme.block_len * scheme.block_bytes..];
        let unit = scale.number(scale.get(block))
            * f64::from(x.iter().fold(0.0_f32, |most, x| most.max(x.abs())) / MAX_CODE);
        for (weights, x) in weights.chunks(count).zip(x.chunks(count)).filter(|_| unit != 0.0) {
            let sum: f64 =
                weights.iter().zip(x).map(|(weight, x)| f64::from(*weight) * f64::from(*x)).sum();
            let whole = (sum / unit).round();
            is_changed |= overflow(whole) != whole;
            value += sum + (overflow(whole) - whole) * unit;
        }
    }
    if is_changed { Prediction::exactly(value) } else { Prediction::Right }
}

/// Whether sums that a narrow type cannot hold come out as nearby numbers of that type. Which ones depends on the
/// order of the sum, so there is no model.
fn narrow_sum(experiments: &mut Experiments<'_>) -> Result<Option<String>, Stop> {
    let (subject, kind) = (experiments.subject, experiments.subject.output);
    let shape =
        subject.constraints.matrix(usize::div_ceil(256, subject.scheme.block_len), 2 * ROWS);
    if kind != Output::F32 || subject.admit(&shape, Budget::Modest).is_err() {
        return Ok(None);
    }
    let mut sums = Vec::new();
    for recipe in [Recipe::usual()].into_iter().chain(subject.op.large_sums()) {
        let seen = experiments.run(&experiments.case(shape, recipe, 0)?, Poison::Nan)?;
        sums.extend(
            seen.wrong.iter().map(|sum| (kind.to_f64(sum.expected), kind.to_f64(sum.actual))),
        );
    }
    sums.retain(|(_, actual)| actual.is_finite());
    let near =
        sums.iter().filter(|(expected, actual)| (actual / expected - 1.0).abs() < 0.05).count();
    let narrow = [Output::Bf16, Output::F16].into_iter().find(|narrow| {
        let is_held = |sum: f64| narrow.to_f64(narrow.nearest(sum)) == sum;
        let unfit = sums.iter().filter(|(expected, _)| !is_held(*expected)).count();
        unfit >= 8 && 2 * near > sums.len() && sums.iter().all(|(_, actual)| is_held(*actual))
    });
    Ok(narrow.map(|narrow| {
        let (name, count) = (narrow.name(), sums.len());
        format!("all {count} finite wrong sums studied are {name} numbers, and {near} are near the right ones: look for a running sum in {name}")
    }))
}

/// What becomes of one column.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Right,
    /// It counts this many times.
    Times(i8),
    Other,
}

/// The columns that do not reach the sum just once, when `x` is put on each in turn.
pub(super) struct Columns {
    hit: Vec<usize>,
    cols: usize,
    /// How many times they all count, if that is one number.
    times: Option<i8>,
}

impl Columns {
    pub fn of(experiments: &mut Experiments<'_>, case: &Case) -> Result<Self, Stop> {
        let (subject, kind, mut case) =
            (experiments.subject, experiments.subject.output, case.clone());
        let cols = subject.cols(&case.shape);
        // Weights that are all zero say nothing, and the column before is the best witness.
        let mut fate = |column: usize, before: Fate| {
            subject.set_one_hot(
                &mut case,
                column,
                experiments.one_hot.map_or(1.0, |hot| hot.value),
            );
            let seen = experiments.run(&case, Poison::Nan)?;
            let counts = |times: &i8| {
                let pairs = seen
                    .wrong
                    .iter()
                    .map(|one| [one.expected, one.actual].map(|bits| kind.to_f64(bits)));
                pairs.into_iter().all(|[right, actual]| {
                    (actual - f64::from(*times) * right).abs() <= BLUR * right.abs()
                })
            };
            let is_silent =
                seen.output.chunks(kind.bytes()).all(|sum| kind.to_f64(kind.read(sum, 0)) == 0.0);
            Ok::<_, Stop>(match [1, 0, 2, -1].into_iter().find(counts) {
                Some(1) if is_silent => before,
                Some(1) => Fate::Right,
                times => times.map_or(Fate::Other, Fate::Times),
            })
        };
        let mut fates = BTreeMap::new();
        for column in (0..cols).step_by((cols / SCANNED) | 1).chain([cols - 1]) {
            let (mut low, before) =
                fates.last_key_value().map_or((0, Fate::Right), |(&low, &fate)| (low, fate));
            let (mut high, own) = (column, fate(column, before)?);
            while own != before && low + 1 < high {
                let middle = low.midpoint(high);
                if fate(middle, before)? == before { low = middle } else { high = middle }
            }
            fates.extend([(high, own), (column, own)]);
        }
        let fate_of = |column| fates.range(..=column).next_back().map(|(_, fate)| *fate);
        let hit = Vec::from_iter((0..cols).filter(|&column| fate_of(column) != Some(Fate::Right)));
        let times = [0, 2, -1]
            .into_iter()
            .find(|&times| hit.iter().all(|&column| fate_of(column) == Some(Fate::Times(times))));
        Ok(Self { hit, cols, times })
    }

    /// The same fate for the same columns, in rows of any length.
    pub fn proposals<'m>(
        &self,
        contract: &'m Contract,
        subgroup: Option<(usize, usize)>,
        longest: usize,
    ) -> Vec<Proposal<'m>> {
        let Some(times) = self.times else { return Vec::new() };
        let fate = ["subtracted from the sum", "left out of the sum", "", "counted twice"]
            [(times + 1) as usize];
        let proposal = |pattern: Pattern| {
            let is_shared = |(size, group): (usize, usize)| matches!(&pattern, Pattern::Periodic(period, places) if period % group == 0 && places.iter().copied().eq(period / group * size..*period));
            let share = if subgroup.is_some_and(is_shared) {
                " (all but the first subgroup's share, as when a reduction ends there or lacks a barrier)"
            } else {
                ""
            };
            let claim = format!("{} {fate}{share}", pattern.words("column", ""));
            let model = models::sums(contract, move |_, row| {
                let is_hit = |column| pattern.holds(column, row.x.len());
                let terms = row.terms().map(|(column, weight, x)| {
                    weight * x * if is_hit(column) { times.into() } else { 1.0 }
                });
                match row.terms().any(|(column, weight, _)| weight != 0.0 && is_hit(column)) {
                    true => Prediction::exactly(terms.sum()),
                    false => Prediction::Right,
                }
            });
            Proposal { claim, model }
        };
        Pattern::all(&self.hit, self.cols, longest).into_iter().map(proposal).collect()
    }

    /// What the scan itself showed. All batches had the same hot column, so a mix-up of those would not have.
    pub fn observation(&self, is_one_column: bool) -> Option<String> {
        let (which, row) =
            (text::numbered("column", &self.hit, self.cols), counted(self.cols, "column"));
        match self.hit.len() {
            _ if self.cols >= 2 * SCANNED => None,
            0 => is_one_column.then(|| format!("under a one-hot x, each of {row} is right alone")),
            count => (count < self.cols).then(|| format!("under a one-hot x, {which} are wrong and the others right, in one matrix with {row}")),
        }
    }
}
