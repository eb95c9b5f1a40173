//! The file that a lane shares with the program. Both map it, so no array passes through a pipe.
#![expect(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::MmapMut;

use crate::backend::Buffer;
use crate::stop::Failure;

/// Every buffer starts at a multiple of this.
const ALIGNMENT: usize = 4096;
const LEAST_BYTES: usize = 1 << 20;

pub(super) struct SharedMemory {
    file: File,
    path: String,
    map: MmapMut,
    /// Removes a file that has a name.
    _named: Option<tempfile::TempPath>,
}

impl SharedMemory {
    pub fn new() -> Result<Self, Failure> {
        let (file, path, _named) = create().map_err(Failure::no_memory)?;
        Ok(Self { map: grow(&file, LEAST_BYTES)?, file, path, _named })
    }

    /// The name by which the program opens it.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Writes what the buffers start with, one behind another. Returns their places.
    pub fn fill(&mut self, buffers: &[Buffer<'_>]) -> Result<Vec<Range<usize>>, Failure> {
        let mut end = 0_usize;
        let place = |buffer: &Buffer<'_>| {
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + buffer.len();
            start..end
        };
        let places: Vec<_> = buffers.iter().map(place).collect();
        if self.map.len() < end {
            // Pages that are never touched cost nothing, and the program seldom has to map it anew.
            self.map = grow(&self.file, end.next_power_of_two())?;
        }
        for (buffer, place) in buffers.iter().zip(&places) {
            buffer.write(&mut self.map[place.clone()]);
        }
        Ok(places)
    }
}

fn grow(file: &File, bytes: usize) -> Result<MmapMut, Failure> {
    file.set_len(bytes as u64).map_err(Failure::no_memory)?;
    // SAFETY: the program writes only between a request and its reply, when no reference into the
    // map is in use. One that writes later spoils its own results, which are plain bytes.
    unsafe { MmapMut::map_mut(file) }.map_err(Failure::no_memory)
}

/// A file in memory, which goes with the worker however that ends. It cannot be made shorter, since
/// a read behind its end would kill the worker.
#[cfg(target_os = "linux")]
fn create() -> io::Result<(File, String, Option<tempfile::TempPath>)> {
    use std::os::fd::FromRawFd;

    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    unsafe {
        let descriptor = libc::memfd_create(c"qconform".as_ptr(), flags);
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        let file = File::from_raw_fd(descriptor);
        if libc::fcntl(descriptor, libc::F_ADD_SEALS, libc::F_SEAL_SHRINK) < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((file, format!("/proc/{}/fd/{descriptor}", std::process::id()), None))
    }
}

#[cfg(not(target_os = "linux"))]
fn create() -> io::Result<(File, String, Option<tempfile::TempPath>)> {
    let (file, path) = tempfile::NamedTempFile::with_prefix("qconform-")?.into_parts();
    Ok((file, path.to_string_lossy().into_owned(), Some(path)))
}
