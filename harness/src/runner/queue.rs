//! Which task a free worker takes next.
//!
//! A worker stays with its device, because another means a new process. It stays with its source,
//! and leaves the others theirs, so that two workers do not compile the same text at once.
//!
//! On a GPU every other worker starts from the far end. Neighbouring tasks tend to be alike, and
//! unlike ones overlap better: a plain type keeps the host busy, and a quantised one the bus.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use qconform_reports::{Device, DeviceKind};

use super::devices::Task;

/// The tasks that have not been started, by their indices.
pub(super) struct Queue {
    devices: Vec<DeviceQueue>,
    /// Each worker's last device and source.
    places: Vec<Option<(usize, usize)>>,
}

struct DeviceQueue {
    device: Arc<Device>,
    /// Tasks that compile the same text.
    sources: Vec<VecDeque<usize>>,
    /// The sources that no worker has begun.
    untouched: std::ops::Range<usize>,
    left: usize,
}

impl Queue {
    pub fn new(tasks: &[Task<'_>], due: &[usize], workers: usize) -> Self {
        let mut devices: Vec<DeviceQueue> = Vec::new();
        let mut sources = BTreeMap::new();
        for &index in due {
            let Task { job, device } = &tasks[index];
            let known = devices.iter().position(|queue| Arc::ptr_eq(&queue.device, device));
            let at = known.unwrap_or_else(|| {
                let device = Arc::clone(device);
                devices.push(DeviceQueue { device, sources: Vec::new(), untouched: 0..0, left: 0 });
                devices.len() - 1
            });
            let text = job.kernel().map(|kernel| (&kernel.path, &kernel.defines, &kernel.options));
            let queue = &mut devices[at];
            let source = *sources.entry((at, text)).or_insert_with(|| {
                queue.sources.push(VecDeque::new());
                queue.sources.len() - 1
            });
            queue.sources[source].push_back(index);
            queue.untouched = 0..queue.sources.len();
            queue.left += 1;
        }
        Self { devices, places: vec![None; workers] }
    }

    pub fn next(&mut self, worker: usize) -> Option<usize> {
        let last = self.places[worker].take().filter(|&(device, _)| self.devices[device].left > 0);
        let device = last.map(|(device, _)| device).or_else(|| self.neediest_device())?;
        let queue = &mut self.devices[device];
        let backwards = queue.device.kind == DeviceKind::Gpu && worker % 2 == 1;
        let source = last
            .map(|(_, source)| source)
            .filter(|&source| !queue.sources[source].is_empty())
            .or_else(
                || if backwards { queue.untouched.next_back() } else { queue.untouched.next() },
            )
            .or_else(|| {
                (0..queue.sources.len()).max_by_key(|&source| queue.sources[source].len())
            })?;
        self.places[worker] = Some((device, source));
        queue.left -= 1;
        let tasks = &mut queue.sources[source];
        if backwards { tasks.pop_back() } else { tasks.pop_front() }
    }

    /// The device with the most tasks left for each of its workers, counting one more.
    fn neediest_device(&self) -> Option<usize> {
        let share = |&device: &usize| {
            let workers = self.places.iter().flatten().filter(|place| place.0 == device).count();
            self.devices[device].left.div_ceil(workers + 1)
        };
        (0..self.devices.len()).rev().max_by_key(share).filter(|device| share(device) > 0)
    }

    /// Gives up the remaining tasks of a device.
    pub fn drop_device(&mut self, device: &Arc<Device>) {
        for queue in self.devices.iter_mut().filter(|queue| Arc::ptr_eq(&queue.device, device)) {
            queue.left = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Job;
    use crate::manifest;

    /// Three jobs of each of two sources, interleaved.
    fn jobs() -> Vec<Job> {
        let folder = tempfile::TempDir::new().unwrap();
        let schemes = qconform_reference::schemes()[..3].to_vec();
        let options = manifest::Options { include: Vec::new(), schemes };
        let [first, second] = ["first.cl", "second.cl"].map(|name| {
            std::fs::write(folder.path().join(name), "").unwrap();
            manifest::load(&folder.path().join(name), &options).unwrap()
        });
        first.into_iter().zip(second).flat_map(<[Job; 2]>::from).collect()
    }

    /// The tasks that workers get when they ask in this order, on devices of these kinds.
    fn served(kinds: &[DeviceKind], askers: &[usize]) -> Vec<Option<usize>> {
        let jobs = jobs();
        let device = |&kind| Arc::new(Device { kind, ..Device::default() });
        let devices: Vec<_> = kinds.iter().map(device).collect();
        let tasks: Vec<Task<'_>> = devices
            .iter()
            .flat_map(|device| jobs.iter().map(|job| Task { job, device: Arc::clone(device) }))
            .collect();
        let mut queue = Queue::new(&tasks, &Vec::from_iter(0..tasks.len()), 2);
        askers.iter().map(|&worker| queue.next(worker)).collect()
    }

    #[test]
    fn workers_keep_to_their_own_source_until_it_runs_out() {
        let expected = [Some(0), Some(1), Some(2), Some(4), Some(3), Some(5), None, None];
        assert_eq!(served(&[DeviceKind::Cpu], &[0, 1, 0, 0, 0, 1, 0, 1]), expected);
    }

    #[test]
    fn on_a_gpu_two_workers_come_from_opposite_ends() {
        let expected = [0, 5, 3, 1, 4, 2].map(Some);
        assert_eq!(served(&[DeviceKind::Gpu], &[0, 1, 1, 1, 1, 0]), expected);
    }

    #[test]
    fn workers_spread_over_devices_and_move_only_when_theirs_is_done() {
        let expected = [0, 6, 2, 4, 1, 3, 5, 7, 8].map(Some);
        assert_eq!(served(&[DeviceKind::Cpu; 2], &[0, 1, 0, 0, 0, 0, 0, 0, 1]), expected);
    }
}
