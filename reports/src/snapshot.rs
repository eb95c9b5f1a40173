//! The text of a snapshot: a line for each kernel and scheme, with nothing of the device in it.

use std::collections::BTreeSet;

use crate::text::inline;
use crate::{JobResult, Run, Verdict};

/// The snapshot of one backend and operation, sorted by job id.
///
/// Devices that agree share a line, and unsupported jobs have none to give.
pub fn snapshot(run: &Run, backend: &str, op: &str) -> String {
    snapshot_of(run.results.iter().filter(|job| job.backend == backend && job.op == op))
}

/// The snapshot of any set of jobs. Each line is `ID  pass|fail  in DIGEST  out DIGEST`.
pub fn snapshot_of<'a>(jobs: impl IntoIterator<Item = &'a JobResult>) -> String {
    let judged = jobs.into_iter().filter(|job| job.verdict != Verdict::Unsupported);
    judged.map(line).collect::<BTreeSet<_>>().into_iter().collect()
}

fn line(job: &JobResult) -> String {
    let state = if job.verdict.passes() { "pass" } else { "fail" };
    let (input, output) = job.snapshot.as_ref().map_or(("-", "-"), |s| (&s.input, &s.output));
    inline(&format!("{}  {state}  in {input}  out {output}", job.id)) + "\n"
}
