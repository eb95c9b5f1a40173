//! What happened to the outputs themselves: moved, negated, scaled, narrowed or slightly off.

use qconform_reference::{Deviations, Finding, Output, Role};

use super::bench::{Point, Trial, points};
use super::spec::{Outputs, Spec, bits_of};
use crate::diagnosis::text;

/// Errors up to this many units in the last place count as inexact arithmetic.
const FEW_ULP: u32 = 64;
/// Errors up to this share of the terms count as arithmetic in f16.
const F16_ERROR: f64 = 1.0 / 256.0;

/// The wrong outputs are other outputs of their block.
pub(super) fn permutation(spec: &Spec, trials: &[Trial], wrong: &[usize]) -> Option<String> {
    let mut holds: Vec<_> = (0..spec.len()).collect();
    for &at in wrong {
        let points = points(trials, &[at]);
        let is_held = |&other: &usize| {
            other != at
                && points
                    .iter()
                    .all(|point| spec.agrees(spec.exact(point.block, other), 0.0, point.actual))
        };
        holds[at] = (0..spec.len()).find(is_held)?;
    }
    let (noun, first) = (spec.noun(), *wrong.first()?);
    let mut sorted = holds.clone();
    sorted.sort_unstable();
    sorted.dedup();
    let verb =
        if sorted.len() == spec.len() { "are permuted" } else { "are mixed up, and some are lost" };

    let shown = first / 2 * 2..spec.len().min(first / 2 * 2 + 8);
    let held: Vec<_> = holds[shown.clone()].iter().map(usize::to_string).collect();
    let mut sentence = format!(
        "cause: the {noun}s {verb}: places {}..={} hold {noun}s {}",
        shown.start,
        shown.end - 1,
        held.join(", ")
    );
    let own = spec.depends[holds[first]].iter().filter(|v| !spec.depends[first].contains(v));
    if let Some(value) =
        own.map(|&v| &spec.values[v]).max_by_key(|value| (value.index, bits_of(value).len()))
    {
        let place = text::place(spec.scheme, value.bits[0].clone());
        sentence += &format!("; the value in {place} goes to {noun} {first}, not {}", holds[first]);
    }
    Some(sentence)
}

/// The wrong outputs have their own signs, and other numbers of their own codebook entry.
pub(super) fn entry_order(spec: &Spec, trials: &[Trial], wrong: &[usize]) -> Option<String> {
    let lanes = |at: usize| {
        let entry = spec.depends[at].iter().find(|&&v| spec.values[v].role == Role::Entry)?;
        Some(spec.fed_by(*entry))
    };
    let held = |at: usize| {
        let points = points(trials, &[at]);
        lanes(at)?.into_iter().position(|other| {
            points.iter().all(|point| {
                let own = spec.exact(point.block, at);
                spec.agrees(spec.exact(point.block, other).copysign(own), 0.0, point.actual)
            })
        })
    };
    let shown = lanes(*wrong.first()?)?;
    let order: Vec<_> =
        shown.iter().map(|&at| Some(held(at)?.to_string())).collect::<Option<_>>()?;
    let is_moved = |&at: &usize| lanes(at).zip(held(at)).is_some_and(|(lanes, n)| lanes[n] != at);
    let table = spec.scheme.codebook().filter(|_| wrong.iter().all(is_moved))?;
    Some(format!(
        "cause: the numbers inside an entry of {table} are taken from other places, while the signs \
         stay: elements {} hold its numbers {}",
        text::ranges(&shown),
        order.join(", ")
    ))
}

/// The product of an affine scheme is narrowed before the minimum joins it.
fn early_rounding(spec: &Spec, points: &[Point<'_>]) -> Option<String> {
    let gives = |narrow: Output, is_minimum_too: bool| {
        let held = |number: f64| narrow.to_f64(narrow.nearest(number));
        points.iter().all(|point| {
            let [(_, minimum), (_, product)] = &spec.terms(point.block)[..] else { return false };
            let minimum = spec.exact(minimum, point.at);
            let sum = held(spec.exact(product, point.at))
                + if is_minimum_too { held(minimum) } else { minimum };
            spec.number(spec.output.nearest(sum)) == spec.number(point.actual)
        })
    };
    let narrow = [Output::F16, Output::Bf16]
        .into_iter()
        .find(|&narrow| gives(narrow, false) || gives(narrow, true))?;
    Some(format!(
        "cause: the product is rounded to {} before the minimum is applied; only the result may be rounded",
        narrow.name()
    ))
}

/// What an error is measured against. Where two terms cancel, it is far larger in the result.
fn yardstick(spec: &Spec, points: &[Point<'_>]) -> &'static str {
    let has_terms = points.first().is_some_and(|point| spec.terms(point.block).len() > 1);
    if has_terms { " of the two terms' size" } else { "" }
}

/// Every wrong output is only a little off, or narrowed.
pub(super) fn imprecision(spec: &Spec, points: &[Point<'_>]) -> Option<String> {
    if spec.yields_bytes() || spec.output == Output::I32 {
        return None;
    }
    let wrong = || points.iter().filter(|point| point.is_wrong);
    // Tiny numbers also round to zero, but zeros alone are no evidence of rounding.
    if wrong().all(|point| spec.number(point.actual) == 0.0) {
        return None;
    }
    let size = |point: &Point<'_>| {
        spec.terms(point.block)
            .iter()
            .map(|(_, term)| spec.exact(term, point.at).abs())
            .sum::<f64>()
    };
    for narrow in [Output::F16, Output::Bf16].into_iter().filter(|&narrow| narrow != spec.output) {
        let rounded = |point: &Point<'_>| narrow.nearest(spec.exact(point.block, point.at));
        let truncated = |point: &Point<'_>| {
            let is_larger =
                narrow.to_f64(rounded(point)).abs() > spec.exact(point.block, point.at).abs();
            rounded(point) - u32::from(is_larger)
        };
        let gives = |bits: &dyn Fn(&Point<'_>) -> u32| {
            points.iter().all(|point| narrow.to_f64(bits(point)) == spec.number(point.actual))
        };
        if gives(&rounded) || gives(&truncated) {
            return Some(format!("cause: the results are rounded through {}", narrow.name()));
        }
    }

    if let Some(sentence) = early_rounding(spec, points) {
        return Some(sentence);
    }

    let of = yardstick(spec, points);
    let error =
        |point: &Point<'_>| (spec.number(point.actual) - spec.exact(point.block, point.at)).abs();
    let ulp = |point: &Point<'_>| {
        let bits = spec.output.nearest(size(point));
        error(point) / (spec.output.to_f64(bits + 1) - spec.output.to_f64(bits))
    };
    let bound = if spec.output == Output::F32 { FEW_ULP } else { 2 };
    if wrong().all(|point| ulp(point) <= f64::from(bound) && error(point) > 0.0) {
        let most = wrong().map(ulp).fold(1.0, f64::max).ceil();
        return Some(match spec.output {
            Output::F32 => format!(
                "how: in the blocks tried, off by at most {most} ULP{of}; division, exp2, pow, normalised unpacks and f16 \
                 arithmetic are not exact, where a product of the stored values is"
            ),
            narrow => {
                let shrinks = |point: &Point<'_>| {
                    spec.number(point.actual).abs() < spec.exact(point.block, point.at).abs()
                };
                match wrong().all(shrinks) && wrong().all(|point| ulp(point) < 1.0) {
                    true => format!(
                        "cause: results are cut off to {}, not rounded to the nearest",
                        narrow.name()
                    ),
                    false => format!(
                        "how: in the blocks tried, off by at most {most} ULP{of}; a result must be rounded once, from f32 to {}",
                        narrow.name()
                    ),
                }
            }
        });
    }
    let is_narrow = |point: &Point<'_>| {
        let actual = spec.number(point.actual);
        Output::F16.to_f64(Output::F16.nearest(actual)) == actual
    };
    let is_near =
        wrong().all(|point| error(point) > 0.0 && error(point) <= F16_ERROR * size(point) + 1e-7);
    (is_near && spec.output == Output::F32 && wrong().all(is_narrow)).then(|| {
        "cause: the arithmetic is done in f16: every wrong result is an f16 near the right one \
         (if that is meant, say `precision = \"f16\"`)"
            .to_owned()
    })
}

/// The errors are small, though no rounding gives them.
pub(super) fn nearness(spec: &Spec, points: &[Point<'_>]) -> Option<String> {
    let share = |point: &Point<'_>| {
        let size: f64 =
            spec.terms(point.block).iter().map(|(_, term)| spec.exact(term, point.at).abs()).sum();
        (spec.number(point.actual) - spec.exact(point.block, point.at)).abs() / size
    };
    let shares: Vec<_> = points.iter().filter(|point| point.is_wrong).map(share).collect();
    let most = shares.iter().copied().fold(0.0, f64::max);
    (!spec.yields_bytes() && most > 0.0 && shares.iter().all(|&share| share <= F16_ERROR)).then(|| {
        format!(
            "how: in the blocks tried, off by at most one part in 2^{}{}, as when a factor is held in f16 or bf16; division, \
             exp2, pow and normalised unpacks are not exact either",
            (-most.log2()).floor(), yardstick(spec, points)
        )
    })
}

/// Whether every output is zero.
pub(super) fn are_zero(spec: &Spec, points: &[Point<'_>]) -> bool {
    points.iter().all(|point| spec.number(point.actual) == 0.0)
}

/// Most wrong outputs are zero, and no rule gives the others.
pub(super) fn mostly_zero(spec: &Spec, points: &[Point<'_>]) -> Option<String> {
    let wrong = points.iter().filter(|point| point.is_wrong);
    let zeros = wrong.clone().filter(|point| spec.number(point.actual) == 0.0).count();
    let percent = (100 * zeros).checked_div(wrong.count())?;
    (percent >= 50).then(|| {
        format!("how: in the blocks tried, {percent}% of the wrong {}s are zero", spec.noun())
    })
}

/// Every output is the same simple function of the right one.
pub(super) fn transform(spec: &Spec, points: &[Point<'_>]) -> Option<String> {
    let pair = |point: &Point<'_>| (spec.exact(point.block, point.at), spec.number(point.actual));
    let gives = |f: &dyn Fn(f64) -> f64| {
        points.iter().all(|point| spec.agrees(f(pair(point).0), 0.0, point.actual))
    };
    let mut wrong = points.iter().filter(|point| point.is_wrong).map(pair);
    let (expected, actual) =
        wrong.clone().find(|(expected, _)| *expected != 0.0).or(wrong.next())?;
    let (factor, shift) = (actual / expected, actual - expected);
    let how = if are_zero(spec, points) {
        "they come out as zero".to_owned()
    } else if points.iter().all(|point| !pair(point).1.is_finite()) {
        "they come out infinite or NaN".to_owned()
    } else if !actual.is_finite() {
        return None;
    } else if gives(&|_| actual) {
        format!("they all come out as {}", text::number(actual))
    } else if spec.yields_bytes() {
        return None;
    } else if gives(&|x| -x) {
        "the sign is flipped".to_owned()
    } else if gives(&f64::abs) {
        "negative results lose their sign".to_owned()
    } else if factor.is_finite() && gives(&|x| x * factor) {
        format!("each is {} times what it should be", text::number(factor))
    } else if gives(&|x| x + shift) {
        format!("each is off by {}", text::number(shift))
    } else if gives(&|x| if x * actual > 0.0 && x.abs() > actual.abs() { actual } else { x })
        || gives(&|x| x.clamp(-actual.abs(), actual.abs()))
    {
        format!("results are clamped at a magnitude of {}", text::number(actual.abs()))
    } else if gives(&f64::trunc) || gives(&f64::round_ties_even) || gives(&f64::floor) {
        "results are rounded to whole numbers".to_owned()
    } else {
        return None;
    };
    Some(format!("how: {how}"))
}

/// The named deviations, if they account for every wrong output.
pub(super) fn deviations(spec: &Spec, points: &[Point<'_>]) -> Option<Deviations> {
    if matches!(spec.outputs, Outputs::Bytes(_)) {
        return None;
    }
    let mut wrong = points.iter().filter(|point| point.is_wrong);
    wrong.try_fold(Deviations::NONE, |all, point| {
        match spec.finding(point.block, point.at, point.actual) {
            Finding::Deviates(set) => Some(all.iter().chain(set.iter()).collect()),
            _ => None,
        }
    })
}
