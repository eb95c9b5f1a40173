//! The messages of the protocol. Later releases may add keys to requests, and keep the version.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) const VERSION: u64 = 1;

/// The first request, which describes the job.
#[derive(Serialize)]
pub(super) struct Start {
    pub protocol: u64,
    pub op: &'static str,
    pub scheme: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub v_scheme: Option<&'static str>,
    pub block_len: usize,
    pub block_bytes: usize,
    /// The names of every launch's arrays, but for the output.
    pub inputs: Vec<&'static str>,
    /// The names of every launch's numbers.
    pub numbers: Vec<String>,
}

/// Every further request.
#[derive(Serialize)]
pub(super) struct Launch<'a> {
    /// It counts from 1.
    pub launch: u64,
    /// The file that holds the arrays, and its length.
    pub file: &'a str,
    pub bytes: usize,
    pub arrays: BTreeMap<&'static str, Array>,
    pub numbers: BTreeMap<String, f64>,
}

/// An array without gaps, whose last axis is the innermost.
#[derive(Serialize)]
pub(super) struct Array {
    #[serde(rename = "type")]
    pub item: &'static str,
    pub shape: Vec<usize>,
    pub offset: usize,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reply {
    /// To [`Start`], with the version that the program speaks.
    Ready(u64),
    /// To [`Launch`], with its number.
    Done(u64),
    /// The code under test does not have this operation or scheme.
    Unsupported(String),
    /// It could not be loaded, or it failed in a launch.
    Error(String),
    /// It gave a result that cannot be the output, such as one of another shape.
    Invalid(String),
    /// The machine or its device had no memory for this launch.
    NoMemory(String),
    /// The machine lacks something else, such as a device or a package.
    Unavailable(String),
}
