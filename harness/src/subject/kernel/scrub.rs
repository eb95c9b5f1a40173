//! Poisons workgroup memory. Drivers leave it as the last launch did, so a kernel that reads a part
//! which it never wrote would find the right values there, from an earlier case or another job.

use std::num::NonZero;

use crate::backend::{
    Backend, BindingKind, Buffer, Build, Device, Interface, Launch, OwnKernel, Program,
};
use crate::source::Code;
use crate::stop::Failure;

/// In a larger launch, the kernel's own groups soon overwrite the poison.
pub(super) const MAX_GROUPS: u64 = 8;
/// The workgroup memory of the kernels in `scrub/`.
const WORDS: usize = 8192;
/// The workgroup size of the kernels in `scrub/`.
const LOCAL: u32 = 64;
/// Enough to fill every multiprocessor of a GPU at once, or to reach every thread of a software driver.
const GPU_GROUPS: u64 = 2048;
const GROUPS_PER_CORE: u64 = 16;

/// A kernel that fills workgroup memory with NaN: up to 32 KiB, or all that a launch can ask for.
pub(super) struct Scrubber<'a> {
    program: Box<dyn Program + 'a>,
    groups: u64,
    words: u32,
    dynamic_bytes: Option<usize>,
}

impl<'a> Scrubber<'a> {
    /// `None` if the kernel has no workgroup memory, or it is zeroed anyway, as in WGSL.
    pub fn of(
        device: &'a dyn Device,
        build: &Build<'_>,
        interface: &Interface,
    ) -> Option<Result<Self, Failure>> {
        let backend = Backend::of(build.kernel.language);
        let keywords = backend.properties().workgroup_memory_words;
        keywords.first()?;
        let is_given_some = interface.bindings.iter().any(|it| it.kind == BindingKind::Local);
        if interface.workgroup_bytes == Some(0) && !is_given_some {
            return None;
        }
        if let Code::Text(code) = &build.source.code {
            code.split(|c: char| !c.is_alphanumeric() && c != '_')
                .find(|word| keywords.contains(word))?;
        }
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get) as u64;
        let groups = if device.limits().is_gpu { GPU_GROUPS } else { GROUPS_PER_CORE * cores };
        // A software driver gives every kernel the start of the same memory, and is slow to fill it.
        let used = interface.padded_workgroup_bytes.filter(|_| !device.limits().is_gpu);
        let words = used.map_or(WORDS, |bytes| (bytes / 4).min(WORDS)) as u32;
        let own = OwnKernel {
            wgsl: include_str!("scrub/scrub.wgsl"),
            opencl: include_str!("scrub/scrub.cl"),
            ptx: Some(include_str!("scrub/scrub.ptx")),
        };
        let dynamic_bytes = device.limits().dynamic_workgroup_bytes;
        Some(own.build(device, backend).map(|program| Self {
            program,
            groups,
            words,
            dynamic_bytes,
        }))
    }

    pub fn run(&self) -> Result<(), Failure> {
        let patches = vec![(4, self.words.to_le_bytes().to_vec().into())];
        let junk = Buffer::Data { bytes: 8, fill: u32::MAX, patches };
        let launch = Launch {
            buffers: [junk].into_iter().chain(self.dynamic_bytes.map(Buffer::Local)).collect(),
            scalars: Vec::new(),
            threads: [self.groups * u64::from(LOCAL), 1, 1],
            dimensions: 1,
            local: Some([LOCAL, 1, 1]),
        };
        self.program.lane()?.run(&launch).map(drop)
    }
}
