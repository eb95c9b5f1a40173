//! What can be said of wrong outputs that no fault predicts: how large the errors are, and how many are zero.

use qconform_reference::{Deviations, Finding, Output};

use super::bench::Point;
use super::spec::{Outputs, Spec};
use crate::diagnosis::text::counted;

/// Errors up to this many units in the last place count as inexact arithmetic.
const FEW_ULP: f64 = 64.0;
/// Errors up to this share of the terms count as arithmetic in f16.
const F16_ERROR: f64 = 1.0 / 256.0;

/// The size of the errors, if they are all small.
pub(super) fn small(spec: &Spec, points: &[Point<'_>]) -> Option<String> {
    let wrong = Vec::from_iter(points.iter().filter(|point| point.is_wrong));
    let size = |point: &Point<'_>| spec.size(point.block, point.at);
    let error =
        |point: &Point<'_>| (spec.number(point.actual) - spec.exact(point.block, point.at)).abs();
    let ulp = |point: &Point<'_>| {
        let bits = spec.output.nearest(size(point));
        error(point) / (spec.output.to_f64(bits + 1) - spec.output.to_f64(bits))
    };
    // Tiny numbers also round to zero, but zeros alone are no evidence of rounding.
    let is_small = |point: &&Point<'_>| {
        error(point) > 0.0 && (error(point) <= F16_ERROR * size(point) || ulp(point) <= 2.0)
    };
    if spec.yields_bytes()
        || spec.output == Output::I32
        || are_zero(spec, points)
        || !wrong.iter().all(is_small)
    {
        return None;
    }
    // Where two terms cancel, an error is far larger in the result.
    let of =
        if spec.terms(wrong.first()?.block).len() > 1 { " of the two terms' size" } else { "" };
    let most = |measure: &dyn Fn(&Point<'_>) -> f64| {
        wrong.iter().map(|point| measure(point)).fold(0.0, f64::max)
    };
    let (ulps, bits) =
        (most(&ulp).ceil(), (-most(&|point| error(point) / size(point)).log2()).floor());
    let is_f16 = |point: &&Point<'_>| {
        Output::F16.to_f64(Output::F16.nearest(spec.number(point.actual)))
            == spec.number(point.actual)
    };
    let amount = match spec.output {
        Output::F32 if ulps <= FEW_ULP => format!(
            "off by at most {ulps} ULP{of}; division, exp2, pow, normalised unpacks and f16 arithmetic are not exact, \
             where a product of the stored values is"
        ),
        Output::F32 if wrong.iter().all(is_f16) => format!(
            "f16 numbers within one part in 2^{bits}{of}; if the arithmetic is meant to be in f16, say `precision = \"f16\"`"
        ),
        Output::F32 => format!(
            "off by at most one part in 2^{bits}{of}, as when a factor is held in f16 or bf16"
        ),
        narrow => format!(
            "off by at most {ulps} ULP{of}; a result must be rounded once, from f32 to {}",
            narrow.name()
        ),
    };
    Some(format!("all {} studied are {amount}", counted(wrong.len(), "wrong result")))
}

/// Whether every output is zero.
pub(super) fn are_zero(spec: &Spec, points: &[Point<'_>]) -> bool {
    points.iter().all(|point| spec.number(point.actual) == 0.0)
}

/// The share of the wrong outputs that are zero, if most are.
pub(super) fn mostly_zero(spec: &Spec, points: &[Point<'_>]) -> Option<String> {
    let wrong = points.iter().filter(|point| point.is_wrong);
    let zeros = wrong.clone().filter(|point| spec.number(point.actual) == 0.0).count();
    let percent = (100 * zeros).checked_div(wrong.count())?;
    (percent >= 50)
        .then(|| format!("in the blocks tried, {percent}% of the wrong {}s are zero", spec.noun()))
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
