//! What the harness asks of a backend: build a source, reflect its interface, run a launch and
//! return bytes. A backend knows nothing of quantisation, and runs only in worker processes.

mod content;
mod cuda;
mod devices;
mod host_memory;
mod log;
mod opencl;
mod own;
mod recent;
mod session;
mod shape;
mod slots;
mod stored;
#[cfg(test)]
mod tests;
mod vulkan;
mod wgpu;
mod witness;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::devices::{About, ChooseTransfer, Missing, abouts, compiled_by, open_found};
pub(crate) use self::devices::{ENVIRONMENT, list, open};
pub(crate) use self::host_memory::HostMemory;
pub(crate) use self::own::{OwnKernel, build_code};
pub(crate) use self::witness::LoopWitness;
use crate::source::{Code, Kernel, Language, Source};
use crate::stop::Failure;

/// A way to build kernels and launch them on a device. It is an index into [`BACKENDS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Backend {
    Wgpu,
    Vulkan,
    Opencl,
    Cuda,
}

/// Opens the device of this index.
type Open = fn(usize, &ChooseTransfer<'_>) -> Result<Box<dyn Device>, Failure>;

/// All that differs between backends, outside their own modules.
pub(crate) struct Properties {
    pub backend: Backend,
    /// The name on the command line and in results.
    pub name: &'static str,
    pub languages: &'static [Language],
    /// The language of the harness's own small kernels.
    pub own_language: Language,
    /// A program that the built-in kernels need, and the Debian package that has it.
    pub compiler: Option<(&'static str, &'static str)>,
    /// Buffers are pointer arguments and not numbered bindings, and scalars take no buffer.
    pub takes_pointers: bool,
    /// Every launch is given its local size, since neither the driver nor most kernels choose one.
    pub needs_local_size: bool,
    /// The words that declare workgroup memory, where the driver does not clear that memory.
    pub workgroup_memory_words: &'static [&'static str],
    /// Stores are not bounds-checked, so on a CPU device one can land in the worker's own memory.
    pub has_unchecked_stores: bool,
    /// A kernel's fault comes back as an error and harms no other process, so it can be repeated at will.
    pub contains_faults: bool,
    /// A thread that waits for a launch keeps its core busy.
    pub spins: bool,
    list: fn() -> Result<Vec<About>, Missing>,
    open: Open,
}

static BACKENDS: [Properties; 4] = [
    Properties {
        backend: Backend::Wgpu,
        name: "wgpu",
        languages: &[Language::Wgsl],
        own_language: Language::Wgsl,
        compiler: None,
        takes_pointers: false,
        needs_local_size: false,
        workgroup_memory_words: &[],
        has_unchecked_stores: false,
        contains_faults: false,
        spins: false,
        list: || wgpu::find().map(abouts),
        open: |index, transfer| {
            open_found(wgpu::find(), index, transfer, |adapter, transfer| {
                wgpu::Wgpu::open(&adapter, transfer)
            })
        },
    },
    Properties {
        backend: Backend::Vulkan,
        name: "vulkan",
        languages: &[Language::Glsl, Language::Spirv],
        // They are translated from WGSL, so a machine that runs only `.spv` files needs no `glslc`.
        own_language: Language::Spirv,
        compiler: Some(("glslc", "glslc")),
        takes_pointers: false,
        needs_local_size: false,
        workgroup_memory_words: &["shared"],
        has_unchecked_stores: false,
        contains_faults: false,
        spins: false,
        list: || Ok(compiled_by(abouts(vulkan::find()?), &vulkan::compiler())),
        open: |index, transfer| open_found(vulkan::find(), index, transfer, vulkan::Vulkan::open),
    },
    Properties {
        backend: Backend::Opencl,
        name: "opencl",
        languages: &[Language::OpenclC],
        own_language: Language::OpenclC,
        compiler: None,
        takes_pointers: true,
        needs_local_size: false,
        workgroup_memory_words: &["local", "__local"],
        has_unchecked_stores: true,
        contains_faults: false,
        spins: true,
        list: || opencl::find().map(abouts),
        open: |index, transfer| open_found(opencl::find(), index, transfer, opencl::Opencl::open),
    },
    Properties {
        backend: Backend::Cuda,
        name: "cuda",
        languages: &[Language::Cuda, Language::Ptx],
        // So a machine that runs only `.ptx` files needs no NVRTC.
        own_language: Language::Ptx,
        compiler: None,
        takes_pointers: true,
        needs_local_size: true,
        workgroup_memory_words: &["__shared__", "shared"],
        has_unchecked_stores: true,
        contains_faults: true,
        spins: true,
        list: || Ok(compiled_by(abouts(cuda::find()?), &cuda::compiler())),
        open: |index, transfer| {
            open_found(cuda::find(), index, transfer, |card, _| cuda::Cuda::open(card))
        },
    },
];

/// An open device.
pub(crate) trait Device: Sync {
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
    pub kernel: &'a Kernel,
    pub source: &'a Source,
    /// Values by specialisation constant id or override name.
    pub spec: BTreeMap<String, Number>,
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
    /// The most pixels in an image over a buffer.
    pub image_pixels: u64,
    /// The most workgroup memory that the launch of one of our own kernels can ask for. `None` where
    /// they declare theirs.
    pub dynamic_workgroup_bytes: Option<usize>,
    /// What it offers the kernels of matrix products, as labelled words.
    pub abilities: Vec<(&'static str, String)>,
}

/// How a built kernel expects to be called.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Interface {
    pub entry: String,
    /// Bindings of group 0, or pointer arguments, by rising index. There may be holes.
    pub bindings: Vec<Binding>,
    pub scalars: Vec<Scalar>,
    /// Its specialisation constants or overrides.
    pub constants: Vec<Constant>,
    /// The local size that the kernel fixes, after specialisation.
    pub local: Option<[u32; 3]>,
    /// The size of its subgroups, if the driver tells it kernel by kernel.
    pub subgroup: Option<u32>,
    /// Its workgroup memory without the padding that a driver may add, where that is known.
    pub workgroup_bytes: Option<usize>,
    /// The same with the most padding.
    pub padded_workgroup_bytes: Option<usize>,
}

/// A value that the host can set when it builds a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Constant {
    /// What `spec` knows it by.
    pub key: String,
    pub name: String,
    /// Its value unless it is set, where that is a plain number.
    pub usual: Option<String>,
    pub is_required: bool,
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
    /// If it is only an array of open length: the scalars of its first item, such as `params[0].k`.
    pub open_item: Vec<Scalar>,
}

impl Binding {
    /// The scalars of one item of its open array.
    pub fn item(&self, index: usize) -> impl Iterator<Item = Scalar> {
        self.open_item.iter().map(move |first| Scalar {
            name: first.name.replacen("[0]", &format!("[{index}]"), 1),
            offset: first.offset + index * self.element_bytes as usize,
            ..first.clone()
        })
    }
}

/// The kinds of binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum BindingKind {
    Storage,
    Uniform,
    Local,
    /// An OpenCL image over a buffer.
    Image,
}

/// A uniform member, push constant or argument. Vectors, arrays and nested structures are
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
    /// In the argument of this number.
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
    /// Bytes of OpenCL's local memory, or of CUDA's dynamic shared memory.
    Local(usize),
}

impl Buffer<'_> {
    /// The bytes that the buffer starts with; none for scalars and local memory.
    pub fn image(&self) -> Vec<u8> {
        let mut image = vec![0; self.len()];
        self.write(&mut image);
        image
    }

    /// How many those are.
    pub fn len(&self) -> usize {
        if let Self::Data { bytes, .. } = self { *bytes } else { 0 }
    }

    /// Writes them into memory of that length.
    pub fn write(&self, memory: &mut [u8]) {
        if let Self::Data { fill, patches, .. } = self {
            content::Content::of_data(memory.len(), *fill, patches).write(0..memory.len(), memory);
        }
    }
}

/// The failure of a build that was given no value for a constant which needs one.
fn needs_constant(name: &str) -> Failure {
    Failure::Usage(format!("{}{name}{}", NEEDS_CONSTANT.0, NEEDS_CONSTANT.1))
}

/// The constant's name, if the failure is such a one.
pub(crate) fn lacking_constant(failure: &Failure) -> Option<&str> {
    let Failure::Usage(words) = failure else { return None };
    words.strip_prefix(NEEDS_CONSTANT.0)?.strip_suffix(NEEDS_CONSTANT.1)
}

/// What the device lacks, if a driver printed that and then ended the process. PoCL 6 says that a
/// kernel needs no local memory, and aborts at the launch if its arrays do not fit.
pub(crate) fn lack_told_by_abort(printed: &str) -> Option<&'static str> {
    let is_too_large = printed.contains("PoCL detected an OpenCL program error")
        && printed.contains("fit to the local memory");
    is_too_large.then_some("needs more bytes of local memory than the device has")
}

const NEEDS_CONSTANT: (&str, &str) = ("the override `", "` needs a value in `spec`");

/// The words for whether a device has something.
fn yes_or_no(has: bool) -> String {
    if has { "yes" } else { "no" }.to_owned()
}

/// The words for a device's least and greatest subgroup size.
fn size_range(least: u32, most: u32) -> String {
    if least == most { least.to_string() } else { format!("{least} to {most}") }
}

impl Backend {
    pub fn all() -> impl Iterator<Item = Self> {
        BACKENDS.iter().map(|row| row.backend)
    }

    /// The backend that runs kernels in a language.
    pub fn of(language: Language) -> Self {
        let row = BACKENDS.iter().find(|row| row.languages.contains(&language));
        row.expect("every language has a backend").backend
    }

    pub fn properties(self) -> &'static Properties {
        &BACKENDS[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.properties().name
    }
}
