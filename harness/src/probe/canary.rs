//! A trivial kernel. If it does not build and run, no other kernel is to blame for not doing so.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use crate::backend::{self, Backend, Buffer, Device, Failure, Launch};
use crate::job::{Job, SubjectSpec};
use crate::source::{self, Code};

/// The way from a kernel's file to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Language {
    Wgsl,
    Glsl,
    Spirv,
    OpenclC,
}

impl Language {
    /// `None` for a program or a library, which need no toolchain.
    pub fn of(job: &Job) -> Option<Self> {
        let SubjectSpec::Kernel(kernel) = &job.subject else { return None };
        Some(match kernel.backend {
            Backend::Vulkan if source::is_spirv(&kernel.path) => Self::Spirv,
            Backend::Vulkan => Self::Glsl,
            Backend::Opencl => Self::OpenclC,
            _ => Self::Wgsl,
        })
    }

    /// What to try if the canary fails.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Glsl => "check that `glslc` and the driver work, and that the disk has room",
            Self::Wgsl | Self::Spirv => "check that the driver works, and that the disk has room",
            Self::OpenclC => {
                "check that the driver works; PoCL needs `ld`, and room in its cache (POCL_CACHE_DIR)"
            }
        }
    }
}

/// Builds the canary. It stores a number that is new each time, so that no cache can stand in for a
/// compiler that has stopped working. `on_built` is called before the launch.
pub(crate) fn run(
    device: &dyn Device,
    backend: Backend,
    language: Language,
    on_built: impl FnOnce(),
) -> Result<(), Failure> {
    let number = RandomState::new().hash_one(()) as u32 | 1;
    let program = match language {
        Language::Wgsl | Language::Spirv => {
            let text = format!(
                "@group(0) @binding(0) var<storage, read_write> word: u32;
                 @compute @workgroup_size(1) fn canary() {{ word = {number}u; }}"
            );
            backend::build_own(device, backend, &text)
        }
        Language::Glsl => {
            let text = format!(
                "#version 450
                 layout(binding = 0) buffer Canary {{ uint word; }};
                 void main() {{ word = {number}u; }}"
            );
            backend::build_code(device, backend, Code::Text(text))
        }
        Language::OpenclC => {
            let text = format!("kernel void canary(global uint *word) {{ *word = {number}u; }}");
            backend::build_own(device, backend, &text)
        }
    }?;
    on_built();
    let launch = Launch {
        buffers: vec![Buffer::Data { bytes: 4, fill: 0, patches: Vec::new() }],
        scalars: vec![0; program.interface().scalars.len()],
        threads: [1; 3],
        dimensions: 1,
        local: Some([1; 3]),
    };
    if program.lane()?.run(&launch)?[0] == number.to_le_bytes() {
        return Ok(());
    }
    Err(Failure::Crashed("the kernel's result did not come back".into()))
}
