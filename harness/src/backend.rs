//! What the harness asks of a backend: build a source, reflect its interface, run a launch and
//! return bytes. A backend knows nothing of quantisation, and runs only in worker processes.

mod child;
mod content;
mod devices;
mod exec;
mod host_memory;
mod library;
mod log;
mod opencl;
mod own;
mod recent;
mod session;
mod shape;
mod slots;
#[cfg(test)]
mod tests;
mod vulkan;
mod wgpu;
mod witness;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use self::devices::{ENVIRONMENT, list, open};
pub(crate) use self::host_memory::HostMemory;
pub(crate) use self::own::{build_code, build_own};
pub(crate) use self::session::record_largest_launch_in;
pub(crate) use self::witness::LoopWitness;
use crate::job::SubjectSpec;
use crate::source::{Code, Source};

/// A way to run code under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Backend {
    Wgpu,
    Vulkan,
    Opencl,
    Exec,
    Library,
}

/// An open device.
pub(crate) trait Device {
    fn limits(&self) -> &Limits;

    /// Builds the code, with as much as possible of the compiling that drivers put off until the
    /// first launch.
    fn build(&self, build: &Build<'_>) -> Result<Box<dyn Program + '_>, Failure>;

    /// The code that a [`LoopWitness`] of this entry point builds, with its buffer at `binding`.
    /// `None` on a backend that has no witness.
    fn add_loop_witness(
        &self,
        build: &Build<'_>,
        entry: &str,
        binding: usize,
    ) -> Result<Option<Code>, Failure>;
}

/// Code that is ready to launch.
pub(crate) trait Program: Sync {
    fn interface(&self) -> &Interface;

    /// The compiler's warnings.
    fn log(&self) -> &str;

    /// What the user should know of the build, such as that the source was altered.
    fn notes(&self) -> &[String];

    /// A place to launch from. Lanes run on separate threads, and their transfers overlap.
    fn lane(&self) -> Result<Box<dyn Lane + Send + '_>, Failure>;
}

/// Buffers and a queue, reused from one launch to the next.
pub(crate) trait Lane {
    /// Runs a launch and returns what each of its buffers then holds, in order. The slice of a
    /// buffer that holds scalars or local memory is empty. Slices are aligned to four bytes.
    fn run(&mut self, launch: &Launch<'_>) -> Result<Vec<&[u8]>, Failure>;
}

/// What to build.
pub(crate) struct Build<'a> {
    pub subject: &'a SubjectSpec,
    /// The text or SPIR-V of a kernel; `None` for a program or a library.
    pub source: Option<&'a Source>,
    /// Values by specialisation constant id or override name.
    pub spec: BTreeMap<String, Number>,
}

/// Why a build or a launch gave no result.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The compiler's words, with places in the user's own files.
    #[error("{0}")]
    Build(String),
    /// The device or its compiler lacks the named feature or limit.
    #[error("{0}")]
    Unsupported(String),
    /// The driver reported an error, the device was lost, or the program failed.
    #[error("{0}")]
    Crashed(String),
    /// The device or the host has no memory for a launch's buffers. A smaller launch may still run.
    #[error("{0}")]
    Memory(String),
    /// A program's answer has the wrong length.
    #[error("{0}")]
    Answer(String),
    /// The user's mistake, or the machine's, and not the kernel's: no such entry point, no `glslc`.
    #[error("{0}")]
    Usage(String),
}

/// What a device can take.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    /// The most that one binding can hold. There may not be memory for that much.
    pub buffer_bytes: u64,
    pub groups: [u64; 3],
    /// The size of every kernel's subgroups. `None` if the driver does not promise one.
    pub subgroup: Option<u32>,
    /// Whether launches run beside the host's cores rather than on them.
    pub is_gpu: bool,
}

/// How a built kernel expects to be called.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Interface {
    pub entry: String,
    /// Bindings of group 0, or OpenCL's pointer arguments, by rising index. There may be holes.
    pub bindings: Vec<Binding>,
    pub scalars: Vec<Scalar>,
    /// The local size that the kernel fixes, after specialisation.
    pub local: Option<[u32; 3]>,
    /// The size of its subgroups, if the driver tells it kernel by kernel.
    pub subgroup: Option<u32>,
    /// Its workgroup memory without the padding that a driver may add, where that is known.
    pub workgroup_bytes: Option<usize>,
}

/// A buffer that a kernel declares.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Binding {
    pub index: usize,
    pub name: String,
    pub kind: BindingKind,
    pub writable: bool,
    /// The kernel can tell the buffer's length, so no guard may lie behind its content.
    pub length_queried: bool,
    /// The least size that can be bound, and the step in which the kernel counts the length.
    pub min_bytes: u64,
    pub element_bytes: u64,
}

/// The kinds of binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum BindingKind {
    Storage,
    Uniform,
    Local,
}

/// A uniform member, push constant or OpenCL argument. Vectors, arrays and nested structures are
/// flattened: `shape.x`, `nb[2]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scalar {
    /// Empty in SPIR-V without names.
    pub name: String,
    pub home: Home,
    /// The byte offset in its home.
    pub offset: usize,
    pub bytes: usize,
    pub kind: ScalarKind,
}

/// Where a scalar is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Home {
    /// In the buffer of this binding: a uniform, or a storage buffer whose type has a fixed
    /// size. The scalars of the latter count only if the manifest binds `params` there.
    Binding(usize),
    Push,
    /// In the OpenCL argument of this number.
    Argument(usize),
}

/// How a scalar's bytes are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ScalarKind {
    Unsigned,
    Signed,
    Float,
}

/// A value before it takes the type of a scalar or constant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Number {
    Int(i64),
    Float(f64),
}

/// One run of a kernel.
#[derive(Clone, Debug)]
pub(crate) struct Launch<'a> {
    /// Buffer `n` goes to binding `n`. One that the kernel does not declare is filled and read
    /// back, but not bound.
    pub buffers: Vec<Buffer<'a>>,
    /// The little-endian bits of each of the interface's scalars, in its order.
    pub scalars: Vec<u64>,
    /// Invocations in each dimension: a multiple of `local` where that is given.
    pub threads: [u64; 3],
    pub dimensions: usize,
    /// `None` leaves the local size to OpenCL.
    pub local: Option<[u32; 3]>,
}

/// What a binding holds at the start of a launch.
#[derive(Clone, Debug)]
pub(crate) enum Buffer<'a> {
    /// `bytes` of the repeated word `fill`, then each patch at its offset, all bound. `bytes` is a
    /// multiple of four, except for a program's input. Patches rise, do not overlap, and may
    /// start and end at any byte.
    Data { bytes: usize, fill: u32, patches: Vec<(usize, Cow<'a, [u8]>)> },
    /// The scalars whose home is this binding.
    Params,
    /// Bytes of OpenCL local memory.
    Local(usize),
}

impl Limits {
    /// The same limits, with the subgroup size that the driver has chosen for a kernel.
    pub fn for_kernel(&self, interface: &Interface) -> Self {
        Self { subgroup: interface.subgroup.or(self.subgroup), ..self.clone() }
    }
}

impl Failure {
    /// For an allocation of our own that failed, with the words of whoever refused it.
    fn no_memory(why: impl std::fmt::Display) -> Self {
        Self::Memory(format!(
            "there is no memory for qconform's buffers: {why}; close other programs, lower --jobs, \
             or use --profile quick"
        ))
    }
}

impl Backend {
    pub const ALL: [Self; 5] = [Self::Wgpu, Self::Vulkan, Self::Opencl, Self::Exec, Self::Library];

    /// The backends that run kernels on a device.
    pub const DEVICES: [Self; 3] = [Self::Wgpu, Self::Vulkan, Self::Opencl];

    /// The name on the command line and in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Wgpu => "wgpu",
            Self::Vulkan => "vulkan",
            Self::Opencl => "opencl",
            Self::Exec => "exec",
            Self::Library => "library",
        }
    }
}
