//! The memory and time that a very large launch takes, and whether this machine has them.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::thread;
use std::time::Duration;

use super::{BuiltSubject, Layout};
use crate::backend::HostMemory;
use crate::case::Shape;
use crate::clock::{Event, Events, Phase};
use crate::job::Item;
use crate::op::Yields;
use crate::stop::Stop;

/// A launch that takes more than this waits until no other of the run's does, and its worker is
/// replaced after the job. It also gets its time limit once more for each this many bytes.
pub(crate) const LARGE_BYTES: u64 = 512 << 20;

/// Lets one job after another make launches of over [`LARGE_BYTES`].
pub(crate) struct Room<'a> {
    /// The folder that the run's workers share.
    out: &'a Path,
    /// The time limit of one launch.
    timeout: Duration,
    /// Locked until the job ends, since lanes keep their buffers.
    turn: Option<File>,
    /// The most that a launch of this job has been granted.
    granted: u64,
}

impl<'a> Room<'a> {
    pub fn new(out: &'a Path, timeout: Duration) -> Self {
        Self { out, timeout, turn: None, granted: 0 }
    }

    /// Makes room for a launch, or says as a [`Stop::Limit`] why there is none.
    pub fn make(&mut self, subject: &BuiltSubject<'_>, shape: &Shape) -> Result<(), Stop> {
        let events = subject.clock.events;
        let bytes = host_bytes(subject, &subject.layout(shape)?);
        let allowed = self.timeout.as_secs_f64() * (1 + bytes / LARGE_BYTES) as f64;
        let estimate = subject.clock.estimate(subject.decoded_elements(shape));
        if estimate.is_some_and(|time| 2.0 * time.as_secs_f64() > allowed) {
            return Err(Stop::Limit(
                "at this kernel's speed it would take over half of --timeout".into(),
            ));
        }
        if bytes > LARGE_BYTES {
            if self.turn.is_none() {
                self.turn = wait_for_turn(self.out, events);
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
pub(super) fn check_total(subject: &BuiltSubject<'_>, layout: &Layout) -> Result<(), Stop> {
    match host_bytes(subject, layout) {
        bytes if bytes > LARGE_BYTES && bytes > HostMemory::now().total / 3 * 2 => {
            Err(Stop::Limit("this machine has too little memory".into()))
        }
        _ => Ok(()),
    }
}

/// The buffers, and every copy that is made of them on the host.
fn host_bytes(subject: &BuiltSubject<'_>, layout: &Layout) -> u64 {
    let is_padded = subject.block_stride != subject.scheme.block_bytes;
    let copies = |items: &[Item]| {
        let is_rearranged = !matches!(items, [Item::Operand(_)]);
        match items.iter().any(Item::is_output) {
            true if is_rearranged || (is_padded && subject.yields() == Yields::Bytes) => 3,
            true => 1 + u64::from(subject.storage.zeroed),
            // The case and the buffer; then what a GPU's input is read back into.
            false => {
                2 + u64::from(subject.characteristics.is_gpu)
                    + u64::from(is_rearranged || is_padded)
            }
        }
    };
    // Each step has buffers of its own, and the host keeps what it passes on.
    let copies = |items: &[Item]| copies(items) + 2 * layout.earlier.len() as u64;
    let buffers = layout.sizes.iter().zip(&subject.storage.buffers);
    buffers.map(|(&size, (items, _))| size as u64 * copies(items)).sum()
}

/// `None` on a file system without locks, where the free memory alone decides.
fn wait_for_turn(out: &Path, events: Events<'_>) -> Option<File> {
    fs::create_dir_all(out).ok()?;
    let file = File::create(out.join("large-launch.lock")).ok()?;
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        events(Event::Begin(Phase::Host));
        thread::sleep(Duration::from_millis(50));
    }
    Some(file)
}
