//! Builds the harness's own small kernels: the probes, the canary and the scrubber.

use std::collections::BTreeMap;

use super::{Backend, Build, Device, Failure, Program, vulkan};
use crate::source::{Code, Kernel, Language, Source};

/// A kernel with one entry point that needs no options, in each language that is written by hand.
#[derive(Clone, Copy)]
pub(crate) struct OwnKernel<'a> {
    pub wgsl: &'a str,
    pub opencl: &'a str,
    /// `None` for a probe of what only software drivers get wrong.
    pub ptx: Option<&'a str>,
}

impl OwnKernel<'_> {
    pub fn build(
        self,
        device: &dyn Device,
        backend: Backend,
    ) -> Result<Box<dyn Program + '_>, Failure> {
        let language = backend.properties().own_language;
        let code = match language {
            Language::Spirv => Code::Spirv(vulkan::from_wgsl(self.wgsl)),
            Language::OpenclC => Code::Text(self.opencl.into()),
            Language::Ptx => {
                let absent = || Failure::Unsupported("this kernel has no form in PTX".into());
                Code::Text(self.ptx.ok_or_else(absent)?.into())
            }
            _ => Code::Text(self.wgsl.into()),
        };
        build_code(device, language, code)
    }
}

/// Builds code that has one entry point and needs no options.
pub(crate) fn build_code(
    device: &dyn Device,
    language: Language,
    code: Code,
) -> Result<Box<dyn Program + '_>, Failure> {
    let kernel = Kernel::bare("qconform", language);
    let source = Source { code, files: vec![kernel.path.clone()], lines: Vec::new() };
    device.build(&Build { kernel: &kernel, source: &source, spec: BTreeMap::new() })
}
