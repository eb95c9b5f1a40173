//! The record of a run, and whether it passed.

use serde::{Deserialize, Serialize};

use crate::{Device, Exit, JobResult, Outcome};

/// The version of `results.json` that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// Everything that a run found: the content of `results.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The version of this file's format.
    pub format: u32,
    /// The version of qconform that ran.
    pub version: String,
    /// The version of the block generator.
    pub generator: u32,
    /// The generator's seed.
    #[serde(with = "crate::seed")]
    pub seed: u64,
    /// `quick`, `default` or `exhaustive`.
    pub profile: String,
    /// Whether every deviation was refused.
    pub strict: bool,
    /// Whether unsupported jobs leave the run a pass.
    pub allow_unsupported: bool,
    /// False until the last job has ended.
    pub complete: bool,
    /// The number of jobs that this run, or this shard, set out to do.
    pub planned: usize,
    /// Whether `--changed` found no job affected: an empty run then passes.
    #[serde(default)]
    pub unchanged: bool,
    /// Which part of a split run this is.
    #[serde(default)]
    pub shard: Option<Shard>,
    /// Time from start to end.
    #[serde(default)]
    pub seconds: f64,
    /// What was left out, and the backends that were not found.
    #[serde(default)]
    pub notes: Vec<String>,
    /// What could not be judged. Anything here makes the run exit with 2.
    #[serde(default)]
    pub errors: Vec<String>,
    /// The devices used.
    pub devices: Vec<Device>,
    /// The layouts of the schemes used.
    #[serde(default)]
    pub schemes: Vec<SchemeLayout>,
    /// The model whose tensors were the input.
    #[serde(default)]
    pub model: Option<Model>,
    /// One result for each finished job.
    pub results: Vec<JobResult>,
}

impl Default for Run {
    fn default() -> Self {
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            generator: 0,
            seed: 0,
            profile: String::new(),
            strict: false,
            allow_unsupported: false,
            complete: false,
            planned: 0,
            unchanged: false,
            shard: None,
            seconds: 0.0,
            notes: Vec::new(),
            errors: Vec::new(),
            devices: Vec::new(),
            schemes: Vec::new(),
            model: None,
            results: Vec::new(),
        }
    }
}

impl Run {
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

/// One part of a run that `--shard` split.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// K of `--shard K/N`, from 1.
    pub index: usize,
    /// N of `--shard K/N`.
    pub count: usize,
    /// A digest of the ids of all the jobs before the split. Equal in all parts of one run.
    pub plan: String,
}

/// As much of a scheme as the views need.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SchemeLayout {
    /// In lower case.
    pub name: String,
    /// Elements in a block.
    pub block_len: usize,
    /// Bytes in a block.
    pub block_bytes: usize,
    /// The block's fields, in order.
    pub fields: Vec<FieldLayout>,
}

/// A run of bytes in a block.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FieldLayout {
    /// ggml's name for it.
    pub name: String,
    /// Its first byte.
    pub offset: usize,
    /// Its length in bytes.
    pub size: usize,
}

/// The GGUF file of a `--model` run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Model {
    /// As given on the command line.
    pub path: String,
    /// The selected tensors, in the file's order.
    pub tensors: Vec<Tensor>,
}

/// One tensor of a model.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tensor {
    /// Its name in the file.
    pub name: String,
    /// Its type, in lower case. It may be one that qconform does not know.
    pub scheme: String,
    /// Its dimensions, the row length first.
    pub dims: Vec<u64>,
    /// The floating-point scales that it stores.
    pub scales: u64,
    /// Those that are subnormal.
    pub subnormal: u64,
    /// Those that are NaN or infinite.
    pub non_finite: u64,
    /// Whether any selected kernel takes its scheme.
    pub covered: bool,
}
