//! The result of one job: one kernel, on one scheme, on one device.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Outcome, Triage, Verdict};

/// The result of one job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobResult {
    /// Readable, unique on a device, and the same on every device.
    pub id: String,
    /// The kernel's file name, or the program or library.
    pub kernel: String,
    /// The entry point or symbol.
    pub entry: String,
    /// The operation: `dequant`, `get_rows`, `mat_vec`, ...
    pub op: String,
    /// The scheme, in lower case.
    pub scheme: String,
    /// The device's backend.
    pub backend: String,
    /// The device's name.
    pub device: String,
    /// What the harness found.
    pub verdict: Verdict,
    /// The verdict after known failures.
    pub outcome: Outcome,
    /// Elements compared.
    pub elements: u64,
    /// Elements that were wrong.
    pub mismatches: u64,
    /// Elements by the deviation that explains them, allowed or not.
    pub deviations: BTreeMap<String, u64>,
    /// Elements whose value the APIs leave undefined.
    pub unjudged: u64,
    /// How much of the scheme the inputs reached.
    pub coverage: Option<Coverage>,
    /// Sentences, each starting with a label: `where: `, `when: `, `how: `, `cause: `, `blame: `.
    pub diagnosis: Vec<String>,
    /// The kernel's file, relative to the working directory where it lies below it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// A digest of the kernel's text with its includes. Blame compares only equal sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The job's seed and profile, in a joined run where they are not the run's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<String>,
    /// The reason given by the `[[known]]` entry that covers the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known: Option<String>,
    /// The first few wrong elements.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first: Vec<Mismatch>,
    /// Writes outside the output, and changed inputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub violations: Vec<String>,
    /// Cases and checks that were left out, each with its reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_run: Vec<String>,
    /// Anything else that the reader should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The compiler's or driver's words. For an unsupported job, what the device lacks.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub log: String,
    /// Digests of the fixed blocks and of what the device made of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    /// A digest of the wrong output, which a `[[known]]` entry can pin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// On a model's tensors, the sum of squared errors over the sum of squared weights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub squared_error: Option<f64>,
    /// Time from the job's start to its end.
    #[serde(default)]
    pub seconds: f64,
    /// Where the time went.
    #[serde(default)]
    pub timings: Timings,
    /// The replay folder, relative to `results.json`, with `/` between its parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<String>,
    /// What the HTML report draws for a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub triage: Option<Triage>,
}

impl JobResult {
    pub(crate) fn device_key(&self) -> (&str, &str) {
        (&self.backend, &self.device)
    }
}

/// One wrong element.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mismatch {
    /// The case that it was found in.
    pub case: String,
    /// The block's index in the launch.
    pub block: u64,
    /// The element's position in the block.
    pub element: u64,
    /// The model's tensor that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor: Option<String>,
    /// Its row, where there are rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
    /// Its column, where there are rows. A row without a column is a sum over that row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u64>,
    /// The reference's bits.
    pub expected: u32,
    /// The kernel's bits.
    pub actual: u32,
    /// Whether those are the 16 bits of an f16 or bf16.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_half: bool,
    /// `expected` as a number.
    pub expected_value: String,
    /// `actual` as a number, or words such as `never written`.
    pub actual_value: String,
    /// How the reference came to its value: `d 1.0 * sub_scale[8] -3 * code 2`.
    pub formula: String,
}

/// How many of the values that a scheme can store reached a judged output.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// Values reached.
    pub seen: u64,
    /// Values there are.
    pub total: u64,
    /// The same for each family of stored values.
    pub families: Vec<FamilyCoverage>,
}

impl FromIterator<FamilyCoverage> for Coverage {
    fn from_iter<I: IntoIterator<Item = FamilyCoverage>>(families: I) -> Self {
        let families: Vec<_> = families.into_iter().collect();
        Self {
            seen: families.iter().map(|family| family.seen).sum(),
            total: families.iter().map(|family| family.total).sum(),
            families,
        }
    }
}

/// The coverage of one family of stored values, such as `sub_scale`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FamilyCoverage {
    /// The family's name.
    pub family: String,
    /// Values reached.
    pub seen: u64,
    /// Values there are.
    pub total: u64,
}

/// The digests in a job's snapshot line. Neither depends on the device, seed or profile.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Of the fixed blocks.
    pub input: String,
    /// Of the output, with permitted and unjudged elements replaced by the reference's.
    pub output: String,
}

/// Where a job's time went, in seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timings {
    /// Compiling the kernel.
    pub build: f64,
    /// Uploading, running and reading back.
    pub device: f64,
    /// Generating and comparing.
    pub host: f64,
}
