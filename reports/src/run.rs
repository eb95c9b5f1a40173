//! A run as the public API shows it, and the parts of its record.

use serde::{Deserialize, Serialize};

use crate::{Device, JobResult};

/// The version of `results.json` that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// What a run found: the keys that every `results.json` has.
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
