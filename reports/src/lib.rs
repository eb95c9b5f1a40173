//! The record of a qconform run, and its views.
//!
//! [`Run`] is what `results.json` holds. Every view is a pure function of it, so a report can be
//! made again, or joined with others, on a machine that has no driver.

mod annotations;
mod describe;
mod device;
mod disagreement;
mod file;
mod html;
mod job;
mod join;
mod junit;
mod markdown;
mod run;
mod seed;
mod snapshot;
pub mod terminal;
mod text;
mod triage;
mod verdict;

pub use annotations::annotations;
pub use device::{Device, DeviceKind, Probes};
pub use file::{FileError, write_atomic, write_atomic_with};
pub use html::html;
pub use job::{Coverage, FamilyCoverage, JobResult, Mismatch, Snapshot, Timings};
pub use join::JoinError;
pub use junit::junit;
pub use markdown::markdown;
pub use run::{FORMAT, FieldLayout, Model, Run, SchemeLayout, Shard, Tensor};
pub use snapshot::{snapshot, snapshot_of};
pub use triage::{BitRange, ShrunkBlock, ShrunkElement, StoredValue, Triage, Wire};
pub use verdict::{Exit, Expectation, Outcome, Verdict};
