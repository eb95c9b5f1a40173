//! Makes a compute pipeline from SPIR-V that fits the device's limits.

use std::ffi::CString;
use std::sync::Arc;

use ash::vk;

use super::gpu::Gpu;
use super::reflect::Reflection;
use super::subgroups::Demand;
use crate::backend::session::within;
use crate::backend::{Binding, BindingKind, Failure};

pub(in crate::backend) struct Pipeline {
    pub(super) raw: vk::Pipeline,
    pub(super) layout: vk::PipelineLayout,
    pub(super) set_layout: vk::DescriptorSetLayout,
    pub(super) push_bytes: usize,
    module: vk::ShaderModule,
    gpu: Arc<Gpu>,
}

pub(super) fn descriptor_type(binding: &Binding) -> vk::DescriptorType {
    match binding.kind {
        BindingKind::Uniform => vk::DescriptorType::UNIFORM_BUFFER,
        _ => vk::DescriptorType::STORAGE_BUFFER,
    }
}

impl Pipeline {
    pub(super) fn new(
        gpu: &Arc<Gpu>,
        code: &[u32],
        reflection: &Reflection,
        subgroups: &Demand,
    ) -> Result<Self, Failure> {
        check_limits(&gpu.physical.properties.limits, reflection)?;
        // Null handles may be destroyed, so an early return frees what has been made.
        let mut this = Self {
            raw: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            set_layout: vk::DescriptorSetLayout::null(),
            push_bytes: reflection.push_bytes,
            module: vk::ShaderModule::null(),
            gpu: Arc::clone(gpu),
        };
        this.lay_out(&reflection.interface.bindings)?;
        this.compile(code, reflection, subgroups).map_err(|error| match error {
            vk::Result::ERROR_DEVICE_LOST
            | vk::Result::ERROR_OUT_OF_HOST_MEMORY
            | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => error.into(),
            _ => Failure::Build(format!("the driver cannot compile the kernel: VK_{error:?}")),
        })?;
        Ok(this)
    }

    fn lay_out(&mut self, bindings: &[Binding]) -> Result<(), vk::Result> {
        let (device, stage) = (&self.gpu.device, vk::ShaderStageFlags::COMPUTE);
        let binding = |binding: &Binding| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(binding.index as u32)
                .descriptor_type(descriptor_type(binding))
                .descriptor_count(1)
                .stage_flags(stage)
        };
        let bindings: Vec<_> = bindings.iter().map(binding).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: the bindings are distinct, and within the device's limits.
        self.set_layout = unsafe { device.create_descriptor_set_layout(&info, None) }?;

        let push =
            vk::PushConstantRange { stage_flags: stage, offset: 0, size: self.push_bytes as u32 };
        let push = Some(push).filter(|range| range.size > 0);
        let info = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(std::slice::from_ref(&self.set_layout))
            .push_constant_ranges(push.as_slice());
        // SAFETY: the range is whole words, and within the device's limit.
        self.layout = unsafe { device.create_pipeline_layout(&info, None) }?;
        Ok(())
    }

    fn compile(
        &mut self,
        code: &[u32],
        reflection: &Reflection,
        subgroups: &Demand,
    ) -> Result<(), vk::Result> {
        let device = &self.gpu.device;
        let info = vk::ShaderModuleCreateInfo::default().code(code);
        // SAFETY: the module's structure has been checked. A driver that it still upsets takes
        // down only this worker.
        self.module = unsafe { device.create_shader_module(&info, None) }?;

        let (mut entries, mut data) = (Vec::new(), Vec::<u8>::new());
        for (&constant_id, bytes) in &reflection.constants {
            let (offset, size) = (data.len() as u32, bytes.len());
            entries.push(vk::SpecializationMapEntry { constant_id, offset, size });
            data.extend(bytes);
            data.resize(data.len().next_multiple_of(8), 0);
        }
        let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&data);
        let name = CString::new(&reflection.interface.entry[..]).unwrap_or_default();
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(self.module)
            .name(&name)
            .specialization_info(&constants);
        let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if subgroups.full {
            stage.flags |= vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
        }
        if let Some(size) = subgroups.size {
            required.required_subgroup_size = size;
            stage = stage.push_next(&mut required);
        }
        let info = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout)];
        // SAFETY: the layout was made from this module's own declarations.
        let made =
            unsafe { device.create_compute_pipelines(vk::PipelineCache::null(), &info, None) };
        self.raw = made.map_err(|(_, error)| error)?[0];
        Ok(())
    }
}

fn check_limits(limits: &vk::PhysicalDeviceLimits, reflection: &Reflection) -> Result<(), Failure> {
    let check = |what, needed: usize, limit: u32| within(what, needed as u64, limit.into());
    let local = reflection.interface.local.unwrap_or([1; 3]).map(|size| size as usize);
    for (size, limit) in local.into_iter().zip(limits.max_compute_work_group_size) {
        check("invocations along one side of a workgroup", size, limit)?;
    }
    let invocations = local.into_iter().fold(1, usize::saturating_mul);
    check("invocations in a workgroup", invocations, limits.max_compute_work_group_invocations)?;
    check(
        "bytes of shared memory",
        reflection.interface.workgroup_bytes.unwrap_or(0),
        limits.max_compute_shared_memory_size,
    )?;
    check("bytes of push constants", reflection.push_bytes, limits.max_push_constants_size)?;

    let (uniform, storage): (Vec<&Binding>, _) =
        reflection.interface.bindings.iter().partition(|it| it.kind == BindingKind::Uniform);
    check("storage buffers", storage.len(), limits.max_per_stage_descriptor_storage_buffers)?;
    check("uniform buffers", uniform.len(), limits.max_per_stage_descriptor_uniform_buffers)?;
    let largest = |bindings: &[&Binding]| bindings.iter().map(|it| it.min_bytes as usize).max();
    check("bytes in a buffer", largest(&storage).unwrap_or(0), limits.max_storage_buffer_range)?;
    check("bytes in a uniform", largest(&uniform).unwrap_or(0), limits.max_uniform_buffer_range)
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let device = &self.gpu.device;
        // SAFETY: launches borrow the pipeline, and wait for the device before they return.
        unsafe {
            device.destroy_pipeline(self.raw, None);
            device.destroy_shader_module(self.module, None);
            device.destroy_pipeline_layout(self.layout, None);
            device.destroy_descriptor_set_layout(self.set_layout, None);
        }
    }
}
