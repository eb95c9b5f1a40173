//! The one judge of what may be called a cause.
//!
//! A rule proposes a fault: words, and a model that predicts the subject's outputs. The verifier holds
//! the model against the run's own failing cases, and against fresh ones in other shapes that no rule has
//! seen. One output that a model gets wrong refutes it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use qconform_reports::terminal::grouped;

use super::experiments::Experiments;
use super::launch::Parameter;
use super::sample::Sample;
use super::text::counted;
use super::{Evidence, general_recipe};
use crate::case::{Case, Holds, Shape};
use crate::op::{Budget, Capacity, Recipe, Series};
use crate::stop::{Failure, Stop};
use crate::subject::BuiltSubject;

/// The most of the run's failing cases, of fresh cases in their shapes, and of those in any planned shape.
const DRAWS: [usize; 3] = [16, 6, 12];
/// The same where each launch starts a program.
const SLOW_DRAWS: [usize; 3] = [4, 1, 2];
/// Launches of more elements are made only if no smaller one has failed.
const MAX_ELEMENTS: usize = 1 << 21;
/// A model must tell at least this many wrong outputs from the right ones.
const LEAST_EXPLAINED: u64 = 8;
/// A model that has explained none of this many wrong outputs is tried no further.
const PATIENCE: u64 = 64;
/// How many faults that cannot be told apart are named.
const NAMED: usize = 3;

/// How a model fared on outputs of which none refutes it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Tally {
    /// Those that it predicted.
    pub tried: u64,
    /// The wrong ones that it was asked about.
    pub wrong: u64,
    /// Those of them that it predicted, and so closely that the right output would have refuted it.
    pub explained: u64,
}

/// Holds a fault against a launch. `None` if an output refutes it.
pub(super) type Model<'m> = Box<dyn Fn(&Sample) -> Option<Tally> + 'm>;

/// A fault that a rule thinks possible.
pub(super) struct Proposal<'m> {
    /// A clause that follows "behaves as if".
    pub claim: String,
    pub model: Model<'m>,
}

/// Faults that have predicted every output tried, and that nothing tried tells apart.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cause {
    claims: Vec<String>,
    /// Which outputs they concern, if not all.
    scope: String,
    /// Some launches are right in which the faults would have shown.
    is_on_some_paths: bool,
    tried: u64,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = if self.is_on_some_paths { "where a launch fails, it " } else { "" };
        let mut claims = self.claims[..self.claims.len().min(NAMED)].join(", or as if ");
        if self.claims.len() > NAMED {
            claims +=
                &format!(" (or as {})", counted(self.claims.len() - NAMED, "further such fault"));
        }
        write!(
            f,
            "{paths}behaves as if {claims}{}, on all {} outputs tried",
            self.scope,
            grouped(self.tried)
        )
    }
}

pub(super) struct Verifier<'a, 'e> {
    experiments: Experiments<'a>,
    evidence: &'e Evidence<'e>,
    /// The failing ones first, and among them the smallest, since those refute most models cheaply.
    samples: Vec<Sample>,
    /// The shapes that have had a fresh case.
    drawn: BTreeSet<Shape>,
    /// Fresh cases are numbered from here, and those of the rules from zero.
    turn: u64,
}

impl<'a, 'e> Verifier<'a, 'e> {
    /// Launches the run's failing cases again, and fresh ones.
    pub fn new(
        subject: &'a BuiltSubject<'a>,
        evidence: &'e Evidence<'e>,
        round: Round,
    ) -> Result<Self, Stop> {
        let experiments = Experiments::new(subject, evidence)?;
        let [own, alike, others] = if experiments.is_slow() { SLOW_DRAWS } else { DRAWS }
            .map(|count| count * round.times());
        let mut verifier = Self {
            experiments,
            evidence,
            samples: Vec::new(),
            drawn: BTreeSet::new(),
            turn: 1000 * round.times() as u64,
        };
        let (series, is_small) =
            (&evidence.plan.series, |shape: &Shape| subject.elements(shape) <= MAX_ELEMENTS);
        let failed = evidence.failed.iter().filter(|(_, failure)| !failure.blocks.is_empty());
        let mut failed = Vec::from_iter(failed.map(|(id, failure)| (*id, failure.shape)));
        let first = failed.first().copied();
        failed.retain(|&failure| is_small(&failure.1) || Some(failure) == first);
        for ((at, index), _) in spread(&failed, own) {
            verifier.add(series[at].case(subject, index)?)?;
        }
        for ((at, _), shape) in spread(&failed, alike) {
            verifier.draw(shape, &general_recipe(&series[at]))?;
        }
        let planned =
            series.iter().filter(|series| !series.purpose.is_huge() && is_small(&series.shape));
        // Faults that agree while some stride is tight differ where all have gaps.
        let (planned, mut loosest) = (Vec::from_iter(planned.clone()), Vec::from_iter(planned));
        let in_use = |series: &&Series| {
            series.shape.slack.iter().flat_map(|slack| slack.gaps).filter(|gap| *gap > 0).count()
        };
        loosest.sort_by_key(|series| Reverse(in_use(series)));
        for series in
            spread(&planned, others).into_iter().chain(loosest.into_iter().take(others / 4))
        {
            verifier.draw(series.shape, &general_recipe(series))?;
        }
        if let Some(((at, _), shape)) = first {
            verifier.draw_around(shape, &general_recipe(&series[at]))?;
        }
        Ok(verifier)
    }

    /// Adds a case to those that every model must predict.
    pub fn add(&mut self, case: Case) -> Result<(), Stop> {
        let subject = self.experiments.subject;
        self.samples.extend(unless_refused(Sample::of(&mut self.experiments, case))?.flatten());
        self.samples
            .sort_by_key(|sample| (sample.wrong.is_empty(), subject.elements(&sample.case.shape)));
        Ok(())
    }

    /// Adds a fresh case in a shape, unless it has had one.
    pub fn draw(&mut self, shape: Shape, recipe: &Recipe) -> Result<(), Stop> {
        if self.experiments.subject.admit(&shape, Budget::Modest).is_err()
            || !self.drawn.insert(shape)
        {
            return Ok(());
        }
        self.turn += 1;
        match unless_refused(self.experiments.varied_case(shape, recipe.clone(), self.turn))? {
            Some(case) => self.add(case),
            None => Ok(()),
        }
    }

    /// Adds fresh cases that are larger than a failing shape, in one way each. Faults that agree while there
    /// are few rows, or one workgroup, differ there.
    pub fn draw_around(&mut self, shape: Shape, recipe: &Recipe) -> Result<(), Stop> {
        let subject = self.experiments.subject;
        let grown = |shape, parameter: Parameter, by: usize| {
            parameter.set(subject, shape, parameter.get(shape) + by)
        };
        let in_use = Vec::from_iter(
            Parameter::all(subject).filter(|parameter| parameter.is_raised(subject, shape)),
        );
        let all_grown =
            |by| in_use.iter().fold(shape, |shape, &parameter| grown(shape, parameter, by));
        let steps = [(Parameter::Rows, 2), (Parameter::RowBlocks, 1), (Parameter::Own(0), 2)];
        let roomy =
            steps.into_iter().fold(shape, |shape, (parameter, by)| grown(shape, parameter, by));
        // A count whose low bits are all set leaves another remainder for each size of tile.
        let filled = |parameter: Parameter, bits: usize| {
            parameter.set(subject, roomy, parameter.get(roomy) | bits)
        };
        let mut shapes = vec![filled(Parameter::Rows, 255)];
        if !self.experiments.is_slow() {
            shapes.extend([
                all_grown(1),
                all_grown(2),
                filled(Parameter::Own(0), 127),
                grown(roomy, Parameter::Ne2, shape.ne2),
            ]);
            let whole = [
                (Parameter::Rows, 32),
                (Parameter::Own(0), 16),
                (Parameter::RowBlocks, usize::div_ceil(128, subject.scheme.block_len)),
            ];
            let tiled = |shape, (parameter, tile): (Parameter, usize)| {
                parameter.set(subject, shape, parameter.get(shape).next_multiple_of(tile))
            };
            shapes.push(whole.into_iter().fold(shape, tiled));
            // A row of keys is a head, and none is so long.
            let long = (2048 / subject.scheme.block_len).clamp(8, 64) - 1;
            shapes.extend(
                subject
                    .op
                    .holding(Holds::Mask)
                    .is_none()
                    .then(|| filled(Parameter::RowBlocks, long)),
            );
        }
        let most = MAX_ELEMENTS.max(subject.elements(&shape) / 8 * 9);
        shapes
            .into_iter()
            .filter(|shape| subject.elements(shape) <= most)
            .try_for_each(|shape| self.draw(shape, recipe))
    }

    /// The shapes of the launches that have failed.
    pub fn failing_shapes(&self) -> impl Iterator<Item = Shape> {
        self.failing().map(|sample| sample.case.shape)
    }

    /// The greatest of some count among the failing shapes that models are held against.
    pub fn longest(&self, count: impl Fn(&Shape) -> usize) -> usize {
        self.failing_shapes().map(|shape| count(&shape)).fold(0, usize::max)
    }

    pub fn failing(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().take_while(|sample| !sample.wrong.is_empty())
    }

    /// Whether no failing launch refutes a model. That tests a claim of where a fault cannot show.
    pub fn allows(&self, model: &Model<'_>) -> bool {
        self.failing().all(|sample| model(sample).is_some())
    }

    /// How a model fares on the failing launches, if it predicts them.
    pub fn test(&self, model: &Model<'_>) -> Option<Tally> {
        let mut all = Tally::default();
        for sample in self.failing() {
            let Tally { tried, wrong, explained } = model(sample)?;
            all = Tally {
                tried: all.tried + tried,
                wrong: all.wrong + wrong,
                explained: all.explained + explained,
            };
            if all.explained == 0 && all.wrong >= PATIENCE {
                return None;
            }
        }
        // A model that is vague or silent about most wrong outputs has not been put to the test.
        (all.explained >= LEAST_EXPLAINED && 2 * all.explained >= all.wrong).then_some(all)
    }

    /// The cause, if any of the proposals stand. `scope` says which outputs their models change.
    pub fn cause<'m>(
        &self,
        proposals: impl IntoIterator<Item = Proposal<'m>>,
        scope: &str,
    ) -> Result<Option<Cause>, Stop> {
        let mut standing = Vec::<(Proposal<'_>, bool, u64)>::new();
        for proposal in proposals {
            let is_new = standing.iter().all(|(other, ..)| other.claim != proposal.claim);
            if let Some(tally) = is_new.then(|| self.test(&proposal.model)).flatten() {
                let passing = self.samples.iter().filter(|sample| sample.wrong.is_empty());
                let more: Option<u64> =
                    passing.map(|sample| Some((proposal.model)(sample)?.tried)).sum();
                standing.push((proposal, more.is_none(), tally.tried + more.unwrap_or(0)));
            }
        }
        let is_on_some_paths = standing.iter().all(|(_, is_on_some_paths, _)| *is_on_some_paths);
        standing.retain(|(_, own, _)| *own == is_on_some_paths);
        let Some(tried) = standing.iter().map(|(.., tried)| *tried).min() else { return Ok(None) };
        if let Some(audit) = self.evidence.audit {
            let further = Self::new(self.experiments.subject, self.evidence, Round::Audit)?;
            for (proposal, ..) in &standing {
                let concerned = further
                    .samples
                    .iter()
                    .filter(|sample| !(is_on_some_paths && sample.wrong.is_empty()));
                audit(
                    &proposal.claim,
                    concerned.map(|sample| Some((proposal.model)(sample)?.tried)).sum(),
                );
            }
        }
        let claims = standing.into_iter().map(|(proposal, ..)| proposal.claim).collect();
        Ok(Some(Cause { claims, scope: scope.to_owned(), is_on_some_paths, tried }))
    }
}

/// What cases are drawn for.
#[derive(Clone, Copy)]
pub(super) enum Round {
    Verification,
    /// To measure the verifier: more cases, which it has not seen.
    Audit,
}

impl Round {
    fn times(self) -> usize {
        match self {
            Self::Verification => 1,
            Self::Audit => 3,
        }
    }
}

/// Up to `count` items, evenly from the first on.
fn spread<T: Copy>(items: &[T], count: usize) -> Vec<T> {
    let count = count.min(items.len());
    (0..count).map(|n| items[n * items.len() / count]).collect()
}

/// `None` for a shape that the device or the manifest rules out.
fn unless_refused<T>(result: Result<T, Stop>) -> Result<Option<T>, Stop> {
    match result {
        Err(Stop::Limit(_) | Stop::Unfit(_) | Stop::Failure(Failure::Answer(_))) => Ok(None),
        result => result.map(Some),
    }
}
