//! A page of memory that a worker shares with its parent, to say what it is doing.
//!
//! That changes several times for each launch. A message for each change would wake the parent, and
//! cost more than a small launch does. The page also outlives a worker that crashes.

#![expect(unsafe_code, reason = "shared memory has no safe interface")]

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use memmap2::MmapRaw;
use tempfile::{NamedTempFile, TempPath};

use crate::case::Shape;
use crate::clock::Phase;

const SHAPE_WORDS: usize = size_of::<Shape>() / size_of::<usize>();

/// A value that a stray store is unlikely to leave.
const PANICKED: u64 = u64::from_le_bytes(*b"panicked");

/// Either side's view of the page.
pub(super) struct Heartbeat(MmapRaw);

#[repr(C)]
struct Page {
    phase: AtomicU64,
    /// Counts the times that a time limit has started.
    beats: AtomicU64,
    /// The bits of the fraction of the job that is done.
    progress: AtomicU64,
    /// Bytes that the job's largest launch adds to the memory limit.
    reserved: AtomicU64,
    /// Bytes in the buffers of the largest launch so far.
    largest_launch: AtomicU64,
    /// [`PANICKED`] if our own code has during this request. The exit would not tell: a library can
    /// give the same code, and a second panic aborts.
    panicked: AtomicU64,
    /// The words of the last shape that was announced, or zeros.
    shape: [AtomicUsize; SHAPE_WORDS],
}

impl Heartbeat {
    /// A new page, and its file, which is needed only until the worker has opened it.
    pub fn create() -> io::Result<(Self, TempPath)> {
        let (mut file, path) = NamedTempFile::with_prefix("qconform-")?.into_parts();
        // Written and not just sized, so that a full disk is an error here and no fault later.
        io::Write::write_all(&mut file, &[0; size_of::<Page>()])?;
        Ok((Self(MmapRaw::map_raw(&file)?), path))
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        MmapRaw::map_raw(&File::options().read(true).write(true).open(path)?).map(Self)
    }

    fn page(&self) -> &Page {
        assert_eq!(self.0.len(), size_of::<Page>());
        // SAFETY: a mapping is aligned to a page and lives as long as `self`. Any bits are valid,
        // and both processes reach them through atomics alone.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// Starts the time limit of a phase, or starts it again.
    pub fn begin(&self, phase: Phase) {
        self.page().phase.store(phase as u64, Ordering::SeqCst);
        self.page().beats.fetch_add(1, Ordering::SeqCst);
    }

    /// A number that changes whenever a time limit starts, and the phase.
    pub fn state(&self) -> (u64, Phase) {
        let code = self.page().phase.load(Ordering::SeqCst);
        // A stray store can have left anything here.
        let phase = [Phase::Build, Phase::Launch].into_iter().find(|&phase| phase as u64 == code);
        (self.page().beats.load(Ordering::SeqCst), phase.unwrap_or(Phase::Host))
    }

    pub fn reserve(&self, bytes: u64) {
        self.page().reserved.fetch_max(bytes, Ordering::SeqCst);
    }

    pub fn reserved(&self) -> u64 {
        self.page().reserved.load(Ordering::SeqCst)
    }

    pub fn largest_launch(&self) -> &AtomicU64 {
        &self.page().largest_launch
    }

    pub fn set_panicked(&self, has_panicked: bool) {
        self.page().panicked.store(if has_panicked { PANICKED } else { 0 }, Ordering::SeqCst);
    }

    pub fn has_panicked(&self) -> bool {
        self.page().panicked.load(Ordering::SeqCst) == PANICKED
    }

    pub fn set_shape(&self, shape: Shape) {
        let words: [usize; SHAPE_WORDS] = bytemuck::cast(shape);
        self.page()
            .shape
            .iter()
            .zip(words)
            .for_each(|(place, word)| place.store(word, Ordering::Relaxed));
    }

    pub fn shape(&self) -> Option<Shape> {
        let shape: Shape =
            bytemuck::cast(self.page().shape.each_ref().map(|word| word.load(Ordering::Relaxed)));
        (shape.rows > 0).then_some(shape)
    }

    pub fn set_progress(&self, fraction: f64) {
        self.page().progress.store(fraction.to_bits(), Ordering::Relaxed);
    }

    pub fn progress(&self) -> f64 {
        let fraction = f64::from_bits(self.page().progress.load(Ordering::Relaxed));
        if fraction >= 0.0 { fraction.min(1.0) } else { 0.0 }
    }
}
