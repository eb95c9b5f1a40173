//! Runs one launch on an OpenCL queue.

use std::ptr;
use std::sync::Arc;

use opencl3::command_queue::{CommandQueue, enqueue_fill_buffer, enqueue_write_buffer};
use opencl3::error_codes::{CL_INVALID_WORK_GROUP_SIZE, ClError};
use opencl3::kernel::set_kernel_arg;
use opencl3::memory::{
    Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem,
};
use opencl3::types::{CL_NON_BLOCKING, cl_mem};

use super::arguments::Argument;
use super::{Entry, Opencl};
use crate::backend::content::{Content, Piece};
use crate::backend::devices::Transfer;
use crate::backend::session::{Dispatch, within};
use crate::backend::slots::Slots;
use crate::backend::{self, Failure, Home};
use crate::sync::lock;

pub(in crate::backend) struct Workspace {
    slots: Slots<Slot>,
    /// In order, and this lane's alone.
    queue: Arc<CommandQueue>,
}

impl Workspace {
    pub(super) fn new(opencl: &Opencl) -> Result<Self, Failure> {
        let queue = CommandQueue::create_default(&opencl.context, 0)?;
        Ok(Self { slots: Slots::default(), queue: Arc::new(queue) })
    }

    pub(super) fn run(
        &mut self,
        opencl: &Opencl,
        entry: &Entry,
        dispatch: &Dispatch<'_>,
    ) -> Result<Vec<&[u8]>, Failure> {
        check_limits(entry, dispatch)?;
        let (queue, contents) = (&self.queue, &dispatch.contents);
        let make = |capacity| Slot::new(opencl, queue, capacity);
        let mut slots = self.slots.assign(contents, opencl.limits.buffer_bytes, make)?;
        for (slot, content) in slots.iter_mut().zip(contents) {
            slot.send(content)?;
        }
        let memories: Vec<cl_mem> = slots.iter().map(|slot| slot.bound()).collect();
        // Even if the kernel is refused, the buffers must come back to the host.
        let enqueued = enqueue(queue, entry, dispatch, &memories);
        for (slot, content) in slots.iter_mut().zip(contents) {
            slot.fetch(content.returned)?;
        }
        queue.finish()?;
        enqueued?;
        Ok(slots.into_iter().zip(contents).map(|(slot, c)| &slot.host()[..c.returned]).collect())
    }
}

fn local_bytes(buffer: &backend::Buffer<'_>) -> Option<usize> {
    match buffer {
        backend::Buffer::Local(bytes) => Some(*bytes),
        _ => None,
    }
}

fn check_limits(entry: &Entry, dispatch: &Dispatch<'_>) -> Result<(), Failure> {
    let local = dispatch.local.unwrap_or([1; 3]).map(u64::from);
    for (size, &limit) in local.into_iter().zip(&entry.most_per_axis) {
        within("work-items along one side of a group", size, limit as u64)?;
    }
    within("work-items in a group", local.iter().product(), entry.most_invocations)?;
    let bytes =
        dispatch.launch.buffers.iter().filter_map(local_bytes).fold(0, usize::saturating_add);
    within("bytes of local memory", bytes as u64, entry.free_local_bytes)
}

fn enqueue(
    queue: &CommandQueue,
    entry: &Entry,
    dispatch: &Dispatch<'_>,
    memories: &[cl_mem],
) -> Result<(), Failure> {
    let launch = dispatch.launch;

    let kernel = lock(&entry.kernel);
    for (number, argument) in entry.arguments.iter().enumerate() {
        let value;
        let (bytes, pointer) = match *argument {
            Argument::Value { bytes } => {
                value = dispatch.scalars(Home::Argument(number), bytes);
                (bytes, value.as_ptr().cast())
            }
            Argument::Pointer { binding, local } => match local_bytes(&launch.buffers[binding]) {
                Some(bytes) if local => (bytes.max(1), ptr::null()),
                None if !local => (size_of::<cl_mem>(), ptr::from_ref(&memories[binding]).cast()),
                _ => {
                    let name = &dispatch.interface.bindings[binding].name;
                    return Err(Failure::Usage(format!(
                        "argument `{name}`: `local:BYTES` goes with `local` pointers, and only those"
                    )));
                }
            },
        };
        // SAFETY: the pointer is null or leads to `bytes` bytes of the argument's kind, which the
        // driver copies.
        unsafe { set_kernel_arg(kernel.get(), number as u32, bytes, pointer) }.map_err(ClError)?;
    }
    let global = launch.threads.map(|count| count as usize);
    let local = dispatch.local.map(|sizes| sizes.map(|size| size as usize));
    // A required group size may have more dimensions than the grid.
    let spanned = global.iter().rposition(|&count| count > 1).map_or(1, |axis| axis + 1);
    // SAFETY: every argument is set, and both arrays have all three dimensions.
    let event = unsafe {
        queue.enqueue_nd_range_kernel(
            kernel.get(),
            launch.dimensions.clamp(spanned, 3) as u32,
            ptr::null(),
            global.as_ptr(),
            local.as_ref().map_or(ptr::null(), |sizes| sizes.as_ptr()),
            &[],
        )
    };
    match event {
        // Before OpenCL 2.1 an empty grid is an error, and no less a launch that does nothing.
        Err(_) if global.contains(&0) => Ok(()),
        Err(ClError(CL_INVALID_WORK_GROUP_SIZE)) => Err(Failure::Unsupported(format!(
            "the device cannot run this kernel in groups of {:?}",
            local.unwrap_or_default()
        ))),
        other => Ok(other.map(drop)?),
    }
}

/// Pinned host memory, and the device's copy of it if launches are staged.
///
/// Between launches the queue is idle and the pinned memory is mapped.
struct Slot {
    pinned: Buffer<u8>,
    mapping: cl_mem,
    capacity: usize,
    device: Option<Buffer<u8>>,
    queue: Arc<CommandQueue>,
}

// SAFETY: the mapping is plain memory that only this slot refers to.
unsafe impl Send for Slot {}

impl Slot {
    fn new(opencl: &Opencl, queue: &Arc<CommandQueue>, capacity: usize) -> Result<Self, Failure> {
        // SAFETY: no host pointer is given.
        let create = |flags| unsafe {
            Buffer::create(&opencl.context, CL_MEM_READ_WRITE | flags, capacity, ptr::null_mut())
        };
        let mut slot = Self {
            pinned: create(CL_MEM_ALLOC_HOST_PTR)?,
            mapping: ptr::null_mut(),
            capacity,
            device: (opencl.transfer == Transfer::Staged).then(|| create(0)).transpose()?,
            queue: Arc::clone(queue),
        };
        slot.map()?;
        queue.finish()?;
        Ok(slot)
    }

    fn bound(&self) -> cl_mem {
        self.device.as_ref().unwrap_or(&self.pinned).get()
    }

    fn host(&mut self) -> &mut [u8] {
        assert!(!self.mapping.is_null(), "a slot is mapped between launches");
        // SAFETY: the whole buffer is mapped, and the queue has finished with it.
        unsafe { std::slice::from_raw_parts_mut(self.mapping.cast(), self.capacity) }
    }

    fn map(&mut self) -> Result<(), ClError> {
        let Self { pinned, mapping, capacity, queue, .. } = self;
        let access = CL_MAP_READ | CL_MAP_WRITE;
        // SAFETY: the range is the buffer's own, and is not touched until the queue has finished.
        unsafe {
            queue.enqueue_map_buffer(pinned, CL_NON_BLOCKING, access, 0, *capacity, mapping, &[])
        }
        .map(drop)
    }

    fn unmap(&mut self) -> Result<(), ClError> {
        let mapping = std::mem::take(&mut self.mapping);
        // SAFETY: the pointer came from mapping this buffer, and is forgotten here.
        unsafe { self.queue.enqueue_unmap_mem_object(self.pinned.get(), mapping, &[]) }.map(drop)
    }

    /// Enqueues what makes the bound buffer hold `content`.
    fn send(&mut self, content: &Content<'_>) -> Result<(), ClError> {
        let pieces = content.pieces();
        for range in pieces.iter().filter_map(Piece::upload) {
            content.write(range, self.host());
        }
        if self.device.is_none() {
            self.unmap()?;
        }
        let (queue, memory, host) = (self.queue.get(), self.bound(), self.mapping);
        let (word, none) = (content.fill.to_le_bytes(), ptr::null());
        for piece in pieces {
            // SAFETY: every piece lies inside both buffers. The driver copies the fill word at
            // once, and the mapping stays as it is until the queue has finished.
            let event = unsafe {
                match piece {
                    Piece::Upload(_) if self.device.is_none() => continue,
                    Piece::Upload(range) => {
                        let (at, len, from) =
                            (range.start, range.len(), host.byte_add(range.start));
                        enqueue_write_buffer(queue, memory, CL_NON_BLOCKING, at, len, from, 0, none)
                    }
                    Piece::Fill(range) => {
                        let (at, word) = (range.start, word.as_ptr().cast());
                        enqueue_fill_buffer(queue, memory, word, 4, at, range.len(), 0, none)
                    }
                }
            };
            drop(opencl3::event::Event::new(event.map_err(ClError)?));
        }
        Ok(())
    }

    /// Enqueues what brings the first `bytes` of the bound buffer to the host.
    fn fetch(&mut self, bytes: usize) -> Result<(), ClError> {
        match &self.device {
            None => self.map(),
            Some(_) if bytes == 0 => Ok(()),
            // SAFETY: the mapping holds `bytes`, and is not touched until the queue has finished.
            Some(device) => unsafe {
                let host = std::slice::from_raw_parts_mut(self.mapping.cast(), bytes);
                self.queue.enqueue_read_buffer(device, CL_NON_BLOCKING, 0, host, &[]).map(drop)
            },
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // An error here is that of a lost device, which the launch has reported.
        if !self.mapping.is_null() {
            self.unmap().ok();
        }
        self.queue.finish().ok();
    }
}
