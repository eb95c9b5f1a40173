//! What a run prints as it goes: a line for each job that is worth one, and on a terminal a bar below them.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use qconform_reports::Outcome;
use qconform_reports::internal::{JobRecord, RunRecord, terminal};

use crate::runner::Observer;

/// Steps of the bar for each job, so that a long job moves it too.
const STEPS: f64 = 1000.0;
/// How long a log without a bar stays silent before it says how far the run is.
const QUIET: Duration = Duration::from_secs(5);
/// A run that has not advanced for this long is building, diagnosing or in a long launch, none of
/// which has a known length. Less time than this is not worth announcing either.
const STALLED: Duration = Duration::from_secs(2);
/// A terminal has room for a line for each of this many jobs.
const MAX_LISTED: usize = 20;

/// How much is printed of the jobs that did not fail.
#[derive(Clone, Copy, Default, clap::Args)]
pub(super) struct Detail {
    /// On a terminal, print a line for every job, as for a pipe, in place of a matrix
    #[arg(long, short = 'v')]
    verbose: bool,
}

impl Detail {
    /// Whether a run of this many jobs is shown as a matrix.
    pub fn has_matrix(self, jobs: usize) -> bool {
        !self.verbose && jobs > MAX_LISTED && io::stdout().is_terminal()
    }
}

/// The bar draws itself only if standard error is a terminal.
pub(super) struct Progress<'a> {
    out: &'a Path,
    detail: Detail,
    bar: ProgressBar,
    jobs: usize,
    finished: usize,
    started: Instant,
    last_line: Instant,
    /// How far the run was when it last advanced, and when that was.
    advanced: (f64, Instant),
}

impl<'a> Progress<'a> {
    pub fn new(out: &'a Path, detail: Detail) -> Self {
        let now = Instant::now();
        Self {
            out,
            detail,
            bar: ProgressBar::hidden(),
            jobs: 0,
            finished: 0,
            started: now,
            last_line: now,
            advanced: (0.0, now),
        }
    }

    fn say(&mut self, line: &str) {
        // The run's files matter more than these lines; the summary reports a failing stream.
        let _ = self.bar.suspend(|| super::print(format_args!("{}\n", line.trim_end())));
        self.last_line = Instant::now();
    }
}

impl Observer for Progress<'_> {
    fn waiting(&mut self) {
        super::remark(format_args!(
            "waiting for another run to finish with {}",
            self.out.display()
        ));
    }

    fn started(&mut self, run: &RunRecord, jobs: usize) {
        (self.jobs, self.started) = (jobs, Instant::now());
        if jobs == 0 {
            return;
        }
        let noun = if jobs == 1 { "job" } else { "jobs" };
        self.say(&format!("{jobs} {noun}, profile {}, seed {}", run.profile, run.seed));
        let style = ProgressStyle::with_template("{elapsed:>4} [{wide_bar}] {msg}");
        self.bar = ProgressBar::new(jobs as u64 * STEPS as u64)
            .with_style(style.expect("the template is valid").progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);
    }

    fn progressed(&mut self, done: f64) {
        if done > self.advanced.0 {
            self.advanced = (done, Instant::now());
        }
        let times = [self.started, self.advanced.1].map(|since| since.elapsed());
        let state = state(self.finished, done, self.jobs, times);
        if !self.bar.is_hidden() {
            self.bar.set_position((done * STEPS) as u64);
            self.bar.set_message(state);
        } else if self.last_line.elapsed() > QUIET {
            self.say(&state);
        }
    }

    fn finished(&mut self, result: &JobRecord) {
        self.finished += 1;
        if self.detail.has_matrix(self.jobs) && !result.outcome.fails() {
            return;
        }
        self.say(&terminal::line(result));
        // Failures are told in full at the end, but a known one only here.
        if let Some(reason) = result.known.as_ref().filter(|_| result.outcome == Outcome::Known) {
            self.say(&format!("  known   {}", terminal::clean(reason).replace('\n', " ")));
        }
    }
}

/// How far a run is. `done` takes in the fractions of the jobs that are running. The times are those
/// since the start, and since `done` last grew.
fn state(finished: usize, done: f64, jobs: usize, [elapsed, idle]: [Duration; 2]) -> String {
    let percent = ((100.0 * done / jobs as f64) as u32).min(if finished < jobs { 99 } else { 100 });
    let left = Duration::try_from_secs_f64(elapsed.as_secs_f64() * (jobs as f64 - done) / done);
    let outlook = match left {
        _ if idle >= STALLED => {
            format!(", {:#} in one build, launch or diagnosis", HumanDuration(idle))
        }
        // The first cases are tiny, so the first hundredth says nothing of the rest.
        Ok(left) if percent >= 1 && left >= STALLED => {
            format!(", about {:#} left", HumanDuration(left))
        }
        _ => String::new(),
    };
    format!("{percent}%: {finished} of {jobs} jobs done{outlook}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_is_never_announced_while_a_job_is_at_work() {
        let at = |finished, done, times: [u64; 2]| {
            state(finished, done, 4, times.map(Duration::from_secs))
        };
        assert_eq!(at(1, 2.0, [30, 0]), "50%: 1 of 4 jobs done, about 30s left");
        assert_eq!(at(3, 4.0, [30, 0]), "99%: 3 of 4 jobs done");
        assert_eq!(
            at(3, 4.0, [70, 40]),
            "99%: 3 of 4 jobs done, 40s in one build, launch or diagnosis"
        );
        assert_eq!(at(0, 0.0, [1, 1]), "0%: 0 of 4 jobs done");
    }
}
