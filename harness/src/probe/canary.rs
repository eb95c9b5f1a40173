//! A trivial kernel. If it does not build and run, no other kernel is to blame for not doing so.

use std::hash::{BuildHasher, RandomState};

use crate::backend::{self, Backend, Buffer, Device, Launch, OwnKernel};
use crate::source::{Code, Language};
use crate::stop::Failure;

/// What to try if a trivial kernel in this language fails.
pub(crate) fn remedy(language: Language) -> &'static str {
    match language {
        Language::Glsl => "check that `glslc` and the driver work, and that the disk has room",
        Language::Wgsl | Language::Spirv => {
            "check that the driver works, and that the disk has room"
        }
        Language::OpenclC => {
            "check that the driver works; PoCL needs `ld`, and room in its cache (POCL_CACHE_DIR)"
        }
        Language::Cuda => "check that NVRTC works, and that nvidia-smi shows no error",
        Language::Ptx => "check that nvidia-smi shows no error",
    }
}

/// Builds the canary. It stores a number that is new each time, so that no cache can stand in for a
/// compiler that has stopped working. `on_built` is called before the launch.
pub(crate) fn run(
    device: &dyn Device,

    language: Language,
    on_built: impl FnOnce(),
) -> Result<(), Failure> {
    let number = RandomState::new().hash_one(()) as u32 | 1;
    let program = if language == Language::Glsl {
        let text = format!(
            "#version 450
             layout(binding = 0) buffer Canary {{ uint word; }};
             void main() {{ word = {number}u; }}"
        );
        backend::build_code(device, language, Code::Text(text))
    } else if language == Language::Cuda {
        let text = format!("__global__ void canary(unsigned *word) {{ *word = {number}u; }}");
        backend::build_code(device, language, Code::Text(text))
    } else {
        let wgsl = &format!(
            "@group(0) @binding(0) var<storage, read_write> word: u32;
             @compute @workgroup_size(1) fn canary() {{ word = {number}u; }}"
        );
        let opencl = &format!("kernel void canary(global uint *word) {{ *word = {number}u; }}");
        let ptx = &format!(
            ".version 6.0
             .target sm_50
             .address_size 64
             .visible .entry canary(.param .u64 word) {{
                 .reg .u64 at;
                 ld.param.u64 at, [word];
                 st.u32 [at], {number};
             }}"
        );
        OwnKernel { wgsl, opencl, ptx: Some(ptx) }.build(device, Backend::of(language))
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
