//! Runs one launch on Vulkan's queues.
//!
//! A staged launch uploads, fills and dispatches, and reads back. Large transfers go to a copy queue
//! for their direction, which leaves the compute queue to other lanes. The host waits for each step
//! before it submits the next: a queue that waited for a semaphore would hold up the lanes behind.

use std::slice::from_ref;
use std::sync::{Arc, Mutex};

use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::gpu::Gpu;
use super::memory::Slot;
use super::pipeline::{Pipeline, descriptor_type};
use crate::backend::content::{Content, Piece};
use crate::backend::devices::Transfer;
use crate::backend::session::Dispatch;
use crate::backend::shape::BINDINGS;
use crate::backend::slots::Slots;
use crate::backend::{Failure, Home};
use crate::sync::lock;

/// Copying less than this takes no longer than another submission would.
const COPY_QUEUE_BYTES: usize = 1 << 20;

pub(in crate::backend) struct Workspace {
    /// Dropped first, since it waits for the device to let go of the slots.
    commands: Commands,
    slots: Slots<Slot>,
}

impl Workspace {
    pub(super) fn new(gpu: &Arc<Gpu>) -> Result<Self, Failure> {
        Ok(Self { commands: Commands::new(gpu)?, slots: Slots::default() })
    }

    pub(super) fn run(
        &mut self,
        pipeline: &Pipeline,
        dispatch: &Dispatch<'_>,
        limit: u64,
    ) -> Result<Vec<&[u8]>, Failure> {
        let (commands, contents) = (&mut self.commands, &dispatch.contents);
        let mut slots =
            self.slots.assign(contents, limit, 1, |bytes| Slot::new(&commands.gpu, bytes))?;
        commands.in_flight = true;
        // SAFETY: the last launch has finished: after an error the workspace is not used again.
        // The slots and the pipeline are borrowed until this one has.
        unsafe { commands.execute(pipeline, dispatch, &mut slots) }?;
        commands.in_flight = false;
        Ok(slots.into_iter().zip(contents).map(|(slot, c)| &slot.bytes()[..c.returned]).collect())
    }
}

/// A lane's Vulkan objects, other than buffers.
struct Commands {
    gpu: Arc<Gpu>,
    lane: usize,
    compute: Recorder,
    copy: Recorder,
    descriptors: vk::DescriptorPool,
    finished: vk::Fence,
    in_flight: bool,
}

#[derive(Clone, Copy, Default)]
struct Recorder {
    pool: vk::CommandPool,
    buffer: vk::CommandBuffer,
}

impl Commands {
    fn new(gpu: &Arc<Gpu>) -> VkResult<Self> {
        // Null handles may be destroyed, so an early return frees what has been made.
        let mut this = Self {
            gpu: Arc::clone(gpu),
            lane: gpu.next_lane(),
            compute: Recorder::default(),
            copy: Recorder::default(),
            descriptors: vk::DescriptorPool::null(),
            finished: vk::Fence::null(),
            in_flight: false,
        };
        let device = &gpu.device;
        let sizes = [vk::DescriptorType::STORAGE_BUFFER, vk::DescriptorType::UNIFORM_BUFFER]
            .map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: BINDINGS as u32 });
        // SAFETY: each call makes an object on a live device, from one of its own queue families.
        unsafe {
            for (recorder, family) in
                [(&mut this.compute, &gpu.compute), (&mut this.copy, gpu.copy())]
            {
                let info = vk::CommandPoolCreateInfo::default().queue_family_index(family.index);
                recorder.pool = device.create_command_pool(&info, None)?;
                let info = vk::CommandBufferAllocateInfo::default()
                    .command_pool(recorder.pool)
                    .command_buffer_count(1);
                recorder.buffer = device.allocate_command_buffers(&info)?[0];
            }
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            this.descriptors = device.create_descriptor_pool(&info, None)?;
            this.finished = device.create_fence(&Default::default(), None)?;
        }
        Ok(this)
    }

    /// Records a launch, submits it and waits for it.
    ///
    /// # Safety
    ///
    /// No earlier launch is in flight, and each slot can hold its content.
    unsafe fn execute(
        &self,
        pipeline: &Pipeline,
        dispatch: &Dispatch<'_>,
        slots: &mut [&mut Slot],
    ) -> VkResult<()> {
        let (gpu, contents) = (&*self.gpu, &dispatch.contents);
        let staged = gpu.transfer == Transfer::Staged;
        let pieces: Vec<_> = contents.iter().map(Content::pieces).collect();
        let uploaded = pieces.iter().flatten().filter_map(Piece::upload).map(|it| it.len()).sum();
        let returned = contents.iter().map(|content| content.returned).sum();
        let is_apart = |bytes: usize| staged && bytes >= COPY_QUEUE_BYTES;
        let [compute, uploads, downloads] = self.queues();
        // SAFETY: nothing here is in use by the device, and a barrier or a wait orders each step
        // after the one before.
        unsafe {
            let first = if is_apart(uploaded) { self.copy } else { self.compute };
            let mut recording = Recording::begin(gpu, first)?;
            for ((slot, content), pieces) in slots.iter_mut().zip(contents).zip(&pieces) {
                recording.upload(slot, content, pieces);
            }
            if is_apart(uploaded) {
                recording.run(uploads, self.finished)?;
                recording = Recording::begin(gpu, self.compute)?;
            }
            for ((slot, content), pieces) in slots.iter().zip(contents).zip(&pieces) {
                recording.fill(slot, content.fill, pieces);
            }

            let (both, writes) = (Stage::TRANSFER | Stage::COMPUTE_SHADER, Access::MEMORY_WRITE);
            recording.barrier(both, both, Access::MEMORY_READ | writes);
            recording.dispatch(pipeline, self.bind(pipeline, dispatch, slots)?, dispatch);
            recording.barrier(both, both | Stage::HOST, Access::MEMORY_READ | writes);

            if is_apart(returned) {
                recording.run(compute, self.finished)?;
                recording = Recording::begin(gpu, self.copy)?;
            }
            if staged {
                for (slot, content) in slots.iter().zip(contents).filter(|(_, c)| c.returned > 0) {
                    recording.copy(slot.bound(), slot.host.raw, 0..content.bytes);
                }
                recording.barrier(Stage::TRANSFER, Stage::HOST, Access::HOST_READ);
            }
            recording.run(if is_apart(returned) { downloads } else { compute }, self.finished)
        }
    }

    /// The lane's queues for dispatches, uploads and read-backs.
    fn queues(&self) -> [&Mutex<vk::Queue>; 3] {
        [self.gpu.compute.queue(self.lane), self.gpu.copy().queue(1), self.gpu.copy().queue(0)]
    }

    /// # Safety
    ///
    /// The last launch's descriptor set is no longer in use.
    unsafe fn bind(
        &self,
        pipeline: &Pipeline,
        dispatch: &Dispatch<'_>,
        slots: &[&mut Slot],
    ) -> VkResult<vk::DescriptorSet> {
        let device = &self.gpu.device;
        let info = vk::DescriptorSetAllocateInfo::default()
            .descriptor_pool(self.descriptors)
            .set_layouts(from_ref(&pipeline.set_layout));
        // SAFETY: the pool has room for any layout, and each range lies inside its buffer.
        unsafe {
            device.reset_descriptor_pool(self.descriptors, Default::default())?;
            let set = device.allocate_descriptor_sets(&info)?[0];
            for binding in &dispatch.interface.bindings {
                let range = [vk::DescriptorBufferInfo::default()
                    .buffer(slots[binding.index].bound())
                    .range(dispatch.contents[binding.index].bound as u64)];
                let write = vk::WriteDescriptorSet::default()
                    .dst_set(set)
                    .dst_binding(binding.index as u32)
                    .descriptor_type(descriptor_type(binding))
                    .buffer_info(&range);
                device.update_descriptor_sets(&[write], &[]);
            }
            Ok(set)
        }
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        let device = &self.gpu.device;
        // SAFETY: the queues are idle, or the device is lost, before anything is destroyed.
        unsafe {
            for queue in self.queues().into_iter().filter(|_| self.in_flight) {
                device.queue_wait_idle(*lock(queue)).ok();
            }
            device.destroy_fence(self.finished, None);
            device.destroy_descriptor_pool(self.descriptors, None);
            device.destroy_command_pool(self.compute.pool, None);
            device.destroy_command_pool(self.copy.pool, None);
        }
    }
}

/// A command buffer that is being recorded. Recording runs nothing, so it is `run` that
/// depends on the commands being valid.
struct Recording<'a> {
    device: &'a ash::Device,
    buffer: vk::CommandBuffer,
}

impl<'a> Recording<'a> {
    /// # Safety
    ///
    /// The recorder's last commands have finished.
    unsafe fn begin(gpu: &'a Gpu, Recorder { pool, buffer }: Recorder) -> VkResult<Self> {
        let once = vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT;
        // SAFETY: by the caller's promise.
        unsafe {
            gpu.device.reset_command_pool(pool, Default::default())?;
            gpu.device
                .begin_command_buffer(buffer, &vk::CommandBufferBeginInfo::default().flags(once))?;
        }
        Ok(Self { device: &gpu.device, buffer })
    }

    /// Puts what the device cannot write itself into the slot's bound buffer.
    fn upload(&self, slot: &mut Slot, content: &Content<'_>, pieces: &[Piece]) {
        for range in pieces.iter().filter_map(Piece::upload) {
            content.write(range.clone(), slot.bytes());
            if slot.device.is_some() {
                self.copy(slot.host.raw, slot.bound(), range);
            }
        }
    }

    fn fill(&self, slot: &Slot, word: u32, pieces: &[Piece]) {
        for piece in pieces {
            if let Piece::Fill(range) = piece {
                let (at, bytes) = (range.start as u64, range.len() as u64);
                // SAFETY: the buffer is recording, and a piece is whole words.
                unsafe { self.device.cmd_fill_buffer(self.buffer, slot.bound(), at, bytes, word) };
            }
        }
    }

    fn copy(&self, from: vk::Buffer, to: vk::Buffer, range: std::ops::Range<usize>) {
        let (at, size) = (range.start as u64, range.len() as u64);
        let region = vk::BufferCopy { src_offset: at, dst_offset: at, size };
        // SAFETY: the buffer is recording.
        unsafe { self.device.cmd_copy_buffer(self.buffer, from, to, &[region]) };
    }

    /// Makes all that the earlier stages wrote visible to the later ones.
    fn barrier(&self, earlier: Stage, later: Stage, access: Access) {
        let memory = [vk::MemoryBarrier::default()
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_access_mask(access)];
        let flags = vk::DependencyFlags::empty();
        // SAFETY: the buffer is recording.
        unsafe {
            self.device.cmd_pipeline_barrier(self.buffer, earlier, later, flags, &memory, &[], &[])
        };
    }

    fn dispatch(&self, pipeline: &Pipeline, set: vk::DescriptorSet, dispatch: &Dispatch<'_>) {
        let Self { device, buffer } = *self;
        let (point, layout) = (vk::PipelineBindPoint::COMPUTE, pipeline.layout);
        let push = dispatch.scalars(Home::Push, pipeline.push_bytes);
        let [x, y, z] = dispatch.groups;
        // SAFETY: the buffer is recording, the set has the pipeline's layout, and the grid is
        // within the device's limits.
        unsafe {
            device.cmd_bind_pipeline(buffer, point, pipeline.raw);
            device.cmd_bind_descriptor_sets(buffer, point, layout, 0, &[set], &[]);
            if !push.is_empty() {
                device.cmd_push_constants(buffer, layout, vk::ShaderStageFlags::COMPUTE, 0, &push);
            }
            device.cmd_dispatch(buffer, x, y, z);
        }
    }

    /// Submits the commands and waits for them.
    ///
    /// # Safety
    ///
    /// The recorder belongs to the queue's family, the fence is free, and all that the commands name
    /// lives until they finish.
    unsafe fn run(self, queue: &Mutex<vk::Queue>, fence: vk::Fence) -> VkResult<()> {
        let info = vk::SubmitInfo::default().command_buffers(from_ref(&self.buffer));
        // SAFETY: by the caller's promise; the queue is locked for the submission.
        unsafe {
            self.device.end_command_buffer(self.buffer)?;
            self.device.queue_submit(*lock(queue), &[info], fence)?;
            self.device.wait_for_fences(&[fence], true, u64::MAX)?;
            self.device.reset_fences(&[fence])
        }
    }
}
