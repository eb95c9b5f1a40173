//! Faults that follow from a block's own bytes, wherever it stands in a launch.
//!
//! Every operation is put in the same terms here, by a [`Spec`].

mod bench;
mod carrier;
mod condition;
mod effect;
mod errors;
mod explain;
mod flips;
mod guess;
mod meaning;
mod misreading;
mod rewiring;
mod shrink;
mod spec;
#[cfg(test)]
mod tests;
mod when;

use std::collections::BTreeSet;

use qconform_reference::Deviations;
use qconform_reports::Wire;

pub(super) use self::bench::{Bench, Trial};
use self::bench::{Point, points};
use self::explain::Failure;
pub(super) use self::shrink::picture;
pub(super) use self::spec::{Mark, Outputs, Spec};
use super::finding::Finding;
use super::models::Prediction;
use super::verifier::Verifier;
use crate::stop::Stop;

/// Fresh blocks in a survey.
const SURVEYED: usize = 24;

/// A first look at a kernel: fresh blocks, and those that failed before.
pub(super) struct Survey {
    /// The fresh blocks come first.
    pub trials: Vec<Trial>,
    /// Wrong outputs, and how many of them changed when the blocks were put in another order.
    pub wrong: usize,
    pub unsteady: usize,
}

impl Survey {
    pub fn of(bench: &mut Bench<'_, '_>, suspects: &[Vec<u8>]) -> Result<Self, Stop> {
        let mut blocks = bench.fresh(SURVEYED);
        blocks.extend_from_slice(suspects);
        let count = blocks.len();
        blocks.extend(blocks.clone().into_iter().rev());
        let mut trials = bench.trials(blocks, &bench.everywhere())?;
        let (mut wrong, mut unsteady) = (0, 0);
        for (trial, again) in trials.iter().zip(trials.iter().rev()) {
            wrong += trial.wrong().count();
            unsteady += trial
                .wrong()
                .filter(|&at| flips::differ(bench.spec, trial.actual[at], again.actual[at]))
                .count();
        }
        trials.truncate(count);
        Ok(Self { trials, wrong, unsteady })
    }
}

/// What was found out about a subject's treatment of single blocks.
pub(super) struct Study {
    /// `where` and `when`.
    pub scope: Vec<Finding>,
    /// `cause`, `how` and `wiring`.
    pub explanations: Vec<Finding>,
    /// The plainest failing block, and an output that is wrong in it.
    pub shrunk: Trial,
    pub at: usize,
    pub wires: Vec<Wire>,
    /// The named deviations, if they account for every wrong output.
    pub deviations: Option<Deviations>,
    /// Certain outputs are zero whatever the block holds.
    pub are_lost: bool,
}

/// Explains the wrong outputs of a survey. `seen` has the positions that were wrong before.
pub(super) fn examine(
    bench: &mut Bench<'_, '_>,
    verifier: &mut Verifier<'_, '_>,
    survey: &[Trial],
    seen: &[usize],
) -> Result<Option<Study>, Stop> {
    let spec = bench.spec;
    let everywhere = bench.everywhere();
    let Some(witness) = pick(spec, points(survey, &everywhere).into_iter()) else {
        return Ok(None);
    };
    let shrunk = shrink::shrink(bench, witness.block, witness.at)?;
    let mut found = Study {
        scope: Vec::new(),
        explanations: Vec::new(),
        shrunk,
        at: witness.at,
        wires: Vec::new(),
        deviations: None,
        are_lost: false,
    };
    if spec.yields_bytes()
        && let Some(findings) = carrier::findings(bench, survey)?
    {
        found.explanations = findings;
        return Ok(Some(found));
    }

    let first = Failure::around(bench, witness)?;
    let is_apart = |point: &Point<'_>| !first.trigger.holds(spec, point.block, point.at);
    let all = || points(survey, &everywhere).into_iter().chain(points(&first.sample, &everywhere));
    let second = pick(spec, all().filter(is_apart))
        .map(|other| Failure::around(bench, other))
        .transpose()?;
    // A failure that needs no condition is the larger one, and the first only a part of it.
    let failures = match &second {
        Some(second) if second.trigger.conditions.is_empty() => vec![second],
        second => [&first].into_iter().chain(second).collect(),
    };
    for failure in &failures {
        failure.add_cases(bench, verifier, witness.at)?;
    }

    // The run's own failures must lie where these trials do.
    let subject = bench.experiments.subject;
    let is_only = |may_fail: &dyn Fn(&[u8], usize) -> bool| {
        verifier.allows(&explain::model(subject, |block, at| {
            if may_fail(block, at) { Prediction::Unknown } else { Prediction::Right }
        }))
    };
    let trials = || survey.iter().chain(failures.iter().flat_map(|failure| &failure.sample));
    let wrong = BTreeSet::from_iter(trials().flat_map(Trial::wrong).chain(seen.iter().copied()));
    if wrong.len() < spec.len() && is_only(&|_, at| wrong.contains(&at)) {
        let named = spec.name_in_block(&Vec::from_iter(wrong));
        found.scope.push(Finding::Where(format!("{named}; the other {}s are right", spec.noun())));
    }
    let is_triggered =
        |block: &[u8], at| failures.iter().any(|failure| failure.trigger.holds(spec, block, at));
    let mut triggers =
        Vec::from_iter(failures.iter().filter_map(|failure| failure.trigger.words(spec)));
    triggers.dedup();
    if !triggers.is_empty() {
        let is_covered = trials()
            .all(|trial| trial.wrong().all(|at| is_triggered(&trial.block, at)))
            && is_only(&is_triggered);
        let (only, others) = if is_covered { ("only ", "") } else { ("", "; and elsewhere too") };
        found
            .scope
            .push(Finding::When(format!("{only}where {}{others}", triggers.join(", or where "))));
    }
    found.deviations = errors::deviations(spec, &all().collect::<Vec<_>>());
    for (at, failure) in failures.iter().enumerate() {
        let other = failures.get(at ^ 1).map(|other| &other.trigger);
        if failure.explain(bench, verifier, other, &mut found)? {
            break;
        }
    }
    found.explanations.dedup();
    Ok(Some(found))
}

/// The first wrong output, if possible one that no zero factor simplifies.
fn pick<'a>(spec: &Spec, points: impl Iterator<Item = Point<'a>>) -> Option<Point<'a>> {
    let wrong: Vec<_> = points.filter(|point| point.is_wrong).collect();
    let plain = wrong.iter().find(|point| spec.has_no_zero_factor(point.block, point.at));
    let non_zero = || wrong.iter().find(|point| spec.exact(point.block, point.at) != 0.0);
    plain.or_else(non_zero).or(wrong.first()).copied()
}
