//! The memory and time that a very large launch takes, and whether this machine has them.

use std::fs::{self, File, TryLockError};
use std::thread;
use std::time::Duration;

use super::layout::Layout;
use super::rig::{Rig, Stop};
use super::shape::Shape;
use super::{Event, Events, Phase, Settings};
use crate::backend::HostMemory;
use crate::job::{Item, Op};

/// A launch that takes more than this waits until no other of the run's does, and its worker is
/// replaced after the job. It also gets its time limit once more for each this many bytes.
pub(crate) const LARGE_BYTES: u64 = 512 << 20;

/// Lets one job after another make launches of over [`LARGE_BYTES`].
#[derive(Default)]
pub(super) struct Room {
    /// Locked until the job ends, since lanes keep their buffers.
    turn: Option<File>,
    /// The most that a launch of this job has been granted.
    granted: u64,
}

impl Room {
    /// Makes room for a launch, or says as a [`Stop::Limit`] why there is none.
    pub fn make(
        &mut self,
        rig: &Rig<'_>,
        shape: &Shape,
        settings: &Settings,
        events: Events<'_>,
    ) -> Result<(), Stop> {
        let bytes = host_bytes(rig, &rig.layout(shape)?);
        let allowed = settings.timeout.as_secs_f64() * (1 + bytes / LARGE_BYTES) as f64;
        let estimate = rig.clock.estimate(rig.decoded_elements(shape));
        if estimate.is_some_and(|time| 2.0 * time.as_secs_f64() > allowed) {
            return Err(Stop::Limit(
                "at this kernel's speed it would take over half of --timeout".into(),
            ));
        }
        if bytes > LARGE_BYTES {
            if self.turn.is_none() {
                self.turn = wait_for_turn(settings, events);
            }
            if bytes > HostMemory::now().available + self.granted / 2 {
                return Err(Stop::Limit("this machine has too little free memory".into()));
            }
        }
        self.granted = self.granted.max(bytes);
        events(Event::Reserve(bytes));
        Ok(())
    }
}

/// Refuses a launch that would take over two thirds of the machine's memory.
pub(super) fn check_total(rig: &Rig<'_>, layout: &Layout) -> Result<(), Stop> {
    match host_bytes(rig, layout) {
        bytes if bytes > LARGE_BYTES && bytes > HostMemory::now().total / 3 * 2 => {
            Err(Stop::Limit("this machine has too little memory".into()))
        }
        _ => Ok(()),
    }
}

/// The buffers, and every copy that is made of them on the host.
fn host_bytes(rig: &Rig<'_>, layout: &Layout) -> u64 {
    let is_padded = rig.call.block_stride != rig.job.scheme.block_bytes;
    let copies = |items: &[Item]| {
        let is_rearranged = !matches!(items, [Item::Tensor(_)]);
        match items.iter().any(Item::is_output) {
            true if is_rearranged || (is_padded && rig.job.op == Op::Repack) => 3,
            true => 1 + u64::from(rig.call.zeroed),
            // The case and the buffer; then what a GPU's input is read back into.
            false => 2 + u64::from(rig.limits.is_gpu) + u64::from(is_rearranged || is_padded),
        }
    };
    let buffers = layout.sizes.iter().zip(&rig.call.bind.value);
    buffers.map(|(&size, items)| size as u64 * copies(items)).sum()
}

/// `None` on a file system without locks, where the free memory alone decides.
fn wait_for_turn(settings: &Settings, events: Events<'_>) -> Option<File> {
    fs::create_dir_all(&settings.out).ok()?;
    let file = File::create(settings.out.join("large-launch.lock")).ok()?;
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        events(Event::Begin(Phase::Host));
        thread::sleep(Duration::from_millis(50));
    }
    Some(file)
}
