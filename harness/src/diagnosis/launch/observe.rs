//! What further launches show of a failing shape that no fault of the catalogues has predicted.

use super::memory::{self, Previous};
use super::pairing::{self, Pairing};
use super::sums::Columns;
use super::{Planned, Shapes, dependence, misplaced, places, stages};
use crate::case::{Case, DST, Shape};
use crate::diagnosis::encoding;
use crate::diagnosis::experiments::{Experiments, Seen};
use crate::diagnosis::finding::Finding;
use crate::diagnosis::verifier::Verifier;
use crate::op::Yields;
use crate::stop::Stop;

/// A larger launch is not taken apart place by place, since each takes a launch.
const MAX_SCANNED: usize = 1 << 19;

/// A failing shape, under two draws of its values.
pub(super) type Launches = [(Case, Seen); 2];

/// The failure that is looked at.
pub(super) struct Failure<'a> {
    pub smallest: Shape,
    /// In a shape a little larger than that.
    pub launches: &'a Launches,
    pub planned: &'a [Planned],
    /// Some shapes pass.
    pub needs_shape: bool,
}

/// Observations, or a cause if a scan of a sum's columns finds one.
pub(super) fn findings(
    shapes: &mut Shapes<'_, '_>,
    verifier: &Verifier<'_, '_>,
    failure: &Failure<'_>,
) -> Result<Vec<Finding>, Stop> {
    let (subject, (case, seen)) = (shapes.experiments.subject, &failure.launches[0]);
    let is_small = subject.elements(&case.shape) <= MAX_SCANNED;
    let previous = Previous::of(shapes.experiments, case)?;
    let (mut findings, mut hows) = (Vec::new(), Vec::new());
    if previous == Some(Previous::MixedIn) {
        findings = misplaced::unwritten(shapes.experiments, failure.planned)?;
    } else if previous.is_none() && subject.encodes() && !failure.needs_shape {
        findings = encoding::findings(subject, verifier);
    }
    if let Some(previous) = previous {
        findings.extend(findings.is_empty().then(|| previous.finding()));
    } else if findings.is_empty() {
        if let Some(held) = misplaced::held(subject, failure.launches)? {
            return Ok(vec![Finding::How(held)]);
        }
        let moved = places::origins(subject, &shapes.experiments.spec(), case, &seen.wrong);
        if subject.op.is_product() && is_small {
            match of_columns(shapes, verifier, failure)? {
                Some(cause @ Finding::Cause(_)) => return Ok(vec![cause]),
                observation => findings.extend(observation),
            }
        }
        let overread =
            if moved.is_none() { memory::overread(shapes.experiments, case)? } else { None };
        // A read outside an input can spoil any stage, and is not among their suspects.
        let stage = if is_small && overread.is_none() {
            stages::first_wrong(shapes.experiments, case)?
        } else {
            None
        };
        hows.extend([moved, stage, overread].into_iter().flatten());
        let is_zero = |launch: &(Case, Seen)| {
            launch.1.wrong.iter().all(|one| subject.output.to_f64(one.actual) == 0.0)
        };
        if subject.yields() != Yields::Bytes && failure.launches.iter().all(is_zero) {
            hows.push(format!(
                "the wrong outputs are all zero (with {})",
                places::shape_words(subject, case)
            ));
        }
    }
    findings.extend(hows.into_iter().map(Finding::How));
    findings.extend(wiring(shapes.experiments, failure.launches, previous.is_none())?);
    Ok(findings)
}

fn wiring(
    experiments: &mut Experiments<'_>,
    [(case, _), (other, _)]: &Launches,
    all_written: bool,
) -> Result<Vec<Finding>, Stop> {
    if experiments.is_slow() || experiments.subject.elements(&case.shape) > MAX_SCANNED {
        return Ok(Vec::new());
    }
    let case = stages::with_all_counting(experiments.subject, case);
    let sentences = dependence::sentences(experiments, &case, other, all_written)?;
    Ok(sentences.into_iter().map(Finding::Wiring).collect())
}

/// Puts a one-hot `x` on each column in turn.
fn of_columns(
    shapes: &mut Shapes<'_, '_>,
    verifier: &Verifier<'_, '_>,
    failure: &Failure<'_>,
) -> Result<Option<Finding>, Stop> {
    let (subject, case) = (shapes.experiments.subject, &failure.launches[0].0);
    let columns = Columns::of(shapes.experiments, case)?;
    let characteristics = &subject.characteristics;
    let subgroup = characteristics.subgroup.map(|size| (size as usize, characteristics.workgroup));
    let longest = verifier.longest(|shape| subject.cols(shape));
    if let Some(cause) = verifier.cause(columns.proposals(subject, subgroup, longest), "")? {
        return Ok(Some(Finding::Cause(cause)));
    }
    let tall = pairing::tall(subject, failure.smallest);
    let mut pairs = None;
    if !shapes.experiments.is_slow() && shapes.fails(tall)? == Some(true) {
        let case = shapes.case(tall)?;
        pairs = Pairing::of(shapes.experiments, &case)?;
    }
    if let Some(cause) =
        verifier.cause(pairs.as_ref().and_then(|pairs| pairs.proposal(subject)), "")?
    {
        return Ok(Some(Finding::Cause(cause)));
    }
    let scanned = columns.observation(subject.extents(DST, &case.shape)[1..] == [1; 3]);
    Ok(pairs.map(|pairs| pairs.observation()).or(scanned).map(Finding::How))
}
