//! What a run prints as it goes: a line for each job, and on a terminal a bar below them.

use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use qconform_reports::Outcome;
use qconform_reports::internal::{JobRecord, RunRecord, terminal};

use crate::runner::Observer;

/// Steps of the bar for each job, so that a long job moves it too.
const STEPS: f64 = 1000.0;

/// How long a log without a bar stays silent before it says how far the run is.
const QUIET: Duration = Duration::from_secs(15);

/// The bar draws itself only if standard error is a terminal.
pub(super) struct Progress<'a> {
    out: &'a Path,
    bar: ProgressBar,
    jobs: usize,
    finished: usize,
    started: Instant,
    last_line: Instant,
}

impl<'a> Progress<'a> {
    pub fn new(out: &'a Path) -> Self {
        let now = Instant::now();
        Self { out, bar: ProgressBar::hidden(), jobs: 0, finished: 0, started: now, last_line: now }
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
        let style = ProgressStyle::with_template("{elapsed:>4} [{wide_bar}] {percent:>3}% {msg}");
        self.bar = ProgressBar::new(jobs as u64 * STEPS as u64)
            .with_style(style.expect("the template is valid").progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);
    }

    fn progressed(&mut self, done: f64) {
        let mut state = format!("{} of {} jobs done", self.finished, self.jobs);
        let left = self.started.elapsed().as_secs_f64() * (self.jobs as f64 - done) / done;
        // The first cases are tiny, so the first hundredth says nothing of the rest.
        if let Ok(left) = Duration::try_from_secs_f64(left)
            && done >= self.jobs as f64 / 100.0
        {
            state += &format!(", about {:#} left", HumanDuration(left));
        }
        if !self.bar.is_hidden() {
            self.bar.set_position((done * STEPS) as u64);
            self.bar.set_message(state);
        } else if self.last_line.elapsed() > QUIET {
            self.say(&format!("{:.0}%: {state}", 100.0 * done / self.jobs as f64));
        }
    }

    fn finished(&mut self, result: &JobRecord) {
        self.finished += 1;
        self.say(&terminal::line(result));
        // Failures are told in full at the end, but a known one only here.
        if let Some(reason) = result.known.as_ref().filter(|_| result.outcome == Outcome::Known) {
            self.say(&format!("  known   {}", terminal::clean(reason).replace('\n', " ")));
        }
    }
}
