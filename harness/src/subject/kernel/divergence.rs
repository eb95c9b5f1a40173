//! Drivers that end a whole workgroup once one of its subgroups has left.
//!
//! PoCL and lavapipe turn what a subgroup does together into a barrier of the whole workgroup. If
//! one subgroup has returned before it, the others may never go on, and a right kernel leaves
//! outputs unwritten.

use crate::backend::{Backend, Buffer, Device, Launch, OwnKernel};
use crate::source::{Code, Kernel, Source};
use crate::stop::Failure;

/// Two subgroups in OpenCL on such a driver, and at least two of any size up to 64 elsewhere.
const LOCAL: [u32; 3] = [64, 2, 1];
/// What a kernel's text holds if its subgroups wait for their own invocations.
const WORDS: [&str; 6] = [
    "sub_group_reduce",
    "sub_group_broadcast",
    "sub_group_barrier",
    "sub_group_scan",
    "subgroupBarrier",
    "gl_ScopeSubgroup",
];

pub(super) const REASON: &str = "the kernel left outputs unwritten, but so does any on this driver \
    whose subgroups take different ways around a subgroup's barrier or sum; try it on another device";

/// Whether the kernel has such calls, and a probe shows that the driver mishandles them.
pub(super) fn may_lose_subgroups(device: &dyn Device, kernel: &Kernel) -> bool {
    let Ok(Code::Text(text)) = Source::load(kernel).map(|source| source.code) else { return false };
    WORDS.iter().any(|word| text.contains(word))
        && probe(device, Backend::of(kernel.language)).is_ok_and(|count| count == 0)
}

/// How many invocations of the first subgroup report that they got past its barriers, while the
/// others have returned.
fn probe(device: &dyn Device, backend: Backend) -> Result<usize, Failure> {
    let own = OwnKernel {
        wgsl: include_str!("divergence/probe.wgsl"),
        opencl: include_str!("divergence/probe.cl"),
        ptx: None,
    };
    let program = own.build(device, backend)?;
    let bytes = size_of::<u32>() * (LOCAL[0] * LOCAL[1]) as usize;
    let launch = Launch {
        buffers: vec![Buffer::Data { bytes, fill: 0, patches: Vec::new() }],
        scalars: Vec::new(),
        threads: LOCAL.map(u64::from),
        dimensions: 2,
        local: Some(LOCAL),
    };
    Ok(program.lane()?.run(&launch)?[0].iter().filter(|&&byte| byte != 0).count())
}
