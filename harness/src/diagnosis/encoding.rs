//! What is wrong with the values that a quantiser stores, where no fault predicts them.
//!
//! A block's codes follow from its scales, and its sums from both. So the first of those three that is
//! wrong is the one to look at.

use std::collections::{BTreeMap, BTreeSet};

use qconform_reference::{Role, ScaleClass, Value};
use qconform_reports::terminal::grouped;

use super::finding::Finding;
use super::text::{self, counted};
use super::verifier::Verifier;
use crate::case::SRC;
use crate::op::Contract;

/// The rows of each launch that are studied.
const MAX_ROWS: usize = 256;
/// Fewer wrong blocks than this are no evidence of a pattern.
const LEAST: usize = 8;
/// Two numbers that were each rounded to f16 agree within this share.
const BLUR: f64 = 1.0 / 256.0;

/// One block's numbers, the right block that is nearest to the subject's, and the subject's.
#[derive(Clone, Copy)]
struct Block<'a> {
    x: &'a [f32],
    right: &'a [u8],
    actual: &'a [u8],
}

impl Block<'_> {
    /// The right bits of a value, and the subject's.
    fn raws(&self, value: &Value) -> [u32; 2] {
        [self.right, self.actual].map(|block| value.get(block))
    }

    fn numbers(&self, value: &Value) -> [f64; 2] {
        self.raws(value).map(|raw| value.number(raw))
    }

    fn has_wrong(&self, value: &Value) -> bool {
        value.get(self.right) != value.get(self.actual)
    }
}

/// Observations on the blocks of the verifier's failing launches.
pub(super) fn findings(contract: &Contract, verifier: &Verifier<'_, '_>) -> Vec<Finding> {
    let (scheme, mut blocks) = (contract.scheme, Vec::new());
    for sample in verifier.failing() {
        let (shape, numbers) = (&sample.case.shape, sample.case.get::<f32>(SRC));
        for row in 0..MAX_ROWS.min(shape.rows * shape.batches()) {
            let Some(source) = contract.op.source_row(&sample.case, row) else { continue };
            blocks.extend((0..shape.row_blocks).map(|at| {
                let start = (row * shape.row_blocks + at) * scheme.block_bytes;
                Block {
                    x: &numbers[(source * shape.row_blocks + at) * scheme.block_len..]
                        [..scheme.block_len],
                    right: &sample.corrected[start..][..scheme.block_bytes],
                    actual: &sample.output[start..][..scheme.block_bytes],
                }
            }));
        }
    }
    let wrong = Vec::from_iter(blocks.iter().copied().filter(|block| block.right != block.actual));
    if wrong.len() < LEAST {
        return Vec::new();
    }
    let of = |is_wanted: fn(Role) -> bool| {
        Vec::from_iter(scheme.values().iter().filter(|value| is_wanted(value.role)))
    };
    let (scales, codes, sums) = (
        of(|role| matches!(role, Role::Scale(_))),
        of(|role| role == Role::Code),
        of(|role| role == Role::Derived),
    );
    let count = |values: &[&Value]| {
        wrong.iter().filter(|block| values.iter().any(|value| block.has_wrong(value))).count()
    };
    let is_main = |value: &&&Value| 2 * count(&[value]) >= wrong.len();
    let mut findings = Vec::from_iter(condition(&blocks, &wrong, scales[0]).map(Finding::When));
    if let Some(scale) = scales.iter().find(is_main) {
        findings.extend(of_number(&wrong, scale, &scales, count(&codes) > 0).map(Finding::How));
    } else if 2 * count(&codes) >= wrong.len() {
        blocks.retain(|block| !scales.iter().any(|scale| block.has_wrong(scale)));
        findings.extend(of_codes(&blocks, &codes, &scales));
    } else if let Some(sum) = sums.iter().find(is_main) {
        findings.extend(of_number(&wrong, sum, &scales, false).map(Finding::How));
    }
    findings
}

/// The rarest property of a block's numbers that all the wrong blocks have.
fn condition(blocks: &[Block<'_>], wrong: &[Block<'_>], scale: &Value) -> Option<String> {
    type Property<'a> = Box<dyn Fn(&Block<'_>) -> bool + 'a>;
    type Measure = fn(f32) -> f32;
    fn first_of(x: &[f32], measure: Measure) -> usize {
        (0..x.len()).rev().max_by(|&a, &b| measure(x[a]).total_cmp(&measure(x[b]))).unwrap_or(0)
    }
    let extreme = |x: &[f32]| x[first_of(x, f32::abs)];
    let is_subnormal = |block: &Block<'_>| {
        scale
            .scale_format()
            .is_some_and(|format| format.class(block.raws(scale)[0]) == ScaleClass::Subnormal)
    };
    let plain: [(&str, Property<'_>); 8] = [
        ("all numbers are zero", Box::new(|block| block.x.iter().all(|x| *x == 0.0))),
        ("all numbers are the same", Box::new(|block| block.x.iter().all(|x| *x == block.x[0]))),
        ("no number is negative", Box::new(|block| block.x.iter().all(|x| *x >= 0.0))),
        ("no number is positive", Box::new(|block| block.x.iter().all(|x| *x <= 0.0))),
        (
            "the number of the largest magnitude is negative",
            Box::new(|block| extreme(block.x) < 0.0),
        ),
        (
            "the number of the largest magnitude is positive",
            Box::new(|block| extreme(block.x) > 0.0),
        ),
        (
            "the largest magnitude comes with both signs",
            Box::new(|block| block.x.contains(&-extreme(block.x))),
        ),
        ("the right scale is subnormal", Box::new(is_subnormal)),
    ];
    let mut properties = Vec::from_iter(plain.map(|(words, holds)| (words.to_owned(), holds)));
    let measures: [(&str, Measure); 3] =
        [("largest magnitude", f32::abs), ("greatest number", |x| x), ("least number", |x| -x)];
    for (what, measure) in measures {
        let places = BTreeSet::from_iter(wrong.iter().map(|block| first_of(block.x, measure)));
        let (places, len) = (Vec::from_iter(places), wrong[0].x.len());
        // With few blocks for each place, other places would only not have come up yet.
        if places.len() < len && wrong.len() >= LEAST * places.len() {
            properties.push((
                format!("the {what} is at {}", text::numbered("element", &places, len)),
                Box::new(move |block| places.binary_search(&first_of(block.x, measure)).is_ok()),
            ));
        }
    }
    let shared = properties.into_iter().filter(|(_, holds)| wrong.iter().all(holds));
    let counts =
        shared.map(|(words, holds)| (blocks.iter().filter(|block| holds(block)).count(), words));
    let (count, words) = counts.min()?;
    (count <= 2 * wrong.len() && blocks.len() >= count + 4 * LEAST).then(|| {
        format!(
            "in all {} studied, {words}; {} without that are right",
            counted(wrong.len(), "wrong block"),
            counted(blocks.len() - count, "block")
        )
    })
}

/// How a wrong scale or sum stands to the right one.
fn of_number(
    wrong: &[Block<'_>],
    value: &Value,
    scales: &[&Value],
    with_codes: bool,
) -> Option<String> {
    let mut blocks = Vec::from_iter(wrong.iter().filter(|block| block.has_wrong(value)));
    // Very small and very large numbers lose too much when they are stored.
    let is_moderate =
        |block: &&Block<'_>| (1.0 / 512.0..512.0).contains(&block.numbers(value)[0].abs());
    if blocks.iter().copied().filter(is_moderate).count() >= LEAST {
        blocks.retain(is_moderate);
    }
    let is_near = |a: f64, b: f64| (a - b).abs() <= BLUR * b.abs();
    let all = |holds: &dyn Fn(f64, f64, &Block<'_>) -> bool| {
        blocks.iter().all(|block| holds(block.numbers(value)[0], block.numbers(value)[1], block))
    };
    let [right, actual] = blocks.first()?.numbers(value);
    let mut relations = vec![
        (all(&|_, own, _| own == actual), format!("is {}", text::number(actual))),
        (all(&|_, own, _| !own.is_finite()), "is infinite or NaN".to_owned()),
        (all(&|right, own, _| own == -right), "has the wrong sign".to_owned()),
        (
            all(&|_, _, block| block.raws(value)[0].abs_diff(block.raws(value)[1]) == 1),
            "is off by one in its last bit".to_owned(),
        ),
        (
            all(&|other, own, _| is_near(own, other * actual / right)),
            format!("is about {:.3} times the right value", actual / right),
        ),
        (
            all(&|right, own, _| is_near(own, 1.0 / right)),
            "is the inverse of the right value".to_owned(),
        ),
        (
            all(&|right, _, block| {
                ((right as f32).to_bits() >> 16).abs_diff(block.raws(value)[1]) <= 1
            }),
            "is stored as a bf16".to_owned(),
        ),
    ];
    for other in scales.iter().filter(|other| **other != value) {
        let (name, of) = (&other.name, |block: &Block<'_>| block.numbers(other)[0]);
        relations.extend([
            (all(&|_, own, block| own == of(block)), format!("has the right value of {name}")),
            (
                all(&|right, own, block| is_near(own * of(block), right)),
                format!("lacks the factor {name}"),
            ),
        ]);
    }
    relations.extend([
        (all(&|right, own, _| own.abs() < right.abs()), "is too small in magnitude".to_owned()),
        (all(&|right, own, _| own.abs() > right.abs()), "is too large in magnitude".to_owned()),
        (true, "is wrong".to_owned()),
    ]);
    let (_, relation) = relations.into_iter().find(|(holds, _)| *holds)?;
    let codes = if with_codes { "and some codes differ too" } else { "and the codes are right" };
    let codes = match (value.role, value.index) {
        (Role::Derived, None) => String::new(),
        (Role::Derived, Some(_)) => ", and later sums may be too".to_owned(),
        _ => format!(", {codes}"),
    };
    Some(format!(
        "{} {relation} in {} studied{codes}: the first has {} for {}",
        value.name,
        counted(blocks.len(), "wrong block"),
        text::number(actual),
        text::number(right)
    ))
}

/// Which codes are wrong in blocks with the right scales, and how.
fn of_codes(blocks: &[Block<'_>], codes: &[&Value], scales: &[&Value]) -> Vec<Finding> {
    let places = (0..codes.len()).flat_map(|at| blocks.iter().map(move |block| (at, block)));
    let wrong = Vec::from_iter(places.filter(|(at, block)| block.has_wrong(codes[*at])));
    if wrong.len() < LEAST {
        return Vec::new();
    }
    let (name, len) = (codes[0].family, codes.len());
    let mut hit = Vec::from_iter(wrong.iter().map(|(at, _)| *at));
    hit.dedup();
    let mut findings =
        Vec::from_iter((hit.len() < len && wrong.len() >= LEAST * hit.len()).then(|| {
            let studied = counted(blocks.len(), "block");
            Finding::Where(format!(
                "in {name}[{}]; the other codes of {studied} studied are right",
                text::pattern(&hit, len)
            ))
        }));

    let raws = || wrong.iter().map(|(at, block)| block.raws(codes[*at]));
    let mask = raws().fold(0, |mask, [right, actual]| mask | (right ^ actual));
    let bits = Vec::from_iter((0..codes[0].width()).filter(|bit| mask >> bit & 1 != 0));
    let is_partial = bits.len() < codes[0].width();
    let part =
        if is_partial { format!("{} of ", text::numbered("bit", &bits, 0)) } else { String::new() };
    let source = |&at: &usize| {
        let gives = |other: &usize| {
            let differs = |block: &&Block<'_>| {
                (codes[at].get(block.actual) ^ codes[*other].get(block.right)) & mask != 0
            };
            // A tie may have gone the other way than the reference's.
            *other != at && blocks.iter().filter(differs).nth(blocks.len() / 20).is_none()
        };
        (0..len)
            .find(gives)
            .map(|other| format!("{part}{name}[{at}] has what belongs in {name}[{other}]"))
    };
    let moved = Vec::from_iter(hit.iter().filter_map(source));
    if 2 * moved.len() > hit.len() {
        let places = text::abridged(moved, 4, "; ");
        findings.push(Finding::How(format!(
            "codes are in the wrong place, in over 95% of the blocks studied: {places}"
        )));
        return findings;
    }

    let all = |holds: &dyn Fn(f64, f64, f32) -> bool| {
        wrong.iter().all(|(at, block)| {
            let [right, actual] = block.numbers(codes[*at]);
            holds(right, actual, block.x[*at])
        })
    };
    let bits = text::numbered("bit", &bits, 0);
    let (stuck, patterns) = (wrong[0].1.raws(codes[wrong[0].0])[1], 1 << codes[0].width());
    let sizes =
        wrong.iter().map(|(at, block)| f64::from(block.x[*at]) / block.numbers(scales[0])[0]);
    let sizes = sizes.map(f64::abs).filter(|_| scales.len() == 1);
    let (least, most) =
        (sizes.clone().fold(f64::INFINITY, f64::min), sizes.fold(f64::NAN, f64::max));
    let kinds = [
        vec![
            (raws().all(|[_, actual]| actual == stuck), format!("are {stuck:#x}")),
            (all(&|right, actual, _| actual == -right), "have the wrong sign".to_owned()),
            (all(&|right, actual, _| actual == right - 1.0), "are 1 too small".to_owned()),
            (all(&|right, actual, _| actual == right + 1.0), "are 1 too large".to_owned()),
            (
                raws().all(|[right, actual]| actual == (right + 1) % patterns)
                    && raws().any(|[_, actual]| actual == 0),
                "are 1 too large, or wrap around".to_owned(),
            ),
            (
                is_partial && raws().all(|[_, actual]| actual & mask == 0),
                format!("have only lost {bits}"),
            ),
            (
                is_partial && raws().all(|[_, actual]| actual & mask == mask),
                format!("have only gained {bits}"),
            ),
            (is_partial, format!("differ only in {bits}")),
            (all(&|right, actual, _| actual.abs() < right.abs()), "are too near zero".to_owned()),
            (
                all(&|right, actual, _| actual.abs() > right.abs()),
                "are too far from zero".to_owned(),
            ),
            (
                all(&|right, actual, _| (actual - right).abs() == 1.0),
                "are off by 1, either way".to_owned(),
            ),
            (all(&|right, actual, _| actual < right), "are too small".to_owned()),
            (all(&|right, actual, _| actual > right), "are too large".to_owned()),
        ],
        vec![
            (all(&|_, _, x| x < 0.0), "belong to negative numbers".to_owned()),
            (all(&|_, _, x| x > 0.0), "belong to positive numbers".to_owned()),
        ],
        vec![(
            most - least < 0.25 * most,
            format!("belong to magnitudes from {least:.2} to {most:.2} times the scale"),
        )],
    ];
    let traits = kinds.into_iter().filter_map(|kind| kind.into_iter().find(|(holds, _)| *holds));
    let traits = Vec::from_iter(traits.map(|(_, words)| words));
    let mut changes = BTreeMap::<_, usize>::new();
    raws().for_each(|change| *changes.entry(change).or_default() += 1);
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let change = |([right, actual], count): ([u32; 2], usize)| {
        format!("{actual:#x} for {right:#x} ({} times)", grouped(count as u64))
    };
    let commonest = text::abridged(changes.into_iter().map(change).collect(), 3, ", ");
    let total = counted(wrong.len(), "wrong code");
    findings.push(Finding::How(match traits.is_empty() {
        true => format!("under right scales, {total} were studied, stored as {commonest}"),
        false => format!(
            "under right scales, all {total} studied {}: stored as {commonest}",
            traits.join(", and ")
        ),
    }));
    findings
}
