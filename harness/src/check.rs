//! Runs a plan on a subject, adds up what its cases come to, and gives the verdict.

mod omissions;
pub(crate) mod record;
pub(crate) mod sweep;
mod totals;

use std::path::PathBuf;
use std::time::Duration;

use qconform_vectors::Profile;
use serde::{Deserialize, Serialize};

pub(crate) use self::totals::Totals;
use crate::op::ModelInput;

/// What is the same for all the jobs of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub profile: Profile,
    pub seed: u64,
    pub strict: bool,
    /// A job stops at its first failing case.
    pub fail_fast: bool,
    /// Failures are diagnosed, shrunk and saved for replay.
    pub diagnose: bool,
    /// Blocks come from this model instead of the generator.
    pub model: Option<ModelInput>,
    /// The only case comes from this replay folder.
    pub replay: Option<PathBuf>,
    /// The output folder.
    pub out: PathBuf,
    /// The most lanes that a job may use.
    pub threads: usize,
    /// The time limit of one launch.
    pub timeout: Duration,
}

#[cfg(test)]
impl Settings {
    /// The quick profile on one lane, with no time limit.
    pub fn quick() -> Self {
        Self {
            profile: Profile::Quick,
            seed: 1,
            strict: false,
            fail_fast: false,
            diagnose: true,
            model: None,
            replay: None,
            out: PathBuf::new(),
            threads: 1,
            timeout: Duration::MAX,
        }
    }
}
