//! Builds the harness's own small kernels: the probes, the canary and the scrubber.

use std::collections::BTreeMap;

use super::{Backend, Build, Device, Failure, Program, vulkan};
use crate::job::{Kernel, SubjectSpec};
use crate::source::{Code, Source};

/// Builds a kernel that has one entry point and needs no options. On OpenCL it is OpenCL C, and
/// elsewhere WGSL, so that a machine that runs only `.spv` files needs no `glslc`.
pub(crate) fn build_own<'a>(
    device: &'a dyn Device,
    backend: Backend,
    text: &str,
) -> Result<Box<dyn Program + 'a>, Failure> {
    let code = match backend {
        Backend::Vulkan => Code::Spirv(vulkan::from_wgsl(text)),
        _ => Code::Text(text.into()),
    };
    build_code(device, backend, code)
}

/// As [`build_own`], for code that the backend takes as it is.
pub(crate) fn build_code(
    device: &dyn Device,
    backend: Backend,
    code: Code,
) -> Result<Box<dyn Program + '_>, Failure> {
    let kernel = Kernel::bare("qconform", backend);
    let source = Source { code, files: vec![kernel.path.clone()], lines: Vec::new() };
    device.build(&Build {
        subject: &SubjectSpec::Kernel(kernel),
        source: Some(&source),
        spec: BTreeMap::new(),
    })
}
