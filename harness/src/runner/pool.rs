//! Sharing tasks out among workers.

use std::num::NonZero;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use qconform_reports::DeviceKind;
use qconform_vectors::Profile;

use super::Options;
use super::attempt::{Attempt, Conditions, OpenWorker, Suspicion, not_judged};
use super::canary::Canaries;
use super::devices::{IdleWorkers, Task};
use super::queue::Queue;
use crate::check::Settings;
use crate::checker::Checked;
use crate::sync::lock;
use crate::worker::{self, Limits};

/// More workers on software drivers would pass 1 GiB, and the drivers use every core themselves.
const MAX_SOFTWARE_WORKERS: usize = 4;

/// Processes take turns on a GPU, so more than these only add start-up time.
const MAX_GPU_WORKERS: usize = 5;

/// Long launches leave little to overlap but the lanes of one job.
const MAX_EXHAUSTIVE_GPU_WORKERS: usize = 2;

/// What each further lane adds to a worker's memory limit.
const LANE_BYTES: u64 = 256 << 20;

/// The longest that the caller goes without news.
const TICK: Duration = Duration::from_millis(100);

/// What the pool tells its caller.
pub(super) enum News<'a> {
    /// Jobs done, with the fractions of those that are running.
    Progress(f64),
    Done(&'a Task<'a>, Box<Checked>),
    /// Why a job, or a device's remaining jobs, got no verdict.
    Trouble(String),
}

/// Runs the tasks until they are done, Ctrl-C is pressed, or `tell` breaks.
pub(super) fn run<'a>(
    tasks: &'a [Task<'a>],
    options: &Options,
    settings: &Settings,
    idle: IdleWorkers,
    tell: &mut dyn FnMut(News<'a>) -> ControlFlow<()>,
) {
    let stopped = AtomicBool::new(false);
    let fractions = Mutex::new(vec![0.0; tasks.len()]);
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| {
            let (fractions, stopped) = (&fractions, &stopped);
            let canaries = Canaries::default();
            Pool { tasks, options, settings, idle, canaries, fractions, stopped, sender }.run();
        });
        loop {
            let flow = match receiver.recv_timeout(TICK) {
                Ok(news) => tell(news),
                Err(RecvTimeoutError::Timeout) => ControlFlow::Continue(()),
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let done = lock(&fractions).iter().sum();
            if flow.is_break() || tell(News::Progress(done)).is_break() {
                stopped.store(true, Ordering::Relaxed);
            }
        }
    });
}

struct Pool<'a, 'run> {
    tasks: &'a [Task<'a>],
    options: &'run Options,
    settings: &'run Settings,
    idle: IdleWorkers,
    canaries: Canaries,
    /// How much of each task is done.
    fractions: &'run Mutex<Vec<f64>>,
    stopped: &'run AtomicBool,
    sender: Sender<News<'a>>,
}

impl Pool<'_, '_> {
    /// GPUs go first, and alone: software drivers would take the cores that keep them fed.
    fn run(self) {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        for on_gpu in [true, false] {
            let is_due =
                |&index: &usize| (self.tasks[index].device.kind == DeviceKind::Gpu) == on_gpu;
            let due: Vec<usize> = (0..self.tasks.len()).filter(is_due).collect();
            // A lane spends part of its time waiting, so there are more than cores. But some
            // drivers spin as they wait, and long launches make that count.
            let mut backends =
                due.iter().filter_map(|&index| self.tasks[index].job.kind().backend());
            let spins = backends.any(|backend| backend.properties().spins);
            let (usual, lanes) = match (on_gpu, self.options.profile) {
                (false, _) => (MAX_SOFTWARE_WORKERS, 1),
                (true, Profile::Exhaustive) if spins => (MAX_EXHAUSTIVE_GPU_WORKERS, cores),
                (true, Profile::Exhaustive) => (MAX_EXHAUSTIVE_GPU_WORKERS, cores + cores / 2),
                (true, _) => (MAX_GPU_WORKERS, cores + cores / 4),
            };
            let workers = self.options.workers.unwrap_or(usual.min(cores)).min(due.len());
            let threads = lanes.div_ceil(workers.max(1));
            self.run_together(&due, workers, threads);
        }
    }

    fn run_together(&self, due: &[usize], workers: usize, threads: usize) {
        let cancelled = || worker::is_interrupted() || self.stopped.load(Ordering::Relaxed);
        let memory = self.options.limits.memory + (threads as u64 - 1) * LANE_BYTES;
        let conditions = Conditions {
            settings: Settings { threads, ..self.settings.clone() },
            limits: Limits { memory, ..self.options.limits },
            crowded: workers > 1,
            is_retry: false,
            cancelled: &cancelled,
        };
        let queue = Mutex::new(Queue::new(self.tasks, due, workers));
        let suspects = Mutex::new(Vec::new());
        thread::scope(|scope| {
            for slot in 0..workers {
                let (conditions, queue, suspects) = (&conditions, &queue, &suspects);
                scope.spawn(move || {
                    let mut open = None;
                    let next = || lock(queue).next(slot).filter(|_| !cancelled());
                    while let Some(index) = next() {
                        match self.attempt(index, &mut open, conditions) {
                            Ok(Attempt::Suspect(what)) => lock(suspects).push((index, what)),
                            Ok(attempt) => self.report(index, attempt),
                            Err(unusable) => {
                                lock(queue).drop_device(&self.tasks[index].device);
                                self.report(index, unusable);
                            }
                        }
                    }
                });
            }
        });

        let alone = Conditions { crowded: false, is_retry: true, ..conditions };
        for (index, Suspicion { what, had_company }) in
            lock(&suspects).drain(..).take_while(|_| !cancelled())
        {
            let mut alone = alone.clone();
            // On one lane, the launch that crashes is the last to start.
            if self.tasks[index].job.kind().contains_faults() {
                alone.settings.threads = 1;
            }
            let (Ok(mut attempt) | Err(mut attempt)) = self.attempt(index, &mut None, &alone);
            if let Attempt::Judged(checked) = &mut attempt
                && checked.result.verdict.passes()
            {
                if had_company {
                    let note = "passed alone in a fresh worker; after or beside other jobs";
                    checked.result.notes.push(format!("{note}, {what}"));
                } else {
                    // The machine may have failed once, or the kernel may crash now and then.
                    let why = format!("it crashed once and then passed; run it again\n{what}");
                    attempt = not_judged(&self.tasks[index], why);
                }
            }
            self.report(index, attempt);
        }
    }

    /// Runs a task in that worker, or in a new one. `Err` if its device cannot be opened.
    fn attempt(
        &self,
        index: usize,
        open: &mut Option<OpenWorker>,
        conditions: &Conditions<'_>,
    ) -> Result<Attempt, Attempt> {
        let task = &self.tasks[index];
        if let Some(why) = self.canaries.broken(task) {
            return Ok(Attempt::Trouble(why));
        }
        let kept =
            open.take().filter(|old| old.is_usable() && Arc::ptr_eq(&old.device, &task.device));
        let open = open.insert(match kept {
            Some(kept) => kept,
            None => match self.idle.open(task.job, &task.device) {
                Ok(worker) => OpenWorker::new(worker, &task.device),
                Err(_) if (conditions.cancelled)() => return Err(Attempt::Cancelled),
                Err(error) => return Err(Attempt::Trouble(error.to_string())),
            },
        });
        Ok(open.attempt(task, conditions, &self.canaries, &|fraction| {
            lock(self.fractions)[index] = fraction
        }))
    }

    fn report(&self, index: usize, attempt: Attempt) {
        let news = match attempt {
            Attempt::Judged(checked) => News::Done(&self.tasks[index], checked),
            Attempt::Trouble(why) | Attempt::Suspect(Suspicion { what: why, .. }) => {
                News::Trouble(why)
            }
            Attempt::Cancelled => return,
        };
        lock(self.fractions)[index] = 1.0;
        self.sender.send(news).expect("the caller listens until the pool has gone");
    }
}
