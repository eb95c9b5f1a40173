//! Warnings: what a run lets pass, but its user should know of.
//!
//! A warning is a note of the run or of a job that starts with [`WARNING`], so `results.json` needs no
//! key for it. The views put warnings beside the verdict.

use std::collections::BTreeMap;

use crate::RunRecord;
use crate::text::counted;

/// The start of a note that is a warning.
pub const WARNING: &str = "warning: ";

impl RunRecord {
    /// The run's own warnings, then one for each that the jobs of a kernel share.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut of_kernels = BTreeMap::<_, usize>::new();
        for job in &self.results {
            for warning in job.notes.iter().filter_map(|note| note.strip_prefix(WARNING)) {
                *of_kernels
                    .entry((job.path.as_ref().unwrap_or(&job.kernel), warning))
                    .or_default() += 1;
            }
        }
        let of_kernels = of_kernels.into_iter().map(|((kernel, warning), jobs)| {
            format!("{kernel} ({}) {warning}", counted(jobs, "job"))
        });
        let own = self.notes.iter().filter_map(|note| note.strip_prefix(WARNING));
        own.map(str::to_owned).chain(of_kernels).collect()
    }

    /// The run's notes that are not warnings.
    pub(crate) fn plain_notes(&self) -> Vec<String> {
        self.notes.iter().filter(|note| !note.starts_with(WARNING)).cloned().collect()
    }
}
