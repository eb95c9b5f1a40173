//! One job in one worker: what a worker's death means for the job, and whether the worker can be
//! trusted with another.

use std::sync::Arc;
use std::time::Instant;

use qconform_reports::{Device, DeviceKind, Verdict};

use super::devices::Task;
use crate::backend::Backend;
use crate::check::{self, Checked, Event, Settings};
use crate::replay;
use crate::worker::{Limits, Request, Stop, Worker};

/// A worker that has grown by this much since its first job is replaced. Drivers leak.
const MAX_GROWTH: u64 = 96 << 20;

/// A worker with an open device.
pub(super) struct Seat {
    worker: Worker,
    pub device: Arc<Device>,
    /// What the worker held after its first job; `None` while it is fresh.
    first_memory: Option<u64>,
    worn: bool,
}

/// How an attempt ended.
pub(super) enum Attempt {
    Judged(Box<Checked>),
    /// A crash or a hang that another kernel may have caused. It counts only if it happens again,
    /// alone in a fresh worker.
    Suspect(String),
    /// No verdict, for this reason.
    Trouble(String),
    Cancelled,
}

/// What is the same for all of a worker's jobs.
pub(super) struct Terms<'a> {
    pub settings: Settings,
    pub limits: Limits,
    /// Whether other workers run at the same time.
    pub crowded: bool,
    pub cancelled: &'a (dyn Fn() -> bool + Sync),
}

impl Seat {
    pub fn new(worker: Worker, device: &Arc<Device>) -> Self {
        Self { worker, device: Arc::clone(device), first_memory: None, worn: false }
    }

    pub fn is_usable(&self) -> bool {
        self.worker.is_alive() && !self.worn
    }

    /// Runs a job, and tells `progress` the fraction that is done.
    pub fn attempt(
        &mut self,
        task: &Task<'_>,
        terms: &Terms<'_>,
        progress: &dyn Fn(f64),
    ) -> Attempt {
        let started = Instant::now();
        let request = Request::Check {
            job: Box::new(task.job.clone()),
            device: Box::new(Device::clone(&task.device)),
            settings: terms.settings.clone(),
        };
        let mut interim = None;
        let answer =
            self.worker.call(&request, &terms.limits, terms.cancelled, &mut |event| match event {
                Event::Progress(fraction) => progress(fraction),
                Event::Interim(result) => interim = Some(*result),
                Event::Begin(_) | Event::Reserve(_) => {}
            });

        let (mut checked, printed) = match (answer, interim) {
            (Ok(answer), _) => answer,
            (Err(Stop::Refused(mistake)), _) => {
                return Attempt::Trouble(mistake.to_string());
            }
            (Err(Stop::Cancelled), None) => return Attempt::Cancelled,
            (Err(stop), Some(mut result)) => {
                let (why, printed) = match stop {
                    Stop::Died(death) => (death.summary(), death.log),
                    _ => ("the run was stopped".to_owned(), String::new()),
                };
                result.notes.push(format!("the diagnosis was cut short: {why}"));
                (Checked { result, used: Vec::new() }, printed)
            }
            (Err(Stop::Died(death)), None) => {
                let Some(verdict) = death.verdict() else {
                    let (id, device) = (&task.job.id, &task.device.name);
                    return Attempt::Trouble(format!("{id} on {device} was not judged: {death}"));
                };
                let mut result = check::blank_result(task.job, &task.device);
                (result.verdict, result.log) = (verdict, death.summary());
                (Checked { result, used: Vec::new() }, death.log)
            }
        };
        let result = &mut checked.result;
        result.seconds = started.elapsed().as_secs_f64();
        result.log = format!("{}\n{printed}", result.log.trim_end()).trim_matches('\n').to_owned();

        let backend = task.job.backend();
        let suspect = self.may_be_victim(backend, result.verdict, terms.crowded);
        let broke = matches!(result.verdict, Verdict::Crashed | Verdict::TimedOut);
        let strayed = matches!(result.verdict, Verdict::Wrong | Verdict::Flaky)
            && can_damage_worker(backend, &task.device);
        if broke && backend != Backend::Exec || strayed || self.worker.has_reserved() {
            self.worker.kill();
        } else {
            let memory = self.worker.memory();
            let allowed = MAX_GROWTH * terms.settings.threads as u64;
            self.worn = memory > *self.first_memory.get_or_insert(memory) + allowed;
        }
        if suspect {
            Attempt::Suspect(result.log.lines().next().unwrap_or_default().to_owned())
        } else {
            let has_run = result.verdict.fails() && result.verdict != Verdict::BuildFailed;
            if terms.settings.diagnose && has_run && result.replay.is_none() {
                replay::save_job(task.job, &task.device, &terms.settings, result);
            }
            Attempt::Judged(Box::new(checked))
        }
    }

    fn may_be_victim(&self, backend: Backend, verdict: Verdict, crowded: bool) -> bool {
        let reused = self.first_memory.is_some();
        // One kernel's fault or endless loop can take a GPU from every process that uses it.
        let shares_gpu = crowded && self.device.kind == DeviceKind::Gpu;
        match verdict {
            Verdict::Crashed => shares_gpu || reused && backend != Backend::Exec,
            Verdict::TimedOut => shares_gpu || reused && can_damage_worker(backend, &self.device),
            _ => false,
        }
    }
}

/// Whether a stray store can land in the worker's own memory, or in its later buffers.
fn can_damage_worker(backend: Backend, device: &Device) -> bool {
    backend == Backend::Library || backend == Backend::Opencl && device.kind != DeviceKind::Gpu
}
