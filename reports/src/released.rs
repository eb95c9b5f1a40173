//! The public functions on [`Run`]. Each converts to a [`RunRecord`], where the logic lives.

use std::path::Path;

use crate::{Exit, FileError, JoinError, Outcome, Run, RunRecord, internal};

impl Run {
    /// Reads a `results.json` of this or any earlier format.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        RunRecord::read(path).map(Self::from)
    }

    /// Replaces `path` with this record, atomically.
    pub fn write(&self, path: &Path) -> Result<(), FileError> {
        self.record().write(path)
    }

    /// Writes `results.json` and `index.html` into `out`, each atomically.
    pub fn write_folder(&self, out: &Path) -> Result<(), FileError> {
        self.record().write_folder(out)
    }

    /// Joins runs into one that exits as a single run of all their jobs would.
    ///
    /// A missing shard or an incomplete part is an error in the record, so the result is no pass.
    /// Where two runs hold the same job on the same device, the worse result is kept.
    pub fn join(runs: Vec<Run>) -> Result<Run, JoinError> {
        RunRecord::join(runs.into_iter().map(RunRecord::from).collect()).map(Self::from)
    }

    /// Adds a `blame:` sentence to each failure whose kernel passes on another device.
    ///
    /// Calling it again, as after a join, replaces those sentences.
    pub fn blame_across_devices(&mut self) {
        let mut record = self.record();
        record.blame_across_devices();
        *self = record.into();
    }

    /// What the process exits with. A failure outranks an unsupported job, but no other problem.
    pub fn exit(&self) -> Exit {
        self.record().exit()
    }

    /// Why the run is not a whole answer, a sentence each: its errors, and what its counts show.
    pub fn problems(&self) -> Vec<String> {
        self.record().problems()
    }

    /// The number of jobs with that outcome.
    pub fn count(&self, outcome: Outcome) -> usize {
        self.record().count(outcome)
    }

    fn record(&self) -> RunRecord {
        self.clone().into()
    }
}

/// One line for each problem, failure and known failure, for a step's standard output.
pub fn annotations(run: &Run) -> String {
    internal::annotations(&run.record(), std::path::Path::new(""))
}

/// The run as one web page.
pub fn html(run: &Run) -> String {
    internal::html(&run.record())
}

/// The run as JUnit XML. A run that could not be judged has an error case for each reason.
pub fn junit(run: &Run) -> String {
    internal::junit(&run.record())
}

/// The verdict, the jobs that did not pass with their causes, and a count for each device.
pub fn markdown(run: &Run) -> String {
    internal::markdown(&run.record())
}

/// Plain lines for a terminal or a CI log. No function ends its text with a line feed.
pub mod terminal {
    use std::path::Path;

    use crate::internal::terminal;
    pub use crate::text::{clean, grouped};
    use crate::{JobResult, Run};

    /// One job on one line.
    pub fn line(job: &JobResult) -> String {
        terminal::line(&job.clone().into())
    }

    /// The job's line, and under it all that is known about the failure. `out` is the `--out` folder.
    pub fn failure(job: &JobResult, out: &Path) -> String {
        terminal::failure(&job.clone().into(), out)
    }

    /// The end of a run: disagreements, notes, problems, and the verdict on the last line.
    pub fn summary(run: &Run) -> String {
        terminal::summary(&run.record())
    }
}
