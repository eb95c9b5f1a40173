//! The Vulkan backend, for GLSL and SPIR-V. The loader is opened at run time.
#![expect(unsafe_code)]

mod constant;
mod features;
mod glslc;
mod gpu;
mod launch;
mod load;
mod memory;
mod pipeline;
mod reflect;
mod spirv;
mod subgroups;
#[cfg(test)]
mod tests;
mod wgsl;
mod witness;

use std::sync::Arc;

use ash::vk;

pub(super) use self::glslc::version as compiler;
pub(super) use self::gpu::find;
use self::gpu::{Gpu, Physical};
use self::load::LoadError;
use self::pipeline::Pipeline;
pub(super) use self::wgsl::from_wgsl;
use super::devices::Transfer;
use super::session::{Built, Dispatch, Driver};
use super::{Build, Failure, Limits};
use crate::source::Code;

pub(super) const REMEDY: &str = "the Vulkan loader, and your GPU's driver or a software one \
                                 (Debian: apt install libvulkan1 mesa-vulkan-drivers)";

pub(super) struct Vulkan {
    gpu: Arc<Gpu>,
    limits: Limits,
}

impl Vulkan {
    pub fn open(physical: Physical, transfer: Transfer) -> Result<Self, Failure> {
        let gpu = Gpu::open(physical, transfer)?;
        let properties = &gpu.physical.properties;
        let limits = Limits {
            buffer_bytes: gpu.physical.largest_binding(),
            groups: properties.limits.max_compute_work_group_count.map(u64::from),
            subgroup: Some(gpu.features.subgroups.usual),
            is_gpu: properties.device_type != vk::PhysicalDeviceType::CPU,
            image_pixels: 0,
            dynamic_workgroup_bytes: None,
            abilities: gpu.features.abilities(),
        };
        Ok(Self { gpu: Arc::new(gpu), limits })
    }

    /// The kernel as SPIR-V, and its compiler's warnings.
    fn module(&self, build: &Build<'_>) -> Result<(spirv::Module, String), Failure> {
        let (kernel, source) = (build.kernel, build.source);
        let (bytes, log) = match &source.code {
            Code::Spirv(bytes) => (bytes.clone(), String::new()),
            Code::Text(text) => glslc::compile(kernel, source, text, self.gpu.physical.version())?,
        };
        let file = source.files[0].display();
        let module = spirv::Module::parse(&bytes).map_err(|error| match (error, &source.code) {
            (LoadError::Unreadable(why), _) => Failure::Unsupported(format!(
                "{file}: qconform cannot read this SPIR-V: {why}\nIf `spirv-val` accepts it, build it \
                 for an older target, or use a newer qconform"
            )),
            (LoadError::Invalid(why), Code::Spirv(_)) => {
                Failure::Build(format!("{file}: not valid SPIR-V: {why}"))
            }
            (LoadError::Invalid(why), Code::Text(_)) => Failure::Usage(format!(
                "{} turned {file} into invalid SPIR-V: {why}; install it again",
                glslc::version()
            )),
        })?;
        Ok((module, log))
    }
}

impl Driver for Vulkan {
    type Code = Pipeline;
    type Workspace = launch::Workspace;
    const WARMS_UP: bool = true;

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn build(&self, build: &Build<'_>) -> Result<Built<Pipeline>, Failure> {
        let ((kernel, source), version) =
            ((build.kernel, build.source), self.gpu.physical.version());
        let (mut module, log) = self.module(build)?;
        let reflection = reflect::kernel(&module, kernel.entry.as_deref(), &build.spec)?;
        let features = &self.gpu.features;
        features.check(&module, version)?;

        let mut notes = reflection.notes.clone();
        for &control in &kernel.float_controls {
            if features.offers(control) {
                module.add_float_control(reflection.function, control);
            } else {
                let (mode, width) = (control.mode, control.width);
                notes.push(format!("the device does not offer {mode:?} for f{width}"));
            }
        }
        let local = reflection.interface.local.unwrap_or([1; 3]);
        let subgroups =
            features.subgroups.demand(kernel.subgroup, local, module.minor_version())?;
        // A driver must take valid SPIR-V that needs no extension, and `glslc` writes valid SPIR-V.
        let may_be_valid = matches!(source.code, Code::Text(_)) || module.has_extensions();
        let code = match Pipeline::new(&self.gpu, &module.words(), &reflection, &subgroups) {
            Err(Failure::Build(why)) if may_be_valid => Err(Failure::Unsupported(format!(
                "{why}; it may lack an extension that the kernel uses, so try another device"
            ))),
            made => made,
        }?;
        Ok(Built { code, interface: reflection.interface, log, notes })
    }

    fn add_loop_witness(
        &self,
        build: &Build<'_>,
        entry: &str,
        binding: usize,
    ) -> Result<Option<Code>, Failure> {
        let (module, _) = self.module(build)?;
        let kernel = reflect::kernel(&module, Some(entry), &build.spec)?.function;
        let words = witness::add(module, kernel, binding).expect("the wrapper is built in order");
        Ok(Some(Code::Spirv(bytemuck::pod_collect_to_vec(&words))))
    }

    fn workspace(&self) -> Result<Self::Workspace, Failure> {
        launch::Workspace::new(&self.gpu)
    }

    fn run<'w>(
        &self,
        pipeline: &Pipeline,
        workspace: &'w mut Self::Workspace,
        dispatch: &Dispatch<'_>,
    ) -> Result<Vec<&'w [u8]>, Failure> {
        workspace.run(pipeline, dispatch, self.limits.buffer_bytes)
    }
}

impl From<vk::Result> for Failure {
    fn from(error: vk::Result) -> Self {
        let words = format!("Vulkan reported VK_{error:?}");
        match error {
            vk::Result::ERROR_OUT_OF_HOST_MEMORY
            | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
            | vk::Result::ERROR_OUT_OF_POOL_MEMORY
            | vk::Result::ERROR_MEMORY_MAP_FAILED
            | vk::Result::ERROR_TOO_MANY_OBJECTS => Self::no_memory(words),
            _ => Self::Crashed(words),
        }
    }
}
