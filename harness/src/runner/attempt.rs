//! One job in one worker: what a worker's death means for the job, and whether the worker can be
//! trusted with another.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use qconform_reports::internal::JobRecord;
use qconform_reports::{Device, DeviceKind, Verdict};

use super::canary::Canaries;
use super::devices::{IdleWorkers, Task};
use crate::backend::lack_told_by_abort;
use crate::case::Shape;
use crate::check::{Settings, record};
use crate::checker::{Aftermath, Checked};
use crate::clock::{Event, Phase};
use crate::job::SubjectKind;
use crate::replay;
use crate::worker::{Limits, NoAnswer, Request, Worker};

/// A worker that has grown by this much since its first job is replaced. Drivers leak.
const MAX_GROWTH: u64 = 96 << 20;

/// A worker with an open device.
pub(super) struct OpenWorker {
    worker: Worker,
    pub device: Arc<Device>,
    /// What the worker held after its first job; `None` while it is fresh.
    first_memory: Option<u64>,
    worn: bool,
}

/// How an attempt ended.
pub(super) enum Attempt {
    Judged(Box<Checked>),
    /// A failure that counts only if it happens again, alone in a fresh worker.
    Suspect(Suspicion),
    /// No verdict, for this reason.
    Trouble(String),
    Cancelled,
}

/// A failure that may not be the job's own.
pub(super) struct Suspicion {
    pub what: String,
    /// Whether another job, before it or beside it, can have caused it.
    pub had_company: bool,
}

/// What is the same for all of a worker's jobs.
#[derive(Clone)]
pub(super) struct Conditions<'a> {
    pub settings: Settings,
    pub limits: Limits,
    /// Whether other workers run at the same time.
    pub crowded: bool,
    /// Whether these are the second attempts at suspect jobs.
    pub is_retry: bool,
    pub cancelled: &'a (dyn Fn() -> bool + Sync),
}

impl Conditions<'_> {
    /// One kernel's fault or endless loop can take a GPU from every process that uses it.
    pub fn shares_gpu(&self, device: &Device) -> bool {
        self.crowded && device.kind == DeviceKind::Gpu
    }
}

impl OpenWorker {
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
        conditions: &Conditions<'_>,
        canaries: &Canaries,
        progress: &dyn Fn(f64),
    ) -> Attempt {
        let started = Instant::now();
        let request = Request::Check {
            job: Box::new(task.job.clone()),
            device: Box::new(Device::clone(&task.device)),
            settings: conditions.settings.clone(),
        };
        let mut interim = None;
        let answer =
            self.worker.call(&request, &conditions.limits, conditions.cancelled, &mut |event| {
                match event {
                    Event::Progress(fraction) => progress(fraction),
                    Event::Interim(result) => interim = Some(*result),
                    Event::Begin(_) | Event::Reserve(_) | Event::Allocate(_) | Event::Shape(_) => {}
                }
            });

        let kind = task.job.kind();
        // A verdict that outlives its worker cannot say which keys were used, so none is doubted.
        let keys = || task.job.calls().flat_map(|call| call.set.keys().cloned());
        let mut last_shape = None;
        let (mut checked, printed) = match (answer, interim) {
            (Ok(answer), _) => answer,
            (Err(NoAnswer::Refused(error)), _) => {
                // It may have lost its device, or hold the memory that the next job needs.
                self.worn = true;
                return Attempt::Trouble(error.to_string());
            }
            (Err(NoAnswer::Cancelled), None) => return Attempt::Cancelled,
            (Err(stop), Some(mut result)) => {
                let (why, printed) = match stop {
                    NoAnswer::Died(death) => (death.summary(), death.log),
                    _ => ("the run was stopped".to_owned(), String::new()),
                };
                result.notes.push(format!("the diagnosis was cut short: {why}"));
                (Checked { result, used: keys().collect() }, printed)
            }
            (Err(NoAnswer::Died(death)), None)
                if let Some(lack) = lack_told_by_abort(&death.log) =>
            {
                let mut result = record::blank(task.job, &task.device);
                (result.verdict, result.log) = (Verdict::Unsupported, lack.to_owned());
                (Checked { result, used: keys().collect() }, death.log)
            }
            (Err(NoAnswer::Died(death)), None) => {
                let Some(verdict) = death.verdict(kind, task.device.kind != DeviceKind::Gpu) else {
                    // Other jobs may have left memory behind, or taken the device away.
                    let had_company = self.may_be_victim(kind, Verdict::Crashed, conditions);
                    if had_company && !death.came_from_outside() {
                        return Attempt::Suspect(Suspicion { what: death.summary(), had_company });
                    }
                    return not_judged(task, death);
                };
                let mut result = record::blank(task.job, &task.device);
                (result.verdict, result.log) = (verdict, death.summary());
                last_shape = death.shape.filter(|_| death.phase == Phase::Launch);
                (Checked { result, used: keys().collect() }, death.log)
            }
        };
        let Checked { result, used } = &mut checked;
        if result.verdict == Verdict::Crashed && kind.contains_faults() {
            last_shape = last_shape.or(self.worker.last_shape());
        }
        result.seconds = started.elapsed().as_secs_f64();
        result.log = format!("{}\n{printed}", result.log.trim_end()).trim_matches('\n').to_owned();

        let had_company = self.may_be_victim(kind, result.verdict, conditions);
        self.wear(kind, result.verdict, conditions);
        if let Some(doubt) = doubt(task, result, had_company, conditions, canaries) {
            return doubt;
        }
        if matches!(result.verdict, Verdict::Wrong | Verdict::Flaky) {
            // Variants may share a `set` of which each takes a part, so this is no error in itself.
            let untaken = keys().filter(|key| key != "*" && !used.contains(key));
            result
                .notes
                .extend(untaken.map(|key| format!("this kernel takes no `{key}` from `set`")));
        }
        let has_run = result.verdict.fails() && result.verdict != Verdict::BuildFailed;
        if let Some(shape) = last_shape.filter(|_| conditions.settings.diagnose) {
            relaunch(task, shape, conditions, result);
        }
        if conditions.settings.diagnose && has_run && result.replay.is_none() {
            replay::save_job(task.job, &task.device, &conditions.settings, result);
        }
        Attempt::Judged(Box::new(checked))
    }

    /// Ends the worker, or marks it as worn, if it is not to be trusted after this verdict.
    fn wear(&mut self, kind: SubjectKind, verdict: Verdict, conditions: &Conditions<'_>) {
        let broke = matches!(verdict, Verdict::Crashed | Verdict::TimedOut);
        let strayed = matches!(verdict, Verdict::Wrong | Verdict::Flaky)
            && kind.can_damage_worker(self.device.kind == DeviceKind::Gpu);
        if broke && !kind.runs_apart() || strayed || self.worker.has_reserved() {
            self.worker.kill();
        } else {
            let memory = self.worker.memory();
            let allowed = MAX_GROWTH * conditions.settings.threads as u64;
            self.worn = memory > *self.first_memory.get_or_insert(memory) + allowed;
        }
    }

    fn may_be_victim(
        &self,
        kind: SubjectKind,
        verdict: Verdict,
        conditions: &Conditions<'_>,
    ) -> bool {
        let (reused, shares_gpu) =
            (self.first_memory.is_some(), conditions.shares_gpu(&self.device));
        match verdict {
            Verdict::Crashed => shares_gpu || reused && !kind.runs_apart(),
            Verdict::TimedOut => {
                shares_gpu || reused && kind.can_damage_worker(self.device.kind == DeviceKind::Gpu)
            }
            _ => false,
        }
    }
}

/// Names the launch in which a job ended its worker. After a crash, `result` also gets a replay folder of the
/// smallest launch found that ends a fresh worker too.
fn relaunch(
    task: &Task<'_>,
    mut shape: Box<Shape>,
    conditions: &Conditions<'_>,
    result: &mut JobRecord,
) {
    /// Each round of shrinking starts a worker.
    const ROUNDS: usize = 12;
    // The interim result, and the shape in which the worker died or its kernel crashed.
    let ask = |shape: &Shape, aftermath, result: &JobRecord| {
        let Ok(mut worker) = IdleWorkers::default().open(task.job, &task.device) else {
            return (None, None);
        };
        let request = Request::Relaunch {
            job: Box::new(task.job.clone()),
            device: Box::new(Device::clone(&task.device)),
            settings: conditions.settings.clone(),
            result: Box::new(result.clone()),
            shape: Box::new(*shape),
            aftermath,
        };
        let mut told = None;
        let answer =
            worker.call(&request, &conditions.limits, conditions.cancelled, &mut |event| {
                if let Event::Interim(interim) = event {
                    told = Some(*interim);
                }
            });
        let shape = match answer {
            Ok((true, _)) => worker.last_shape(),
            Err(NoAnswer::Died(death)) => death.shape,
            _ => None,
        };
        (told, shape)
    };
    let Some(mut named) = ask(&shape, Aftermath::Name, result).0 else { return };
    // Each hang would take the whole time limit again.
    if result.verdict == Verdict::Crashed {
        for _ in 0..ROUNDS {
            let Some(smaller) = ask(&shape, Aftermath::Shrink, result).1 else { break };
            shape = smaller;
        }
        if let (Some(saved), Some(_)) = ask(&shape, Aftermath::Save, &named) {
            return *result = saved;
        }
    }
    // With several lanes, the last launch to start need not be the one at fault.
    if conditions.settings.threads > 1 && task.job.engine().is_none() {
        named.diagnosis.iter_mut().for_each(|when| *when += ", or in one that ran beside it");
    }
    *result = named;
}

/// What comes of an attempt instead of its verdict, if that cannot be laid on the kernel yet.
fn doubt(
    task: &Task<'_>,
    result: &JobRecord,
    had_company: bool,
    conditions: &Conditions<'_>,
    canaries: &Canaries,
) -> Option<Attempt> {
    let suspect = |had_company| {
        let what = result.log.lines().next().unwrap_or_default().to_owned();
        Attempt::Suspect(Suspicion { what, had_company })
    };
    if had_company {
        return Some(suspect(true));
    }
    let build_log = match result.verdict {
        _ if task.job.kernel().is_none() => return None,
        // Another program, or the system, can take a device away at any time.
        Verdict::Crashed if !conditions.is_retry => return Some(suspect(false)),
        Verdict::Crashed | Verdict::TimedOut => None,
        Verdict::BuildFailed => Some(&result.log[..]),
        _ => return None,
    };
    // A disk can have room for the canary and none for this kernel.
    if ["No space left on device", "Disk quota exceeded"]
        .iter()
        .any(|full| result.log.contains(full))
    {
        return Some(not_judged(task, format_args!("a disk is full; make room\n{}", result.log)));
    }
    let why = canaries.run(task, build_log, conditions).err()?;
    if (conditions.cancelled)() {
        return Some(Attempt::Cancelled);
    }
    Some(if conditions.shares_gpu(&task.device) { suspect(true) } else { Attempt::Trouble(why) })
}

pub(super) fn not_judged(task: &Task<'_>, why: impl Display) -> Attempt {
    Attempt::Trouble(format!("{} on {} was not judged: {why}", task.job.id, task.device.name))
}
