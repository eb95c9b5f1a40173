//! A user's own built ggml, loaded at run time and driven through its C API.
//!
//! Only `ggml_init_params` has a known layout. Everything else is an opaque pointer, so one binary
//! serves every version. No scheduler is used, since it would fall back to the CPU in silence.

mod api;
mod devices;
mod graph;
mod program;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(crate) use self::devices::{Device, Listing, list, open};
pub(crate) use self::graph::{Graph, Kind, Placed};
pub(crate) use self::program::{Expected, Input};

/// Variables that a worker should start with, unless the user has set them.
///
/// ggml starts a debugger for a backtrace when it aborts. OpenMP's threads spin between launches,
/// on cores that other workers need.
pub(crate) const ENVIRONMENT: [(&str, &str); 2] =
    [("GGML_NO_BACKTRACE", "1"), ("OMP_WAIT_POLICY", "PASSIVE")];

/// Why a job or a shape is left out, if ggml says no to it.
pub(crate) const NOT_OFFERED: &str = "the engine does not offer it";

/// A built ggml, and how it is started.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Engine {
    /// A build or install folder, or the one in it that has the libraries.
    pub folder: PathBuf,
    /// ggml reads its variables once, so jobs that differ in these do not share a worker.
    pub env: BTreeMap<String, String>,
}

impl Engine {
    /// One that is started with no variables of its own.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), env: BTreeMap::new() }
    }

    /// Its libraries.
    pub fn files(&self) -> Vec<PathBuf> {
        api::libraries(&self.folder).into_iter().map(|(_, path)| path).collect()
    }
}
