//! Faults that follow from a block's own bytes, wherever it stands in a launch.
//!
//! Nothing here knows of devices or operations: a kernel is a [`Decoder`], held against a [`Spec`].

mod bench;
mod carrier;
mod condition;
mod effect;
mod flips;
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

pub(super) use self::bench::{Bench, Decoder, Trial};
use self::bench::{Point, points};
use self::condition::{Condition, Test};
use self::flips::Flips;
use self::meaning::Lines;
pub(super) use self::shrink::picture;
pub(super) use self::spec::{Mark, Outputs, Spec};
use self::when::Trigger;
use crate::stop::Stop;

/// Fresh blocks in a survey.
const SURVEYED: usize = 24;
/// Fresh blocks, with a fault's conditions and again without, that an explanation must predict.
const SAMPLED: usize = 48;
/// A rule about numbers is held against this many outputs, spread over the sample.
const RULED: usize = 1500;
/// Where each position takes a launch, flips are watched at this many.
const WATCHED: usize = 32;
/// Rows times positions, for flips that take a launch for each position.
const FLIP_BUDGET: usize = 6000;

/// A first look at a kernel: fresh blocks, and those that failed before.
pub(super) struct Survey {
    /// The fresh blocks come first.
    pub trials: Vec<Trial>,
    /// Wrong outputs, and how many of them changed when the blocks were put in another order.
    pub wrong: usize,
    pub unsteady: usize,
}

impl Survey {
    pub fn of(bench: &mut Bench<'_>, suspects: &[Vec<u8>]) -> Result<Self, Stop> {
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

/// What was found out about a kernel's treatment of single blocks.
pub(super) struct Findings {
    /// `where` and `when`.
    pub scope: Vec<String>,
    /// `how`, `cause` and `wiring`.
    pub causes: Vec<String>,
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
    bench: &mut Bench<'_>,
    survey: &[Trial],
    seen: &[usize],
) -> Result<Option<Findings>, Stop> {
    let spec = bench.spec;
    let everywhere = bench.everywhere();
    let Some(witness) = pick(spec, points(survey, &everywhere).into_iter()) else {
        return Ok(None);
    };
    let shrunk = shrink::shrink(bench, witness.block, witness.at)?;
    let mut found = Findings {
        scope: Vec::new(),
        causes: Vec::new(),
        shrunk,
        at: witness.at,
        wires: Vec::new(),
        deviations: None,
        are_lost: false,
    };
    if spec.yields_bytes()
        && let Some(sentences) = carrier::sentences(bench, survey)?
    {
        found.causes = sentences;
        return Ok(Some(found));
    }

    let first = Fault::around(bench, witness)?;
    let is_apart = |point: &Point<'_>| !first.trigger.holds(spec, point.block, point.at);
    let all = || points(survey, &everywhere).into_iter().chain(points(&first.sample, &everywhere));
    let second =
        pick(spec, all().filter(is_apart)).map(|other| Fault::around(bench, other)).transpose()?;
    // A fault that needs no condition is the larger one, and the first guess only a part of it.
    let faults = match &second {
        Some(second) if second.trigger.conditions.is_empty() => vec![second],
        second => [&first].into_iter().chain(second).collect(),
    };

    let trials = || survey.iter().chain(faults.iter().flat_map(|fault| &fault.sample));
    let wrong = BTreeSet::from_iter(trials().flat_map(Trial::wrong).chain(seen.iter().copied()));
    found.scope.extend(positions(spec, &Vec::from_iter(wrong)));
    let is_covered = |trial: &Trial| {
        trial
            .wrong()
            .all(|at| faults.iter().any(|fault| fault.trigger.holds(spec, &trial.block, at)))
    };
    let mut triggers: Vec<_> =
        faults.iter().filter_map(|fault| fault.trigger_words(spec)).collect();
    triggers.dedup();
    if !triggers.is_empty() {
        let (only, others) = if trials().all(is_covered) {
            ("only ", "")
        } else {
            ("", "; and in other blocks too")
        };
        found.scope.push(format!("when: {only}where {}{others}", triggers.join(", or where ")));
    }
    found.deviations = effect::deviations(spec, &all().collect::<Vec<_>>());
    for fault in faults {
        fault.explain(bench, &mut found)?;
    }
    found.causes.dedup();
    Ok(Some(found))
}

/// The first wrong output, if possible one that no zero factor simplifies.
fn pick<'a>(spec: &Spec, points: impl Iterator<Item = Point<'a>>) -> Option<Point<'a>> {
    let wrong: Vec<_> = points.filter(|point| point.is_wrong).collect();
    let plain = wrong.iter().find(|point| spec.has_no_zero_factor(point.block, point.at));
    let non_zero = || wrong.iter().find(|point| spec.exact(point.block, point.at) != 0.0);
    plain.or_else(non_zero).or(wrong.first()).copied()
}

/// `where`, unless that is everywhere.
fn positions(spec: &Spec, wrong: &[usize]) -> Option<String> {
    let named = spec.name(wrong);
    let within = if named.contains(" of every ") { "" } else { " of a block" };
    (wrong.len() < spec.len())
        .then(|| format!("where: {named}{within}; the other {}s are right", spec.noun()))
}

/// One fault: what sets it off, and fresh trials with and without that.
struct Fault {
    trigger: Trigger,
    sample: Vec<Trial>,
}

impl Fault {
    fn around(bench: &mut Bench<'_>, witness: Point<'_>) -> Result<Self, Stop> {
        let trigger = Trigger::find(bench, witness.block, witness.at)?;
        let mut blocks = trigger.blocks(bench, SAMPLED);
        blocks.extend(bench.fresh(SAMPLED));
        let sample = bench.trials(blocks, &bench.everywhere())?;
        Ok(Self { trigger, sample })
    }

    fn trigger_words(&self, spec: &Spec) -> Option<String> {
        let words: Vec<_> =
            self.trigger.conditions.iter().map(|condition| condition.words(spec)).collect();
        (!words.is_empty()).then(|| words.join(" and "))
    }

    /// Adds the most specific explanation that predicts the whole sample.
    fn explain(&self, bench: &mut Bench<'_>, found: &mut Findings) -> Result<(), Stop> {
        let spec = bench.spec;
        let wrong = Vec::from_iter(BTreeSet::from_iter(self.sample.iter().flat_map(Trial::wrong)));
        let mut points = points(&self.sample, &wrong);
        points.retain(|point| self.trigger.holds(spec, point.block, point.at));
        if points.iter().filter(|point| point.is_wrong).count() < 4 {
            return Ok(());
        }
        found.are_lost = self.trigger.conditions.is_empty() && effect::are_zero(spec, &points);
        let (few, fair) = (thinned(&points), thinned(&bench::points(&self.sample, &wrong)));
        let lines = |family| Lines::of(spec, family, &few);
        let misread =
            |family| Lines::of(spec, family, &fair)?.rule().or_else(|| lines(family)?.fate());
        let of_trigger = || {
            self.trigger.conditions.iter().find_map(|&Condition { family, ref test }| {
                let listed = matches!(test, Test::OneOf(_)).then(|| lines(family)?.table());
                listed.flatten().or_else(|| misread(family))
            })
        };
        let of_entry = || {
            let [Condition { family, test: Test::OneOf(raws) }] = &self.trigger.conditions[..]
            else {
                return None;
            };
            let &[raw] = &raws[..] else { return None };
            let mut all = bench::points(&self.sample, &Vec::from_iter(0..spec.len()));
            all.retain(|point| self.trigger.holds(spec, point.block, point.at));
            meaning::wrong_entry(spec, family, raw, &thinned(&all))
        };
        let names = || spec.depends[points[0].at].iter().map(|&v| spec.values[v].family);
        let families = || names().filter_map(lines);
        let fitted = || families().find_map(|lines| lines.fitted());
        let numeric = (effect::imprecision(spec, &points))
            .or_else(of_entry)
            .or_else(of_trigger)
            .or_else(|| effect::transform(spec, &points))
            .or_else(|| names().find_map(misread))
            // Under a condition, a constant error is more likely a bit that is lost.
            .or_else(|| self.trigger.conditions.is_empty().then(fitted).flatten());
        if let Some(sentence) = numeric {
            found.causes.push(sentence);
            return Ok(());
        }

        let flips = Flips::of(bench, watched(spec, &wrong))?;
        if found.wires.is_empty() {
            found.wires = flips.wires(spec);
        }
        if let Some(sentence) = effect::permutation(spec, &self.sample, &wrong)
            .or_else(|| effect::entry_order(spec, &self.sample, &wrong))
        {
            found.causes.push(sentence);
        } else if let Some(rewiring) = rewiring::find(spec, &self.sample, &wrong, &flips) {
            found.causes.extend(misreading::sentences(spec, &rewiring, &flips));
        } else if let Some(sentence) = flips.missing_mask(bench, &wrong)? {
            found.causes.push(sentence);
        } else if let Some(sentence) = fitted()
            .or_else(|| families().find_map(|lines| lines.table()))
            .or_else(|| effect::nearness(spec, &points))
        {
            found.causes.push(sentence);
        } else {
            found.causes.extend(effect::mostly_zero(spec, &points));
            found.causes.extend(flips.sentences(bench)?);
        }
        Ok(())
    }
}

/// An odd step, so that the outputs do not all come from the same few positions.
fn thinned<'a>(points: &[Point<'a>]) -> Vec<Point<'a>> {
    points.iter().copied().step_by((points.len() / RULED) | 1).collect()
}

/// The outputs whose wiring is looked at: all, unless each takes a launch.
fn watched(spec: &Spec, wrong: &[usize]) -> Vec<usize> {
    if !matches!(spec.outputs, Outputs::Products) || spec.len() <= WATCHED {
        return (0..spec.len()).collect();
    }
    let count = (FLIP_BUDGET / (8 * spec.scheme.block_bytes)).clamp(1, wrong.len());
    (0..count).map(|n| wrong[n * wrong.len() / count]).collect()
}
