//! Says what is wrong with a kernel that failed, from the scheme's description and further launches.
//!
//! Every sentence rests on an experiment that could have refuted it. A fault either follows from a
//! block's own bytes ([`block`]) or from the launch around it ([`launch`]).

mod blame;
mod block;
mod experiments;
mod launch;
mod text;

use std::collections::BTreeMap;

use qconform_reports::internal::JobRecord;
use qconform_reports::{Probes, Triage};

use self::block::{Bench, Mark, Spec, Survey};
use self::experiments::Experiments;
use self::launch::memory::{self, Previous};
use self::launch::{Planned, Symptom, sums};
use crate::case::{Case, Holds};
use crate::op::{CaseId, Contract, Digest, FailedCase, Plan, Purpose, Recipe, Yields};
use crate::stop::Stop;
use crate::subject::{BuiltSubject, Poison};

/// Experiments have a seed of their own, so that a fault reads the same in every run.
const SEED: u64 = 4;
/// How many of the blocks that failed in the plan are looked at again.
const SUSPECTS: usize = 48;
/// The row length that is tried when rows of one block fail.
const LONG_ROW: usize = 8;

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
}

/// What is known about a failure.
pub(crate) struct Diagnosis {
    sentences: Vec<String>,
    triage: Triage,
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
        if subject.elements(&failed.shape) > max_elements(subject) {
            let when = format!(
                "when: in a launch too large to study further: {} ({})",
                failed.name,
                subject.constraints.words(&failed.shape)
            );
            let case = Case::empty(failed.shape);
            return Ok(Some(Self {
                sentences: vec![when],
                triage: Triage::default(),
                case,
                stop: None,
            }));
        }
        let mut found = Self {
            sentences: Vec::new(),
            triage: Triage { heat: evidence.heat.to_vec(), ..Triage::default() },
            case: failed.case(subject, index)?,
            stop: None,
        };
        found.stop = Experiments::new(subject)
            .and_then(|mut experiments| {
                if evidence.has_wrong_outputs
                    && !evidence.is_unsteady
                    && found.say(subject.op.other_arithmetic(subject, failed, index)?)
                {
                    return Ok(());
                }
                let step = subject.code.wrong_step(subject, &found.case)?;
                found.say(step);
                found.examine(&mut experiments, evidence, probes)
            })
            .err();
        let is_explained = |sentence: &String| {
            !(sentence.starts_with("where: ") || sentence.starts_with("when: "))
        };
        if found.sentences.is_empty() && failed.digest != Digest::First && failed.tensor().is_none()
        {
            let when =
                format!("when: first with {}; all that was sent before it is right", failed.name);
            found.sentences.push(when);
        }
        if found.stop.is_none() && !found.sentences.iter().any(is_explained) {
            found.sentences.push("how: no pattern found".to_owned());
        }
        Ok(Some(found))
    }

    /// Puts the findings into a job's result, and returns the smallest case that fails, if it is kept.
    pub fn record(self, result: &mut JobRecord) -> Option<Case> {
        result.diagnosis = self.sentences;
        result.triage = Some(self.triage);
        let why = self.stop.map(|stop| stop.words());
        result.notes.extend(why.map(|why| format!("the diagnosis was cut short: {why}")));
        Some(self.case).filter(|case| !case.blocks.is_empty())
    }

    /// Adds sentences, and returns whether there were any.
    fn say(&mut self, sentences: impl IntoIterator<Item = String>) -> bool {
        let before = self.sentences.len();
        self.sentences.extend(sentences);
        self.sentences.len() > before
    }

    fn examine(
        &mut self,
        experiments: &mut Experiments<'_>,
        evidence: &Evidence<'_>,
        probes: &Probes,
    ) -> Result<(), Stop> {
        experiments.may_round = evidence.needs_spare_bits;
        // A program starts afresh for every launch, so the plan's own repeats have said enough.
        if evidence.is_unsteady
            || !(experiments.is_slow() || memory::is_steady(experiments, &self.case)?)
        {
            self.say(["cause: the same launch gives different results from one run to the next: look for \
                 a missing barrier, a race, an uninitialised value or a read far outside an input"
                .to_owned()]);
            return Ok(());
        }
        if evidence.has_wrong_outputs {
            self.wrong_outputs(
                experiments,
                &planned(evidence, Symptom::WrongOutput),
                evidence,
                probes,
            )?;
        }
        let is_said = self.sentences.iter().any(|sentence| sentence.starts_with("cause: dst"));
        if evidence.has_strays && !is_said {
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
        planned: &[Planned],
        evidence: &Evidence<'_>,
        probes: &Probes,
    ) -> Result<(), Stop> {
        if experiments.activations().is_some() && self.wrong_sums(experiments, planned)? {
            return Ok(());
        }
        let spec = experiments.spec();
        if let Some(survey) = survey(experiments, &spec, evidence)? {
            // A NaN from behind an input can spoil every block alike.
            let is_nan = |trial: &block::Trial| {
                trial.wrong().all(|at| spec.number(trial.actual[at]).is_nan())
            };
            if !(survey.trials.iter().all(is_nan)
                && memory::overread(experiments, &self.case)?.is_some())
            {
                return self.wrong_blocks(experiments, &spec, &survey, probes);
            }
        }
        launch::wrong_outputs(experiments, &spec, planned, self)
    }

    /// Returns whether `x` or the running sum is at fault.
    fn wrong_sums(
        &mut self,
        experiments: &mut Experiments<'_>,
        planned: &[Planned],
    ) -> Result<bool, Stop> {
        if let Some((sentence, case)) = sums::changed_x(experiments)? {
            self.case = case;
            return Ok(self.say([sentence]));
        }
        let is_narrow = self.say(sums::narrow_sum(experiments)?);
        if is_narrow
            && let Some((shapes, smallest)) =
                launch::smallest(experiments, Symptom::WrongOutput, planned)?
        {
            self.case = shapes.case(smallest)?;
        }
        Ok(is_narrow)
    }

    fn wrong_blocks(
        &mut self,
        experiments: &mut Experiments<'_>,
        spec: &Spec,
        survey: &Survey,
        probes: &Probes,
    ) -> Result<(), Stop> {
        let subject = experiments.subject;
        let heat = self
            .triage
            .heat
            .iter()
            .enumerate()
            .filter(|(_, count)| **count > 0 && subject.yields() != Yields::Groups);
        let seen: Vec<_> = heat.map(|(at, _)| at).collect();
        let Some(findings) =
            block::examine(&mut Bench::new(spec, experiments), &survey.trials, &seen)?
        else {
            return Ok(());
        };

        for count in [1, experiments.tile()] {
            let case = experiments.showing(&findings.shrunk.block.repeat(count), findings.at);
            if !experiments.run(&case, Poison::Nan)?.wrong.is_empty() {
                self.case = case;
                break;
            }
        }
        let previous = Previous::of(experiments, &self.case)?;
        self.triage.block =
            block::picture(spec, &findings.shrunk, previous == Some(Previous::Kept));
        if previous.is_some() {
            self.say(findings.scope);
            self.say(previous.map(Previous::sentence));
            return Ok(());
        }
        if experiments.activations().is_some() && findings.are_lost {
            let row_blocks = usize::div_ceil(
                4 * subject.characteristics.workgroup.clamp(64, 256),
                subject.scheme.block_len,
            );
            let case =
                experiments.case(subject.constraints.matrix(row_blocks, 8), Recipe::usual(), 0)?;
            if self.say(sums::columns(experiments, &case)?) {
                return Ok(());
            }
        }
        self.triage.wiring = findings.wires;
        self.say(findings.scope);
        if !self.say(findings.causes) {
            self.say(findings.deviations.map(blame::named));
        }
        self.say(
            findings
                .deviations
                .into_iter()
                .flat_map(|deviations| blame::sentences(deviations, probes)),
        );
        Ok(())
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
        Symptom::WrongOutput => !failure.blocks.is_empty(),
        Symptom::StrayWrite => failure.strayed,
    });
    let mut planned: Vec<_> = failed
        .map(|((series, _), failure)| {
            let series = &evidence.plan.series[*series];
            let recipe = match series.recipe.general_name {
                Some(_) => series.recipe.clone(),
                None if series.purpose.is_optional() => Recipe::spare(),
                None => Recipe::usual(),
            };
            (series.purpose != Purpose::Shape, (failure.shape, recipe))
        })
        .collect();
    planned.sort_by_key(|(is_bulk, (shape, _))| is_bulk.then_some(shape.blocks()));
    planned.dedup_by_key(|(is_bulk, (shape, recipe))| (*is_bulk, *shape, recipe.general_name));
    planned.into_iter().map(|(_, planned)| planned).collect()
}

/// Trials of single blocks, if they fail, and in the same way wherever they stand.
fn survey(
    experiments: &mut Experiments<'_>,
    spec: &Spec,
    evidence: &Evidence<'_>,
) -> Result<Option<Survey>, Stop> {
    // A sum shows single weights only through one-hot activations.
    let subject = experiments.subject;
    if !subject.op.decodes()
        || (subject.yields() == Yields::Sums && experiments.activations().is_none())
    {
        return Ok(None);
    }
    let suspects: Vec<_> =
        evidence.failed.values().flat_map(|failure| &failure.blocks).cloned().collect();
    let step = suspects.len().div_ceil(SUSPECTS).max(1);
    // A row's blocks stay together, since only one of them need be at fault.
    let suspects: Vec<_> = suspects.into_iter().step_by(step).collect();
    let suspects = suspects
        .iter()
        .flat_map(|blocks| blocks.chunks(spec.scheme.block_bytes).map(<[u8]>::to_vec));
    let suspects: Vec<_> = suspects.take(2 * SUSPECTS).collect();

    let mut survey = Survey::of(&mut Bench::new(spec, experiments), &suspects)?;
    if survey.wrong == 0 {
        return Ok(None);
    }
    if !experiments.subject.constraints.is_flat() {
        // If the same blocks are right in longer rows, the fault is in the row's tail.
        let mut failing = survey
            .trials
            .iter()
            .filter_map(|trial| Some((trial.block.clone(), trial.wrong().next()?)));
        let (block, at) = failing.next().unwrap_or_default();
        experiments.row_blocks = LONG_ROW;
        let is_right = |trial: &block::Trial| trial.marks[at] != Mark::Wrong;
        let is_tail = block.is_empty()
            || Bench::new(spec, experiments)
                .trials(vec![block; LONG_ROW], &[at])?
                .iter()
                .any(is_right);
        experiments.row_blocks = 1;
        if is_tail {
            return Ok(None);
        }
    }
    // A few outputs that reach into the next block do not make it a fault of addressing.
    if survey.unsteady > 0 && 4 * survey.unsteady < survey.wrong {
        experiments.spaced = true;
        survey = Survey::of(&mut Bench::new(spec, experiments), &suspects)?;
    }
    Ok((survey.wrong > 0 && survey.unsteady == 0).then_some(survey))
}
