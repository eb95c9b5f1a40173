//! How views speak of a job's operation. The record says so, and views know no operation by name.

use serde::{Deserialize, Serialize};

use crate::JobRecord;

/// What the words for a job depend on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wording {
    /// Counts and positions are of bytes, and not of elements.
    pub counts_bytes: bool,
    /// The output's rows are not the source's, so a position must say which it means.
    pub reorders_rows: bool,
    /// The operation is the usual one, which a title does not name.
    pub is_implied: bool,
}

impl JobRecord {
    /// A file of an earlier release and a [`JobResult`](crate::JobResult) have no such key. For
    /// those it follows from the operations of that release, so this list never grows.
    pub(crate) fn wording(&self) -> Wording {
        self.wording.unwrap_or(Wording {
            counts_bytes: self.op == "repack",
            reorders_rows: self.op == "get_rows",
            is_implied: self.op == "dequant",
        })
    }
}
