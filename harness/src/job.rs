//! A job: one kernel and one scheme, with all that its manifest says about calling it.
//!
//! Jobs are plain data. They travel to workers as JSON.

use std::collections::BTreeMap;
use std::path::PathBuf;

use qconform_reference::{Deviations, Output, Scheme};
use serde::{Deserialize, Serialize};

use crate::backend::Backend;
use crate::formula::Formula;
use crate::input_error::{Place, Placed};

/// One kernel, to be checked on one scheme.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Readable, unique in a run, and the same on every device.
    pub id: String,
    /// The kernel's label in reports.
    pub name: String,
    /// Where the manifest defines this job. `None` for a bare kernel file.
    pub place: Option<Place>,
    pub subject: SubjectSpec,
    pub op: Op,
    #[serde(with = "scheme_name")]
    pub scheme: &'static Scheme,
    /// The scheme's tag, if the manifest gives a number.
    pub tag: Option<i64>,
    /// `None` is the plain interface, which is settled after reflection.
    pub call: Option<Call>,
    /// Deviations allowed beyond the default ones.
    #[serde(with = "deviation_names")]
    pub allow: Deviations,
    pub known: Vec<Known>,
}

/// The code under test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum SubjectSpec {
    Kernel(Kernel),
    /// A program that reads blocks on its standard input and writes f32 to its standard output.
    Exec {
        program: PathBuf,
        args: Vec<String>,
    },
    /// A C function `(const void *blocks, float *out, int64_t elements)`.
    Library {
        path: PathBuf,
        symbol: String,
    },
}

/// A kernel's source file and how it is built. Placeholders are already replaced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Kernel {
    pub path: PathBuf,
    pub backend: Backend,
    pub entry: Option<String>,
    pub include: Vec<PathBuf>,
    /// `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    pub options: Vec<String>,
    /// Values by specialisation constant id or override name. They may use `subgroup`.
    pub spec: BTreeMap<String, Placed<Setting>>,
    pub subgroup: Option<u32>,
    pub float_controls: Vec<FloatControl>,
}

impl Kernel {
    /// A file that is built with no settings.
    pub fn bare(path: impl Into<PathBuf>, backend: Backend) -> Self {
        Self {
            path: path.into(),
            backend,
            entry: None,
            include: Vec::new(),
            defines: Vec::new(),
            options: Vec::new(),
            spec: BTreeMap::new(),
            subgroup: None,
            float_controls: Vec::new(),
        }
    }
}

/// A Vulkan execution mode for floats of one width, added where the device offers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FloatControl {
    pub mode: FloatMode,
    pub width: u32,
}

/// The execution modes of `VK_KHR_shader_float_controls`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum FloatMode {
    DenormPreserve,
    DenormFlushToZero,
    SignedZeroInfNanPreserve,
    RoundingModeRte,
    RoundingModeRtz,
}

/// What a kernel must produce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Op {
    Dequant,
    GetRows,
    MatVec,
    Repack,
    Scales,
}

/// How a host calls a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    /// One list of items per buffer, in binding order.
    pub bind: Placed<Vec<Vec<Item>>>,
    /// Scalars by name, by `@offset`, or `*` for the rest.
    pub set: BTreeMap<String, Placed<Setting>>,
    pub grid: Placed<Grid>,
    /// The OpenCL local size.
    pub local: Option<Placed<Vec<Formula>>>,
    #[serde(with = "output_name")]
    pub output: Output,
    /// The type of `x`: f32 or f16.
    #[serde(with = "output_name")]
    pub activations: Output,
    /// The kernel adds to its output, which therefore starts as zeros.
    pub zeroed: bool,
    /// Zero bytes that the host promises behind an input.
    pub padding: BTreeMap<Tensor, u64>,
    /// Bytes from one block to the next.
    pub block_stride: usize,
    /// Where each of the scheme's fields lies in a block of `block_stride` bytes.
    pub field_offsets: Vec<usize>,
    /// What shapes, offsets and strides must be multiples of, by variable name (`rows`, `blocks`,
    /// `dst.offset`). Never zero.
    pub multiple: BTreeMap<String, u64>,
    /// The greatest values that the kernel takes, by variable name.
    pub maximum: BTreeMap<String, u64>,
    /// In `get_rows`, `ids` may have fewer batches than the source.
    pub broadcast: bool,
    /// An input's strides need not rise from one dimension to the next.
    pub permuted: bool,
    /// The kernel computes in f16 on purpose.
    pub f16_precision: bool,
}

/// The value of a scalar or a specialisation constant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Setting {
    Formula(Formula),
    Float(f64),
}

/// One to three formulas that size a launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Grid {
    Threads(Vec<Formula>),
    Groups(Vec<Formula>),
}

/// The tensors of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tensor {
    Src,
    Dst,
    X,
    Ids,
}

/// Something that a buffer holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Item {
    Tensor(Tensor),
    /// One field of every block of `src` or `dst`. `field` indexes the scheme's fields.
    Plane {
        of: Tensor,
        field: usize,
        steps: Vec<Reorder>,
    },
    /// Each group's scale, once for every `per` elements.
    Scales {
        per: usize,
    },
    /// Each group's minimum, once for every `per` elements.
    Mins {
        per: usize,
    },
    /// A table of the reference, by name.
    Table(String),
    /// The buffer that holds the scalars.
    Params,
    Unused,
    /// Bytes of OpenCL local memory.
    Local(Formula),
}

/// A reordering of a plane. Its sizes divide the field's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reorder {
    Unshuffle {
        bits: usize,
        run: usize,
    },
    /// Within each tile of that many rows, or else each batch.
    Transpose {
        unit: usize,
        tile: Option<usize>,
    },
}

/// An expected failure that applies to this job's scheme and entry point.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Known {
    pub reason: String,
    /// Part of a device's name, in any case.
    pub device: Option<String>,
    pub verdict: Option<qconform_reports::Verdict>,
    pub digest: Option<String>,
}

impl Job {
    /// The backend that runs this job.
    pub fn backend(&self) -> Backend {
        match &self.subject {
            SubjectSpec::Kernel(kernel) => kernel.backend,
            SubjectSpec::Exec { .. } => Backend::Exec,
            SubjectSpec::Library { .. } => Backend::Library,
        }
    }
}

impl Op {
    pub const ALL: [Self; 5] =
        [Self::Dequant, Self::GetRows, Self::MatVec, Self::Repack, Self::Scales];

    /// The name in manifests, on the command line and in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dequant => "dequant",
            Self::GetRows => "get_rows",
            Self::MatVec => "mat_vec",
            Self::Repack => "repack",
            Self::Scales => "scales",
        }
    }

    /// Whether the operation involves this tensor.
    pub fn has(self, tensor: Tensor) -> bool {
        match tensor {
            Tensor::Src | Tensor::Dst => true,
            Tensor::X => self == Self::MatVec,
            Tensor::Ids => self == Self::GetRows,
        }
    }
}

impl Tensor {
    pub const ALL: [Self; 4] = [Self::Src, Self::Dst, Self::X, Self::Ids];

    /// The name in bindings and formulas.
    pub fn name(self) -> &'static str {
        match self {
            Self::Src => "src",
            Self::Dst => "dst",
            Self::X => "x",
            Self::Ids => "ids",
        }
    }
}

impl Item {
    /// The tensor that this item is, or is a part of.
    pub fn tensor(&self) -> Option<Tensor> {
        match self {
            Self::Tensor(tensor) | Self::Plane { of: tensor, .. } => Some(*tensor),
            Self::Scales { .. } | Self::Mins { .. } => Some(Tensor::Dst),
            Self::Table(_) | Self::Params | Self::Unused | Self::Local(_) => None,
        }
    }

    /// Whether the kernel writes it.
    pub fn is_output(&self) -> bool {
        self.tensor() == Some(Tensor::Dst)
    }

    /// The item as a manifest names it, without reorderings.
    pub fn label(&self, job: &Job) -> String {
        match self {
            Self::Tensor(tensor) => tensor.name().to_owned(),
            Self::Plane { of, field, .. } => {
                format!("{}.{}", of.name(), job.scheme.fields[*field].name)
            }
            Self::Scales { .. } => "scales".to_owned(),
            Self::Mins { .. } => "mins".to_owned(),
            Self::Table(name) => format!("table:{name}"),
            Self::Params => "params".to_owned(),
            Self::Unused => "unused".to_owned(),
            Self::Local(_) => "local".to_owned(),
        }
    }
}

impl Call {
    /// The size of one block or element of a tensor.
    pub fn item_bytes(&self, op: Op, tensor: Tensor) -> usize {
        match tensor {
            Tensor::Src => self.block_stride,
            Tensor::Dst if op == Op::Repack => self.block_stride,
            Tensor::Dst => self.output.bytes(),
            Tensor::X => self.activations.bytes(),
            Tensor::Ids => 4,
        }
    }
}

impl Grid {
    /// The formula of each dimension.
    pub fn formulas(&self) -> &[Formula] {
        match self {
            Self::Threads(formulas) | Self::Groups(formulas) => formulas,
        }
    }
}

pub(crate) mod scheme_name {
    use qconform_reference::Scheme;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(scheme: &&Scheme, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(scheme.name)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<&'static Scheme, D::Error> {
        let name = String::deserialize(from)?;
        Scheme::named(&name).ok_or_else(|| Error::custom(format!("unknown scheme `{name}`")))
    }
}

mod output_name {
    use qconform_reference::Output;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(output: &Output, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(output.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Output, D::Error> {
        let name = String::deserialize(from)?;
        [Output::F32, Output::F16, Output::Bf16, Output::I32]
            .into_iter()
            .find(|output| output.name() == name)
            .ok_or_else(|| Error::custom(format!("unknown type `{name}`")))
    }
}

pub(crate) mod deviation_names {
    use qconform_reference::{Deviation, Deviations};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(set: &Deviations, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(set.iter().map(Deviation::name))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Deviations, D::Error> {
        let unknown = |name| Error::custom(format!("unknown deviation `{name}`"));
        let names = Vec::<String>::deserialize(from)?;
        names.iter().map(|name| Deviation::named(name).ok_or_else(|| unknown(name))).collect()
    }
}
