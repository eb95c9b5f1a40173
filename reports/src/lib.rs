//! The record of a qconform run, and its views.
//!
//! [`Run`] is what `results.json` holds. Every view is a pure function of it, so a report can be
//! made again, or joined with others, on a machine that has no driver.

mod device;
mod file;
mod job;
mod run;
mod seed;
mod triage;
mod verdict;

pub use device::{Device, DeviceKind, Probes};
pub use file::{FileError, write_atomic};
pub use job::{Coverage, FamilyCoverage, JobResult, Mismatch, Snapshot, Timings};
pub use run::{FORMAT, FieldLayout, Model, Run, SchemeLayout, Shard, Tensor};
pub use triage::{BitRange, ShrunkBlock, ShrunkElement, StoredValue, Triage, Wire};
pub use verdict::{Exit, Expectation, Outcome, Verdict};
