//! All that `results.json` holds, and whether the run passed.
//!
//! Programs build [`Run`] and [`JobResult`] with literals, so those can never gain a field. New keys
//! go here, and the public functions convert and call the methods of these types.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::extents::{OutputMap, ShapeCounts};
use crate::wording::Wording;
use crate::{Device, Exit, JobResult, Model, Outcome, Run, SchemeLayout, Shard};

/// A [`Run`] whose jobs have every key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "`Run` describes the same fields")]
pub struct RunRecord {
    pub format: u32,
    pub version: String,
    pub generator: u32,
    #[serde(with = "crate::seed")]
    pub seed: u64,
    pub profile: String,
    pub strict: bool,
    pub allow_unsupported: bool,
    pub complete: bool,
    pub planned: usize,
    #[serde(default)]
    pub unchanged: bool,
    #[serde(default)]
    pub shard: Option<Shard>,
    #[serde(default)]
    pub seconds: f64,
    #[serde(default)]
    pub notes: Vec<String>,
    #[serde(default)]
    pub errors: Vec<String>,
    pub devices: Vec<Device>,
    #[serde(default)]
    pub schemes: Vec<SchemeLayout>,
    #[serde(default)]
    pub model: Option<Model>,
    pub results: Vec<JobRecord>,
    /// The jobs that were chosen and have no result. A note or an error says the same in short.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    /// In a joined run, those that it was made of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
}

/// Jobs that were not run, all for one reason.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LeftOut {
    /// What stood in the way.
    pub reason: String,
    /// Their ids.
    pub jobs: Vec<String>,
}

/// One of the runs in a joined run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    /// Its devices, in short.
    pub devices: String,
    /// Its profile and seed, or its model.
    pub inputs: String,
    /// How many results it had.
    pub jobs: usize,
}

/// A [`JobResult`] and the keys that stand beside its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    /// The keys that every job has.
    #[serde(flatten)]
    pub result: JobResult,
    /// Those of `elements` that were held against a rounding bound, and not compared bit for bit.
    #[serde(default)]
    pub ordinary: u64,
    /// How far the job's inputs went.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reach: Option<Reach>,
    /// As `digest`, but over more inputs. A `[[known]]` entry can pin either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_digest: Option<String>,
    /// What the paths of an engine's product were found to narrow, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arithmetic: Option<String>,
    /// The same by the count of columns: each first count, rising, with the arithmetic from there on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arithmetic_by_columns: Vec<(u64, String)>,
    /// The positions in a block that `triage.heat` has no count for, since no output showed them alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unprobed: Option<Vec<u32>>,
    /// Where the wrong outputs of a product lie.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_map: Option<OutputMap>,
    /// Which shapes passed, in a job that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shapes: Vec<ShapeCounts>,
    /// How views speak of the job's operation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wording: Option<Wording>,
}

/// What a pass can and cannot be taken to show.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    /// The largest count that was launched of each thing, by its plural name: `rows`, `elements`.
    pub largest: BTreeMap<String, u64>,
    /// What the job's manifest or operation keeps from being tried, a phrase each.
    pub left_out: Vec<String>,
    /// The sentences of `not_run` that are about real sizes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub too_large: Vec<String>,
}

impl RunRecord {
    /// What the process exits with. A failure outranks an unsupported job, but no other problem.
    pub fn exit(&self) -> Exit {
        if !self.gaps().is_empty() {
            Exit::NotJudged
        } else if self.results.iter().any(|job| job.outcome.fails()) {
            Exit::Failed
        } else if self.refuses_unsupported() {
            Exit::NotJudged
        } else {
            Exit::Passed
        }
    }

    /// Why the run is not a whole answer, a sentence each: its errors, and what its counts show.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.gaps();
        if self.refuses_unsupported() {
            problems.push(format!(
                "{} of {} jobs could not run on their device; --allow-unsupported accepts that",
                self.count(Outcome::Unsupported),
                self.results.len()
            ));
        }
        problems
    }

    /// The number of jobs with that outcome.
    pub fn count(&self, outcome: Outcome) -> usize {
        self.results.iter().filter(|job| job.outcome == outcome).count()
    }

    fn refuses_unsupported(&self) -> bool {
        !self.allow_unsupported && self.count(Outcome::Unsupported) > 0
    }

    /// The problems that outrank a failure.
    pub(crate) fn gaps(&self) -> Vec<String> {
        let mut gaps = self.errors.clone();
        let finished = self.results.len();
        if !self.complete || finished < self.planned {
            gaps.push(format!("the run is incomplete: {finished} of {} jobs ended", self.planned));
        } else if self.shard.is_some() {
            // A shard may draw no job that it can judge. The join of all the parts decides.
        } else if finished == 0 {
            if !self.unchanged && gaps.is_empty() {
                gaps.push("no job was run".to_owned());
            }
        } else if self.count(Outcome::Unsupported) == finished {
            gaps.push("no job was judged: every one is unsupported on its device".to_owned());
        }
        gaps
    }
}

impl Default for RunRecord {
    fn default() -> Self {
        Run::default().into()
    }
}

/// Moves a run's fields into the other type of run.
macro_rules! converted {
    ($run:ident $(, $further:ident)*) => {
        Self {
            format: $run.format,
            version: $run.version,
            generator: $run.generator,
            seed: $run.seed,
            profile: $run.profile,
            strict: $run.strict,
            allow_unsupported: $run.allow_unsupported,
            complete: $run.complete,
            planned: $run.planned,
            unchanged: $run.unchanged,
            shard: $run.shard,
            seconds: $run.seconds,
            notes: $run.notes,
            errors: $run.errors,
            devices: $run.devices,
            schemes: $run.schemes,
            model: $run.model,
            results: $run.results.into_iter().map(Into::into).collect(),
            $($further: Vec::new(),)*
        }
    };
}

impl From<Run> for RunRecord {
    fn from(run: Run) -> Self {
        converted!(run, left_out, parts)
    }
}

impl From<RunRecord> for Run {
    fn from(record: RunRecord) -> Self {
        converted!(record)
    }
}

impl From<JobResult> for JobRecord {
    fn from(result: JobResult) -> Self {
        Self { result, ..Self::default() }
    }
}

impl From<JobRecord> for JobResult {
    fn from(record: JobRecord) -> Self {
        record.result
    }
}

impl Deref for JobRecord {
    type Target = JobResult;

    fn deref(&self) -> &JobResult {
        &self.result
    }
}

impl DerefMut for JobRecord {
    fn deref_mut(&mut self) -> &mut JobResult {
        &mut self.result
    }
}
