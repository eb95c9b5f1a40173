//! Runs one launch on an OpenCL queue.

use std::sync::Arc;
use std::{mem, ptr};

use opencl3::command_queue::{CommandQueue, enqueue_fill_buffer, enqueue_write_buffer};
use opencl3::error_codes::{
    CL_INVALID_GLOBAL_WORK_SIZE, CL_INVALID_WORK_GROUP_SIZE, CL_INVALID_WORK_ITEM_SIZE,
    CL_OUT_OF_RESOURCES, ClError,
};
use opencl3::event::Event;
use opencl3::kernel::set_kernel_arg;
use opencl3::memory::{
    Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem, Image,
};
use opencl3::types::{CL_NON_BLOCKING, cl_mem};

use super::arguments::Argument;
use super::{Entry, Opencl, image, reported};
use crate::backend::content::{self, Content, Piece};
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
        check_limits(opencl, entry, dispatch)?;
        let mut events = Vec::new();
        let outcome = self.execute(opencl, entry, dispatch, &mut events);
        if let Err(Failure::Crashed(_)) = outcome {
            // A lost device refuses to release its objects, and opencl3 panics on that. The worker
            // is about to be ended, which frees them.
            mem::forget((events, mem::take(&mut self.slots), Arc::clone(&self.queue)));
        }
        outcome?;
        let slots = self.slots.assigned().zip(&dispatch.contents);
        Ok(slots.map(|(slot, content)| &slot.host()[..content.returned]).collect())
    }

    /// Enqueues a launch with its transfers, and waits for it.
    fn execute(
        &mut self,
        opencl: &Opencl,
        entry: &Entry,
        dispatch: &Dispatch<'_>,
        events: &mut Vec<Event>,
    ) -> Result<(), Failure> {
        let (queue, contents) = (&self.queue, &dispatch.contents);
        // No kernel of this lane is running, so any error in making a buffer is a lack of memory.
        let make = |capacity| {
            Slot::new(opencl, queue, capacity).map_err(|error| Failure::no_memory(reported(&error)))
        };
        // A CPU device keeps its own copy in the host's memory too.
        let host_copies =
            1 + u64::from(opencl.transfer == Transfer::Staged && !opencl.limits.is_gpu);
        let mut slots =
            self.slots.assign(contents, opencl.limits.buffer_bytes, host_copies, make)?;
        for (slot, content) in slots.iter_mut().zip(contents) {
            slot.send(content, events)?;
        }
        let memories: Vec<cl_mem> = slots.iter().map(|slot| slot.bound()).collect();
        // They must outlive the launch.
        let mut images = Vec::new();
        // Even if the kernel is refused, the buffers must come back to the host.
        let enqueued = enqueue(opencl, queue, entry, dispatch, &memories, &mut images)
            .map(|event| events.extend(event));
        for (slot, content) in slots.iter_mut().zip(contents) {
            slot.fetch(content.returned, events)?;
        }
        queue.finish()?;
        all_completed(events).map_err(|error| match error.into() {
            Failure::Crashed(why) => Failure::Crashed(format!("the launch was aborted: {why}")),
            failure => failure,
        })?;
        enqueued
    }
}

/// Fails if a command was aborted. That counts as its end, so waiting for the queue need not tell.
fn all_completed(events: &[Event]) -> Result<(), ClError> {
    events.iter().try_for_each(|event| match event.command_execution_status()?.0 {
        error @ ..0 => Err(ClError(error)),
        _ => Ok(()),
    })
}

fn local_bytes(buffer: &backend::Buffer<'_>) -> Option<usize> {
    match buffer {
        backend::Buffer::Local(bytes) => Some(*bytes),
        _ => None,
    }
}

fn check_limits(opencl: &Opencl, entry: &Entry, dispatch: &Dispatch<'_>) -> Result<(), Failure> {
    for count in dispatch.launch.threads {
        within("work-items in a dimension", count, opencl.most_work_items)?;
    }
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
    opencl: &Opencl,
    queue: &CommandQueue,
    entry: &Entry,
    dispatch: &Dispatch<'_>,
    memories: &[cl_mem],
    images: &mut Vec<Image>,
) -> Result<Option<Event>, Failure> {
    let launch = dispatch.launch;

    let kernel = lock(&entry.kernel);

    for (number, argument) in entry.arguments.iter().enumerate() {
        let (value, handle);
        let (bytes, pointer) = match *argument {
            Argument::Value { bytes } => {
                value = dispatch.scalars(Home::Argument(number), bytes);
                (bytes, value.as_ptr().cast())
            }
            Argument::Image { binding, pixel } => {
                let (bytes, pixel) =
                    (dispatch.contents[binding].bytes, pixel.unwrap_or(image::ANY_PIXEL));
                let image = image::over(&opencl.context, memories[binding], bytes, pixel)?;
                handle = image.get();
                images.push(image);
                (size_of::<cl_mem>(), ptr::from_ref(&handle).cast())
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
        unsafe { set_kernel_arg(kernel.get(), number as u32, bytes, pointer) }.map_err(|code| {
            Failure::Usage(format!("cannot pass argument {number}: {}", reported(&ClError(code))))
        })?;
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
        Err(_) if global.contains(&0) => Ok(None),
        Err(ClError(CL_INVALID_WORK_GROUP_SIZE)) => Err(Failure::Unsupported(format!(
            "the device cannot run this kernel in groups of {:?}",
            local.unwrap_or_default()
        ))),
        // These refuse the launch before it runs. Had the device been lost, its transfers would say so.
        Err(
            error @ ClError(
                CL_INVALID_GLOBAL_WORK_SIZE | CL_INVALID_WORK_ITEM_SIZE | CL_OUT_OF_RESOURCES,
            ),
        ) => Err(Failure::Unsupported(format!(
            "the device cannot run this kernel on a grid of {global:?}: {}",
            reported(&error)
        ))),
        other => Ok(Some(other?)),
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
    fn new(opencl: &Opencl, queue: &Arc<CommandQueue>, capacity: usize) -> Result<Self, ClError> {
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
        let mapped = slot.map()?;
        queue.finish()?;
        all_completed(&[mapped])?;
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

    fn map(&mut self) -> Result<Event, ClError> {
        let Self { pinned, mapping, capacity, queue, .. } = self;
        let access = CL_MAP_READ | CL_MAP_WRITE;
        // SAFETY: the range is the buffer's own, and is not touched until the queue has finished.
        unsafe {
            queue.enqueue_map_buffer(pinned, CL_NON_BLOCKING, access, 0, *capacity, mapping, &[])
        }
    }

    fn unmap(&mut self) -> Result<Event, ClError> {
        let mapping = mem::take(&mut self.mapping);
        // SAFETY: the pointer came from mapping this buffer, and is forgotten here.
        unsafe { self.queue.enqueue_unmap_mem_object(self.pinned.get(), mapping, &[]) }
    }

    /// Enqueues what makes the bound buffer hold `content`.
    fn send(&mut self, content: &Content<'_>, events: &mut Vec<Event>) -> Result<(), ClError> {
        let pieces = content.pieces();
        for range in pieces.iter().filter_map(Piece::upload) {
            content.write(range, self.host());
        }
        if self.device.is_none() {
            events.push(self.unmap()?);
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
            events.push(Event::new(event.map_err(ClError)?));
        }
        Ok(())
    }

    /// Enqueues what brings the first `bytes` of the bound buffer to the host.
    fn fetch(&mut self, bytes: usize, events: &mut Vec<Event>) -> Result<(), ClError> {
        let Some(device) = &self.device else {
            events.push(self.map()?);
            return Ok(());
        };
        for part in content::parts(0..bytes) {
            // SAFETY: the mapping holds `bytes`, and is not touched until the queue has finished.
            events.push(unsafe {
                let start = self.mapping.byte_add(part.start).cast();
                let host = std::slice::from_raw_parts_mut(start, part.len());
                self.queue.enqueue_read_buffer(device, CL_NON_BLOCKING, part.start, host, &[])
            }?);
        }
        Ok(())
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
