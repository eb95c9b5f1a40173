//! Runs one launch on a CUDA stream.

use std::{ptr, slice};

use super::api::{self, Address, Api, Context, Error, Handle};
use super::{Cuda, Entry};
use crate::backend::content::{Content, Piece};
use crate::backend::session::{Dispatch, within};
use crate::backend::slots::Slots;
use crate::backend::{Buffer, Failure, Home};

pub(in crate::backend) struct Workspace {
    slots: Slots<Slot>,
    context: Context,
    /// This lane's alone, and idle between launches.
    stream: Handle,
}

impl Workspace {
    pub(super) fn new(context: Context) -> Result<Self, Error> {
        let mut stream = Handle::NULL;
        // SAFETY: `stream` outlives the call.
        unsafe { (context.enter()?.cuStreamCreate)(&mut stream, api::NON_BLOCKING).check()? };
        Ok(Self { slots: Slots::default(), context, stream })
    }

    pub(super) fn run(
        &mut self,
        cuda: &Cuda,
        entry: &Entry,
        dispatch: &Dispatch<'_>,
    ) -> Result<Vec<&[u8]>, Failure> {
        let block = Block::of(cuda, entry, dispatch)?;
        let (context, stream, contents) = (self.context, self.stream, &dispatch.contents);
        let api = context.enter()?;
        let make = |capacity| Ok(Slot::new(context, capacity)?);
        let mut slots = self.slots.assign(contents, cuda.limits.buffer_bytes, 1, make)?;
        let mut enqueue = || {
            for (slot, content) in slots.iter_mut().zip(contents) {
                slot.send(api, stream, content)?;
            }
            let addresses = Vec::from_iter(slots.iter().map(|slot| slot.device));
            launch(api, stream, entry, dispatch, block, &addresses)?;
            for (slot, content) in slots.iter_mut().zip(contents) {
                slot.fetch(api, stream, content.returned)?;
            }
            Ok::<_, Failure>(())
        };
        let enqueued = enqueue();
        // SAFETY: the stream is this workspace's. Even after an error, its copies must end before
        // their memory is used again.
        unsafe { (api.cuStreamSynchronize)(stream).check()? };
        enqueued?;
        let slots = slots.into_iter().zip(contents);
        Ok(slots.map(|(slot, content)| &slot.host()[..content.returned]).collect())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // SAFETY: the stream is not used again.
        self.context.release(|api| unsafe { (api.cuStreamDestroy_v2)(self.stream) });
    }
}

/// What each block of a launch gets, within the limits of the device and of the kernel.
#[derive(Clone, Copy)]
struct Block {
    threads: [u32; 3],
    shared_bytes: u32,
}

impl Block {
    fn of(cuda: &Cuda, entry: &Entry, dispatch: &Dispatch<'_>) -> Result<Self, Failure> {
        let threads = dispatch.local.expect("a backend that chooses no local size is given one");
        for (size, limit) in threads.into_iter().zip(cuda.most_per_axis) {
            within("threads along one side of a thread block", size.into(), limit)?;
        }
        let count = threads.into_iter().map(u64::from).product();
        let what = "threads in a thread block of this kernel, with its registers and launch bounds";
        within(what, count, entry.most_threads)?;
        let bytes = dispatch.launch.buffers.iter().map(|buffer| match buffer {
            Buffer::Local(bytes) => *bytes as u64,
            _ => 0,
        });
        let bytes = bytes.fold(0, u64::saturating_add);
        within("bytes of dynamic shared memory", bytes, entry.free_shared_bytes)?;
        Ok(Self { threads, shared_bytes: bytes as u32 })
    }
}

fn launch(
    api: &Api,
    stream: Handle,
    entry: &Entry,
    dispatch: &Dispatch<'_>,
    Block { threads, shared_bytes }: Block,
    addresses: &[Address],
) -> Result<(), Failure> {
    // CUDA refuses an empty grid, which is no less a launch that does nothing.
    if dispatch.groups.contains(&0) {
        return Ok(());
    }
    let scalars = |number, bytes| dispatch.scalars(Home::Argument(number), bytes);
    let values = entry.arguments.values(scalars, addresses);
    let pointers = Vec::from_iter(values.iter().map(Vec::as_ptr));
    let ([x, y, z], [width, height, depth]) = (dispatch.groups, threads);
    // SAFETY: there is a value for each parameter, of the size that the kernel's PTX declares, and
    // the driver copies them.
    let status = unsafe {
        (api.cuLaunchKernel)(
            entry.function,
            x,
            y,
            z,
            width,
            height,
            depth,
            shared_bytes,
            stream,
            pointers.as_ptr(),
            Handle::NULL,
        )
    };
    status.check().map_err(|error| match error {
        Error::INVALID_VALUE | Error::LAUNCH_OUT_OF_RESOURCES | Error::INVALID_CLUSTER_SIZE => {
            Failure::Unsupported(format!(
                "the device cannot run this kernel in {:?} thread blocks of {threads:?}: {error}",
                dispatch.groups
            ))
        }
        _ => error.into(),
    })
}

/// Memory on the device, and pinned memory of the same size on the host.
struct Slot {
    context: Context,
    device: Address,
    pinned: *mut u8,
    capacity: usize,
}

// SAFETY: the pinned memory is plain memory that only this slot refers to.
unsafe impl Send for Slot {}

impl Slot {
    fn new(context: Context, capacity: usize) -> Result<Self, Error> {
        let api = context.enter()?;
        let mut slot = Self { context, device: 0, pinned: ptr::null_mut(), capacity };
        // SAFETY: the slot outlives the calls, and frees whichever of them succeeds.
        unsafe {
            (api.cuMemAlloc_v2)(&mut slot.device, capacity).check()?;
            (api.cuMemAllocHost_v2)(&mut slot.pinned, capacity).check()?;
        }
        Ok(slot)
    }

    fn host(&mut self) -> &mut [u8] {
        // SAFETY: that much was allocated, and no copy to or from it is under way.
        unsafe { slice::from_raw_parts_mut(self.pinned, self.capacity) }
    }

    /// Enqueues what makes the device's memory hold `content`.
    fn send(&mut self, api: &Api, stream: Handle, content: &Content<'_>) -> Result<(), Error> {
        let pieces = content.pieces();
        for range in pieces.iter().filter_map(Piece::upload) {
            content.write(range, self.host());
        }
        pieces.into_iter().try_for_each(|piece| {
            // SAFETY: every piece is whole words inside both memories, and the host's stays as it is
            // until the stream has finished.
            let status = unsafe {
                match piece {
                    Piece::Upload(range) => {
                        let (to, from) = (self.at(range.start), self.pinned.add(range.start));
                        (api.cuMemcpyHtoDAsync_v2)(to, from, range.len(), stream)
                    }
                    Piece::Fill(range) => {
                        let (to, words) = (self.at(range.start), range.len() / 4);
                        (api.cuMemsetD32Async)(to, content.fill, words, stream)
                    }
                }
            };
            status.check()
        })
    }

    /// Enqueues what brings the first `bytes` of the device's memory to the host.
    fn fetch(&mut self, api: &Api, stream: Handle, bytes: usize) -> Result<(), Error> {
        // SAFETY: both memories hold `bytes`, and the host's is not read until the stream has finished.
        unsafe { (api.cuMemcpyDtoHAsync_v2)(self.pinned, self.device, bytes, stream) }.check()
    }

    fn at(&self, offset: usize) -> Address {
        self.device + offset as Address
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // SAFETY: each is null or this slot's own, and the stream is idle.
        unsafe {
            self.context.release(|api| (api.cuMemFree_v2)(self.device));
            self.context.release(|api| (api.cuMemFreeHost)(self.pinned));
        }
    }
}
