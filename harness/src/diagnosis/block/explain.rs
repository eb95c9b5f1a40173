//! Proposes faults for one way in which blocks fail, the plainest first, and else says what was seen.

use std::collections::BTreeSet;

use super::bench::{Bench, Point, Trial, points};
use super::condition::{Condition, Test};
use super::flips::Flips;
use super::guess::Guess;
use super::meaning::{self, Numbers};
use super::spec::{Outputs, Spec};
use super::when::Trigger;
use super::{Study, effect, errors, misreading, rewiring};
use crate::diagnosis::finding::Finding;
use crate::diagnosis::launch::other_schemes;
use crate::diagnosis::models::{self, Prediction};
use crate::diagnosis::verifier::{Cause, Model, Proposal, Verifier};
use crate::op::Contract;
use crate::stop::Stop;

/// Fresh blocks, with a failure's conditions and again without, that guesses are fitted to.
const SAMPLED: usize = 48;
/// A guess is first held against this many of their outputs.
const RULED: usize = 600;
/// Where each position takes a launch, flips are watched at this many.
const WATCHED: usize = 32;
/// Rows times positions, for flips that take a launch for each position.
const FLIP_BUDGET: usize = 6000;
/// A table of up to this many numbers is a plainer cause than bits that are misread.
const SHORT_TABLE: usize = 3;

/// One way to fail: what sets it off, and fresh trials with and without that.
pub(super) struct Failure {
    pub trigger: Trigger,
    pub sample: Vec<Trial>,
}

/// The model of a subject that gives this for an output of a block.
pub(super) fn model<'m>(
    contract: &'m Contract,
    read: impl Fn(&[u8], usize) -> Prediction + 'm,
) -> Model<'m> {
    let size = contract.scheme.block_bytes;
    models::weights(contract, move |sample, block, at| {
        read(&sample.case.blocks[block * size..][..size], at)
    })
}

impl Failure {
    pub fn around(bench: &mut Bench<'_, '_>, witness: Point<'_>) -> Result<Self, Stop> {
        let trigger = Trigger::find(bench, witness.block, witness.at)?;
        let mut blocks = trigger.blocks(bench, SAMPLED);
        blocks.extend(bench.fresh(SAMPLED));
        let sample = bench.trials(blocks, &bench.everywhere())?;
        Ok(Self { trigger, sample })
    }

    /// Gives the verifier blocks that no guess is fitted to: some that set the failure off, and some with scales of any size.
    pub fn add_cases(
        &self,
        bench: &mut Bench<'_, '_>,
        verifier: &mut Verifier<'_, '_>,
        at: usize,
    ) -> Result<(), Stop> {
        let (spec, count) = (bench.spec, bench.experiments.tile().max(64));
        let mut blocks = self.trigger.blocks(bench, count);
        blocks.extend(bench.wild(count));
        blocks.retain(|block| spec.takes(block));
        match blocks.is_empty() {
            true => Ok(()),
            false => verifier.add(bench.experiments.showing(&blocks.concat(), at)),
        }
    }

    /// Adds a cause, or else observations. `other` sets off a second failure. Returns whether a cause covers both.
    pub fn explain(
        &self,
        bench: &mut Bench<'_, '_>,
        verifier: &Verifier<'_, '_>,
        other: Option<&Trigger>,
        study: &mut Study,
    ) -> Result<bool, Stop> {
        let (spec, subject) = (bench.spec, bench.experiments.subject);
        let wrong = Vec::from_iter(BTreeSet::from_iter(self.sample.iter().flat_map(Trial::wrong)));
        let mut triggered = points(&self.sample, &wrong);
        triggered.retain(|point| self.trigger.holds(spec, point.block, point.at));
        if triggered.iter().filter(|point| point.is_wrong).count() < 4 {
            return Ok(false);
        }
        study.are_lost = self.trigger.conditions.is_empty() && errors::are_zero(spec, &triggered);
        let judge = Judge {
            spec,
            contract: subject,
            verifier,
            trigger: &self.trigger,
            other,
            wrong: &wrong,
            all: thinned(&points(&self.sample, &bench.everywhere())),
        };
        let few = thinned(&triggered);

        // The families that the failure depends on come first.
        let mut families =
            Vec::from_iter(self.trigger.conditions.iter().map(|condition| condition.family));
        let of_output = spec.depends[few[0].at].iter().map(|&v| spec.values[v].family);
        families.extend(Vec::from_iter(of_output.filter(|family| !families.contains(family))));
        let numbers =
            Vec::from_iter(families.into_iter().filter_map(|family| Numbers::of(spec, family)));
        let plain = numbers.iter().map(|numbers| {
            // Under a condition, a constant error is more likely a bit that is lost.
            let fitted =
                if self.trigger.conditions.is_empty() { numbers.fitted(&few) } else { Vec::new() };
            [numbers.rules(), fitted, Vec::from_iter(numbers.table(&few, SHORT_TABLE))].concat()
        });
        let entries =
            self.trigger.conditions.iter().flat_map(|Condition { family, test }| match test {
                Test::OneOf(raws) if raws.len() == 1 => {
                    Vec::from_iter(meaning::other_entries(spec, family, raws[0]))
                }
                _ => Vec::new(),
            });
        let mut cause = judge.cause(
            plain
                .chain([
                    entries.collect(),
                    effect::narrowings(spec),
                    effect::transforms(spec, &few),
                ])
                .collect(),
            &few,
        )?;
        if cause.is_none() {
            cause = verifier.cause(other_schemes(subject), "")?.map(|cause| (cause, true));
        }
        if cause.is_none() {
            let flips = Flips::of(bench, watched(spec, &wrong))?;
            if study.wires.is_empty() {
                study.wires = flips.wires(spec);
            }
            let moved = effect::permutation(spec, &self.sample, &wrong)
                .or_else(|| effect::entry_order(spec, &self.sample, &wrong));
            cause = judge.cause(vec![Vec::from_iter(moved)], &few)?;
            if cause.is_none()
                && let Some(rewiring) = rewiring::find(spec, &self.sample, &wrong, &flips)
            {
                let guesses = [misreading::widened(&rewiring), rewiring]
                    .map(|one| misreading::guess(spec, &one, &wrong));
                cause = judge.cause(vec![guesses.into()], &few)?;
            }
            if cause.is_none() {
                let fitted = numbers.iter().map(|numbers| {
                    [numbers.fitted(&few), Vec::from_iter(numbers.table(&few, usize::MAX))].concat()
                });
                cause = judge.cause(fitted.collect(), &few)?;
            }
            if cause.is_none() {
                let how =
                    flips.missing_mask(bench, &wrong)?.or_else(|| errors::small(spec, &triggered));
                let wiring = if how.is_none() { flips.sentences(bench)? } else { Vec::new() };
                study.explanations.extend(
                    how.or_else(|| errors::mostly_zero(spec, &triggered)).map(Finding::How),
                );
                study.explanations.extend(wiring.into_iter().map(Finding::Wiring));
            }
        }
        let covers_both = cause.as_ref().is_some_and(|(_, covers_both)| *covers_both);
        study.explanations.extend(cause.map(|(cause, _)| Finding::Cause(cause)));
        Ok(covers_both)
    }
}

/// Takes guesses to the verifier, each for as many outputs as it can hold for.
struct Judge<'a> {
    spec: &'a Spec,
    contract: &'a Contract,
    verifier: &'a Verifier<'a, 'a>,
    trigger: &'a Trigger,
    other: Option<&'a Trigger>,
    /// The positions that were wrong in the sample.
    wrong: &'a [usize],
    /// Outputs from all over the sample.
    all: Vec<Point<'a>>,
}

impl<'a> Judge<'a> {
    /// The guesses of one kind say the same in ever more general words, so the first that fits stands for all.
    /// Also returns whether the cause leaves nothing to the second failure.
    fn cause(
        &self,
        mut kinds: Vec<Vec<Guess<'a>>>,
        triggered: &[Point<'_>],
    ) -> Result<Option<(Cause, bool)>, Stop> {
        let spec = self.spec;
        kinds.iter_mut().for_each(|guesses| guesses.retain(|guess| guess.fits(spec, triggered)));
        let positions = (self.wrong.len() < spec.len())
            .then(|| format!(" in {}", spec.name_in_block(self.wrong)));
        let condition = self.trigger.words(spec).map(|words| format!(" where {words}"));
        for narrowing in 0..8 {
            let [by_condition, by_position, leaves_other] =
                [1, 2, 4].map(|bit| narrowing & bit != 0);
            let parts = [(by_position, &positions), (by_condition, &condition)]
                .into_iter()
                .filter(|(is_used, _)| *is_used);
            let Some(scope) = parts.map(|(_, words)| words.clone()).collect::<Option<String>>()
            else {
                continue;
            };
            if leaves_other && (self.other.is_none() || !by_condition) {
                continue;
            }
            let narrowed = |guess: &Guess<'a>| {
                let (read, (trigger, other, wrong)) =
                    (guess.read.clone(), (self.trigger, self.other, self.wrong));
                Guess::new(guess.claim.clone(), move |block, at| match () {
                    _ if leaves_other
                        && other.is_some_and(|other| other.holds(spec, block, at)) =>
                    {
                        Prediction::Elsewhere
                    }
                    _ if by_condition && !trigger.holds(spec, block, at) => Prediction::Right,
                    _ if by_position && wrong.binary_search(&at).is_err() => Prediction::Right,
                    _ => read(block, at),
                })
            };
            let fitting = kinds.iter().filter_map(|guesses| {
                guesses
                    .iter()
                    .filter(|guess| !(by_condition && guess.is_general))
                    .map(narrowed)
                    .find(|guess| guess.fits(spec, &self.all))
            });
            let proposals = fitting.map(|Guess { claim, read, .. }| Proposal {
                claim,
                model: model(self.contract, move |block, at| read(block, at)),
            });
            let scope = if scope.is_empty() { scope } else { format!(",{scope}") };
            if let Some(cause) = self.verifier.cause(proposals, &scope)? {
                return Ok(Some((cause, !leaves_other)));
            }
        }
        Ok(None)
    }
}

/// An odd step, so that the outputs do not all come from the same few positions. The first is wrong if any is.
fn thinned<'a>(points: &[Point<'a>]) -> Vec<Point<'a>> {
    let (wrong, right) = points.split_at(points.partition_point(|point| point.is_wrong));
    [wrong, right]
        .into_iter()
        .flat_map(|points| points.iter().copied().step_by((points.len() / RULED) | 1))
        .collect()
}

/// The outputs whose wiring is looked at: all, unless each takes a launch.
fn watched(spec: &Spec, wrong: &[usize]) -> Vec<usize> {
    if !matches!(spec.outputs, Outputs::Products) || spec.len() <= WATCHED {
        return (0..spec.len()).collect();
    }
    let count = (FLIP_BUDGET / (8 * spec.scheme.block_bytes)).clamp(1, wrong.len());
    (0..count).map(|n| wrong[n * wrong.len() / count]).collect()
}
