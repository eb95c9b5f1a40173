//! What became of each mutant, saved after every batch so that a run can resume.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use qconform_reports::Verdict;
use serde::{Deserialize, Serialize};

/// The worst verdict of a mutant's jobs under each way of checking; `None` where none was run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Record {
    /// The digest of the kernels that were changed.
    pub kernels: String,
    pub quick: Option<Verdict>,
    pub default: Option<Verdict>,
    pub ggml: Option<Verdict>,
}

impl Record {
    pub fn built(&self) -> bool {
        ![self.quick, self.default].contains(&Some(Verdict::BuildFailed))
    }

    pub fn survived(&self) -> bool {
        self.default.is_some_and(Verdict::passes)
    }
}

/// Records by mutant key. There are none before the first run.
pub(super) fn read(path: &Path) -> Result<BTreeMap<String, Record>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
        bytes => bytes
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .with_context(|| format!("cannot read {}; --fresh starts anew", path.display())),
    }
}

pub(super) fn write(path: &Path, records: &BTreeMap<String, Record>) -> Result<()> {
    Ok(qconform_reports::write_atomic(path, &serde_json::to_vec_pretty(records)?)?)
}
