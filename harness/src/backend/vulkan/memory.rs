//! Vulkan buffers, each with memory of its own.

use std::sync::Arc;

use ash::vk::{self, MemoryPropertyFlags as Flags};

use super::gpu::Gpu;
use crate::backend::Failure;
use crate::backend::devices::Transfer;

/// Mapped host memory, and the device's copy of it if launches are staged.
pub(super) struct Slot {
    pub host: Buffer,
    pub device: Option<Buffer>,
    mapping: *mut u8,
    capacity: usize,
}

// SAFETY: the mapping is plain memory that only this slot refers to.
unsafe impl Send for Slot {}

impl Slot {
    pub fn new(gpu: &Arc<Gpu>, capacity: usize) -> Result<Self, Failure> {
        // The host reads memory that is not cached a hundred times slower.
        let mappable = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        let host = Buffer::new(gpu, capacity, &[mappable | Flags::HOST_CACHED, mappable])?;
        let staged = gpu.transfer == Transfer::Staged;
        let device =
            staged.then(|| Buffer::new(gpu, capacity, &[Flags::DEVICE_LOCAL])).transpose()?;
        // SAFETY: the memory is visible to the host. Freeing it unmaps it.
        let mapping =
            unsafe { gpu.device.map_memory(host.memory, 0, vk::WHOLE_SIZE, Default::default()) }?;
        Ok(Self { host, device, mapping: mapping.cast(), capacity })
    }

    pub fn bound(&self) -> vk::Buffer {
        self.device.as_ref().unwrap_or(&self.host).raw
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory is mapped and coherent, and a launch borrows the slot until the
        // device has finished with it.
        unsafe { std::slice::from_raw_parts_mut(self.mapping, self.capacity) }
    }
}

pub(super) struct Buffer {
    pub raw: vk::Buffer,
    memory: vk::DeviceMemory,
    gpu: Arc<Gpu>,
}

impl Buffer {
    /// A buffer in memory that has the first possible set of `wishes`.
    fn new(gpu: &Arc<Gpu>, bytes: usize, wishes: &[Flags]) -> Result<Self, Failure> {
        use vk::BufferUsageFlags as Usage;

        let usage = Usage::STORAGE_BUFFER
            | Usage::UNIFORM_BUFFER
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST;
        let mut info = vk::BufferCreateInfo::default().size(bytes as u64).usage(usage);
        let families = [gpu.compute.index, gpu.copy().index];
        if families[0] != families[1] {
            info = info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&families);
        }
        let device = &gpu.device;
        // SAFETY: the size is above zero, and the families are the device's own.
        let raw = unsafe { device.create_buffer(&info, None) }?;
        let mut this = Self { raw, memory: vk::DeviceMemory::null(), gpu: Arc::clone(gpu) };
        // SAFETY: the buffer was just made on this device.
        let needs = unsafe { device.get_buffer_memory_requirements(raw) };

        // Drivers list a type with fewer properties before one with more, so the first that fits
        // is not the small heap that both sides share.
        let types = gpu.memory.memory_types_as_slice();
        let first_with = |&wish: &Flags| {
            let allowed = |&index: &usize| needs.memory_type_bits >> index & 1 == 1;
            (0..types.len())
                .filter(allowed)
                .find(|&index| types[index].property_flags.contains(wish))
        };
        let index = wishes.iter().find_map(first_with).ok_or_else(|| {
            Failure::Unsupported(format!("the device has no memory of the kind {wishes:?}"))
        })?;
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(index as u32);
        // SAFETY: the size and the type are those that the buffer asks for.
        unsafe {
            this.memory = device.allocate_memory(&info, None)?;
            device.bind_buffer_memory(raw, this.memory, 0)?;
        }
        Ok(this)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: a workspace drops buffers only while none of its work is in flight.
        unsafe {
            self.gpu.device.destroy_buffer(self.raw, None);
            self.gpu.device.free_memory(self.memory, None);
        }
    }
}
