//! Asks a trivial kernel whether a device and its compiler work, before a real one is blamed.

use std::sync::{Arc, Mutex};

use qconform_reports::Device;

use super::attempt::Conditions;
use super::devices::{IdleWorkers, Task, reason};
use crate::probe::canary;
use crate::source::Language;
use crate::sync::lock;
use crate::worker::Request;

/// What canaries have shown in this run.
#[derive(Default)]
pub(super) struct Canaries {
    /// Why nothing in a language can be judged on a device.
    broken: Mutex<Vec<(Arc<Device>, Language, String)>>,
    /// Logs of failed builds after which a canary passed. Many jobs can share one broken source.
    confirmed: Mutex<Vec<(Arc<Device>, String)>>,
}

impl Canaries {
    /// Why the task cannot be judged, if a canary like it has failed for good.
    pub fn broken(&self, task: &Task<'_>) -> Option<String> {
        let broken = lock(&self.broken);
        let mut on_device = broken.iter().filter(|(device, ..)| Arc::ptr_eq(device, &task.device));
        let found = on_device.find(|(_, language, _)| {
            task.job.kernel().is_some_and(|kernel| kernel.language == *language)
        });
        found.map(|(.., why)| why.clone())
    }

    /// Runs a canary in a fresh worker, under the task's own limits. `build_log` is given if the
    /// task's build failed. An error is the reason why the task's kernel cannot be blamed.
    pub fn run(
        &self,
        task: &Task<'_>,
        build_log: Option<&str>,
        conditions: &Conditions<'_>,
    ) -> Result<(), String> {
        let Some(language) = task.job.kernel().map(|kernel| kernel.language) else { return Ok(()) };
        let is_same = |(device, log): &(Arc<Device>, String)| {
            Arc::ptr_eq(device, &task.device) && Some(&log[..]) == build_log
        };
        if lock(&self.confirmed).iter().any(is_same) {
            return Ok(());
        }
        let worker = IdleWorkers::default().open(task.job, &task.device);
        let outcome = worker.map_err(|error| error.to_string()).and_then(|mut worker| {
            let request = Request::Canary(language);
            let (limits, cancelled) = (&conditions.limits, conditions.cancelled);
            worker.call::<()>(&request, limits, cancelled, &mut |_| {}).map_err(reason)?;
            // A canary can be done before the watchdog has looked once.
            match worker.memory() {
                bytes if bytes <= limits.memory => Ok(()),
                bytes => Err(format!("it takes {} MiB, which is over --memory-limit", bytes >> 20)),
            }
        });
        let Err(cause) = outcome else {
            lock(&self.confirmed)
                .extend(build_log.map(|log| (Arc::clone(&task.device), log.into())));
            return Ok(());
        };
        let (Device { name, backend, .. }, remedy) = (&*task.device, canary::remedy(language));
        let why = format!(
            "even a trivial kernel fails on {name} ({backend}), so no kernel is blamed; {remedy}\n{cause}"
        );
        if !conditions.shares_gpu(&task.device) {
            lock(&self.broken).push((Arc::clone(&task.device), language, why.clone()));
        }
        // Another thread's canary may have failed first, and one message is enough.
        Err(self.broken(task).unwrap_or(why))
    }
}
