//! Says what is wrong with a subject that failed, from the scheme's description and further launches.
//!
//! Rules observe, and propose faults. A fault either follows from a block's own bytes ([`block`]) or from
//! the launch around it ([`launch`]). Only the [`verifier`] can turn a proposal into a cause.

mod blame;
mod block;
mod encoding;
mod experiments;
mod finding;
mod launch;
mod models;
mod sample;
mod survey;
#[cfg(test)]
mod tests;
mod text;
mod verifier;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use qconform_reference::Field;
use qconform_reports::internal::{JobRecord, OutputMap};
use qconform_reports::{Probes, Triage};

use self::block::{Bench, Spec, Survey};
use self::experiments::Experiments;
use self::finding::Finding;
use self::launch::memory::{self, Previous};
pub(crate) use self::launch::smaller_shapes;
use self::launch::{Planned, Symptom, sums};
use self::sample::Sample;
use self::verifier::{Round, Verifier};
use crate::case::{Case, DST, Holds};
use crate::op::{CaseId, Contract, Digest, FailedCase, Plan, Purpose, Recipe, Series, Yields};
use crate::stop::Stop;
use crate::subject::{BuiltSubject, Poison};

/// Experiments have a seed of their own, so that a fault reads the same in every run.
const SEED: u64 = 4;

/// What the planned cases showed.
pub(crate) struct Evidence<'a> {
    pub plan: &'a Plan,
    /// The first cases of each series that had a wrong output or a stray write.
    pub failed: &'a BTreeMap<CaseId, FailedCase>,
    /// A case in which an output was right in one run and wrong in another.
    pub flaky: Option<CaseId>,
    /// How many outputs were wrong at each position in the block.
    pub heat: &'a [u64],
    pub has_wrong_outputs: bool,
    pub has_strays: bool,
    /// Two runs of some case gave different wrong values.
    pub is_unsteady: bool,
    /// The subject rounds sums that leave no spare bit, as a right one may.
    pub needs_spare_bits: bool,
    pub audit: Option<Audit<'a>>,
}

/// Is told of each claim of a cause, and of how many further outputs it predicts; `None` if one refutes it.
pub(crate) type Audit<'a> = &'a dyn Fn(&str, Option<u64>);

/// What is known about a failure.
pub(crate) struct Diagnosis {
    findings: Vec<Finding>,
    triage: Triage,
    output_map: Option<OutputMap>,
    /// The smallest case found that still fails. It is empty if the launch is too large to study.
    case: Case,
    /// Why the experiments ended early, if they did.
    stop: Option<Stop>,
}

impl Diagnosis {
    /// Diagnoses the failures of a sweep; `None` if it had none.
    pub fn of(
        subject: &BuiltSubject<'_>,
        evidence: &Evidence<'_>,
        probes: &Probes,
    ) -> Result<Option<Self>, Stop> {
        let Some(&(series, index)) = evidence.flaky.as_ref().or(evidence.failed.keys().next())
        else {
            return Ok(None);
        };
        let failed = &evidence.plan.series[series];
        let mut found = Self {
            findings: Vec::new(),
            triage: Triage::default(),
            output_map: None,
            case: Case::empty(failed.shape),
            stop: None,
        };
        if subject.elements(&failed.shape) > max_elements(subject) {
            let shape = subject.constraints.words(&failed.shape);
            found.say([Finding::When(format!(
                "in a launch too large to study further: {} ({shape})",
                failed.name
            ))]);
            return Ok(Some(found));
        }
        (found.triage.heat, found.case) = (evidence.heat.to_vec(), failed.case(subject, index)?);
        let mut examine = || {
            let may_narrow = evidence.has_wrong_outputs && !evidence.is_unsteady;
            if may_narrow
                && found.say(subject.op.other_arithmetic(subject, failed, index)?.map(Finding::How))
            {
                return Ok(());
            }
            let step = subject.code.wrong_step(subject, &found.case)?;
            found.say(step.map(Finding::Where));
            found.examine(&mut Experiments::new(subject, evidence)?, evidence, probes)
        };
        found.stop = examine().err();
        if found.findings.is_empty() && failed.digest != Digest::First && failed.tensor().is_none()
        {
            found.say([Finding::When(format!(
                "first with {}; all that was sent before it is right",
                failed.name
            ))]);
        }
        if found.stop.is_none() && !found.findings.iter().any(Finding::explains) {
            found.say([Finding::How("no pattern found".to_owned())]);
        }
        Ok(Some(found))
    }

    /// Puts the findings into a job's result, and returns the smallest case that fails, if it is kept.
    pub fn record(self, result: &mut JobRecord) -> Option<Case> {
        result.diagnosis = self.findings.iter().map(Finding::to_string).collect();
        (result.triage, result.output_map) = (Some(self.triage), self.output_map);
        let why = self.stop.map(|stop| stop.words());
        result.notes.extend(why.map(|why| format!("the diagnosis was cut short: {why}")));
        Some(self.case).filter(|case| !case.blocks.is_empty())
    }

    /// Adds findings, and returns whether there were any.
    fn say(&mut self, findings: impl IntoIterator<Item = Finding>) -> bool {
        let before = self.findings.len();
        self.findings.extend(findings);
        self.findings.len() > before
    }

    fn has_cause(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding, Finding::Cause(_)))
    }

    fn examine(
        &mut self,
        experiments: &mut Experiments<'_>,
        evidence: &Evidence<'_>,
        probes: &Probes,
    ) -> Result<(), Stop> {
        // A program starts afresh for every launch, so the plan's own repeats have said enough.
        if evidence.is_unsteady
            || !(experiments.is_slow() || memory::is_steady(experiments, &self.case)?)
        {
            let is_misplaced = self
                .say(launch::despite_races(experiments, &planned(evidence, Symptom::WrongOutput))?);
            let hint = match is_misplaced {
                true => {
                    ", as when a wrong index leads two stores to one place, or a load to memory that was never filled"
                }
                false => {
                    ": look for a missing barrier, two stores to one place, an uninitialised value or a read far outside an input"
                }
            };
            self.say([Finding::How(format!(
                "the same launch gives different results from one run to the next{hint}"
            ))]);
            if experiments.subject.op.is_product() && evidence.has_wrong_outputs {
                let verifier = Verifier::new(experiments.subject, evidence, Round::Verification)?;
                self.output_map = output_map(experiments.subject, &verifier);
            }
            return Ok(());
        }
        if evidence.has_wrong_outputs {
            let verifier = &mut Verifier::new(experiments.subject, evidence, Round::Verification)?;
            self.wrong_outputs(experiments, verifier, evidence, probes)?;
            self.output_map = output_map(experiments.subject, verifier);
        }
        if evidence.has_strays && !self.has_cause() {
            launch::stray_writes(
                experiments,
                &planned(evidence, Symptom::StrayWrite),
                !evidence.has_wrong_outputs,
                self,
            )?;
        }
        Ok(())
    }

    fn wrong_outputs(
        &mut self,
        experiments: &mut Experiments<'_>,
        verifier: &mut Verifier<'_, '_>,
        evidence: &Evidence<'_>,
        probes: &Probes,
    ) -> Result<(), Stop> {
        let (subject, planned) = (experiments.subject, planned(evidence, Symptom::WrongOutput));
        if subject.op.is_product() && self.say(sums::arithmetic(experiments, verifier)?) {
            if let Some((shapes, smallest)) =
                launch::smallest(experiments, Symptom::WrongOutput, &planned)?
            {
                self.case = shapes.case(smallest)?;
            }
            return Ok(());
        }
        let spec = experiments.spec();
        // A quantiser's blocks cannot be studied one by one, but the run has shown which of their fields fail.
        if subject.encodes() {
            let is_hit = |field: &&Field| {
                field.bytes().any(|at| evidence.heat.get(at).is_some_and(|count| *count > 0))
            };
            let fields =
                Vec::from_iter(subject.scheme.fields.iter().filter(is_hit).map(|field| field.name));
            let words = format!("in {} of a block; its other fields are right", fields.join(", "));
            self.say((fields.len() < subject.scheme.fields.len()).then_some(Finding::Where(words)));
        }
        if let Some(survey) = survey::of_blocks(experiments, &spec, evidence)? {
            // A NaN from behind an input can spoil every block alike.
            let is_nan = |trial: &block::Trial| {
                trial.wrong().all(|at| spec.number(trial.actual[at]).is_nan())
            };
            let overreads = survey.trials.iter().all(is_nan)
                && memory::overread(experiments, &self.case)?.is_some();
            if !overreads && self.wrong_blocks(experiments, verifier, &spec, &survey, probes)? {
                return Ok(());
            }
        }
        launch::wrong_outputs(experiments, verifier, &spec, &planned, self)
    }

    /// Returns whether the fault lies in single blocks.
    fn wrong_blocks(
        &mut self,
        experiments: &mut Experiments<'_>,
        verifier: &mut Verifier<'_, '_>,
        spec: &Spec,
        survey: &Survey,
        probes: &Probes,
    ) -> Result<bool, Stop> {
        let subject = experiments.subject;
        let heat = self.triage.heat.iter().enumerate().filter(|(_, count)| **count > 0);
        let has_heat = subject.yields() != Yields::Groups && subject.paths.is_none();
        let seen = Vec::from_iter(heat.map(|(at, _)| at).filter(|_| has_heat));
        let Some(study) =
            block::examine(&mut Bench::new(spec, experiments), verifier, &survey.trials, &seen)?
        else {
            return Ok(false);
        };
        let has_cause =
            study.explanations.iter().any(|finding| matches!(finding, Finding::Cause(_)));
        // What a product seems to make of single blocks can be the rounding of another of its paths.
        let is_of_x = !has_cause
            && (subject.paths.is_some() || launch::has_wrong_pairs(experiments, verifier)?);
        if subject.op.is_product() && (study.are_lost || is_of_x) {
            return Ok(false);
        }
        for count in [1, experiments.tile()] {
            let case = experiments.showing(&study.shrunk.block.repeat(count), study.at);
            if !experiments.run(&case, Poison::Nan)?.wrong.is_empty() {
                self.case = case;
                break;
            }
        }
        let previous = Previous::of(experiments, &self.case)?;
        self.triage.block = block::picture(spec, &study.shrunk, previous == Some(Previous::Kept));
        self.say(study.scope);
        if self.say(previous.map(Previous::finding)) {
            return Ok(true);
        }
        self.triage.wiring = study.wires;
        if !self.say(study.explanations) {
            self.say(study.deviations.map(blame::named));
        }
        self.say(
            study.deviations.into_iter().flat_map(|deviations| blame::findings(deviations, probes)),
        );
        Ok(true)
    }
}

/// For a product, that of the failing launch in which tiles have the most room to show.
fn output_map(contract: &Contract, verifier: &Verifier<'_, '_>) -> Option<OutputMap> {
    const ENOUGH: usize = 72;
    // Tokens are what such a kernel makes tiles of, and each has only a few columns.
    let has_tokens = contract.op.holding(Holds::Experts).is_some();
    let extents = |sample: &Sample| {
        let [rows, columns, batches, _] = contract.extents(DST, &sample.case.shape);
        [rows, if has_tokens { columns * batches } else { columns }]
    };
    let room = |sample: &&Sample| {
        (
            extents(sample).map(|extent| extent.min(ENOUGH)).iter().product::<usize>(),
            Reverse(sample.count),
        )
    };
    let sample = verifier.failing().max_by_key(room).filter(|_| contract.op.is_product())?;
    Some(OutputMap::new(
        contract.constraints.words(&sample.case.shape)
            + if has_tokens { ", with a column for each expert of each token" } else { "" },
        extents(sample),
        sample.count,
        &sample.wrong,
    ))
}

/// How a series' inputs are made, or the nearest way that suits any blocks in any shape.
fn general_recipe(series: &Series) -> Recipe {
    match series.recipe.general_name {
        Some(_) => series.recipe.clone(),
        None if series.purpose.is_optional() => Recipe::spare(),
        None => Recipe::usual(),
    }
}

/// The most elements in a launch that is studied. Experiments repeat it dozens of times, and keep
/// every wrong output.
fn max_elements(contract: &Contract) -> usize {
    let has_small_output = matches!(contract.yields(), Yields::Sums | Yields::Means)
        || contract.op.holding(Holds::Indices).is_some();
    if has_small_output { 1 << 27 } else { 1 << 25 }
}

/// The planned shapes with a symptom. Small ones come first, as they do in the plan.
fn planned(evidence: &Evidence<'_>, symptom: Symptom) -> Vec<Planned> {
    let failed = evidence.failed.iter().filter(|(_, failure)| match symptom {
        Symptom::WrongOutput | Symptom::Unwritten => !failure.blocks.is_empty(),
        Symptom::StrayWrite => failure.strayed,
    });
    let mut planned: Vec<_> = failed
        .map(|((series, _), failure)| {
            let series = &evidence.plan.series[*series];
            (series.purpose != Purpose::Shape, (failure.shape, general_recipe(series)))
        })
        .collect();
    planned.sort_by_key(|(is_bulk, (shape, _))| is_bulk.then_some(shape.blocks()));
    planned.dedup_by_key(|(is_bulk, (shape, recipe))| (*is_bulk, *shape, recipe.general_name));
    planned.into_iter().map(|(_, planned)| planned).collect()
}
