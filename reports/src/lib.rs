//! The record of a qconform run, and its views.
//!
//! [`Run`] is what `results.json` holds. Every view is a pure function of it, so a report can be
//! made again, or joined with others, on a machine that has no driver.

mod annotations;
mod describe;
mod device;
mod disagreement;
mod extents;
mod file;
mod grid;
mod html;
mod job;
mod join;
mod junit;
mod lines;
mod markdown;
mod record;
mod released;
mod run;
mod seed;
mod snapshot;
mod text;
mod triage;
mod verdict;
mod warnings;
mod wording;

pub use device::{Device, DeviceKind, Probes};
pub use file::{FileError, write_atomic, write_atomic_with};
pub use job::{Coverage, FamilyCoverage, JobResult, Mismatch, Snapshot, Timings};
pub use join::JoinError;
pub use released::{annotations, html, junit, markdown, terminal};
pub use run::{FORMAT, FieldLayout, Model, Run, SchemeLayout, Shard, Tensor};
pub use snapshot::{snapshot, snapshot_of};
pub use triage::{BitRange, ShrunkBlock, ShrunkElement, StoredValue, Triage, Wire};
pub use verdict::{Exit, Expectation, Outcome, Verdict};

use record::{JobRecord, RunRecord};

/// What the `qconform` crate shares with this one. It can change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::annotations::annotations;
    pub use crate::extents::{OutputMap, ShapeCounts};
    pub use crate::html::html;
    pub use crate::junit::junit;
    pub use crate::markdown::markdown;
    pub use crate::record::{JobRecord, LeftOut, Part, Reach, RunRecord};
    pub use crate::warnings::WARNING;
    pub use crate::wording::Wording;

    pub mod terminal {
        pub use crate::lines::{
            failure, failure_of, known_entry, line, summary, summary_with_matrix,
        };
        pub use crate::text::{clean, counted, grouped, plural};
    }
}
