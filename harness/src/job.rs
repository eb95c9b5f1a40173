//! A job: one kernel and one scheme, with all that its manifest says about calling it.
//!
//! Jobs are plain data. They travel to workers as JSON.

use std::collections::BTreeMap;
use std::path::PathBuf;

use qconform_reference::internal::Arithmetic;
use qconform_reference::{Deviation, Deviations, Output, Scheme};
use serde::{Deserialize, Serialize};
use serde_with::serde_conv;

use crate::backend::Backend;
use crate::case::{DST, Operand};
use crate::formula::{Formula, Setting};
use crate::ggml::Engine;
use crate::input_error::{Place, Placed};
use crate::op::{self, Op};
use crate::source::Kernel;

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
    #[serde(with = "OpName")]
    pub op: Op,
    #[serde(with = "SchemeName")]
    pub scheme: &'static Scheme,
    /// The scheme's tag, if the manifest gives a number.
    pub tag: Option<i64>,
    /// `None` is the plain interface, which is settled after reflection.
    pub call: Option<Call>,
    /// Deviations allowed beyond the default ones.
    #[serde(with = "DeviationNames")]
    pub allow: Deviations,
    /// The narrowest arithmetic that an engine's product may have, if the manifest says.
    #[serde(with = "ArithmeticWords")]
    pub arithmetic: Option<Arithmetic>,
    pub known: Vec<Known>,
    /// What the user should know of the manifest. Workers are not told.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// The code under test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum SubjectSpec {
    Kernel(Kernel),
    Engine(Engine),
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

/// A kind of subject. Users choose among these with `--backend`, and job ids start with their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SubjectKind {
    Kernel(Backend),
    Program,
    Library,
    Engine,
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
    #[serde(with = "OutputName")]
    pub output: Output,
    /// The type of `x`: f32 or f16.
    #[serde(with = "OutputName")]
    pub activations: Output,
    /// The kernel adds to its output, which therefore starts as zeros.
    pub zeroed: bool,
    /// Zero bytes that the host promises behind an input, by its name.
    pub padding: BTreeMap<String, u64>,
    /// Bytes from one block to the next.
    pub block_stride: usize,
    /// Where each of the scheme's fields lies in a block of `block_stride` bytes.
    pub field_offsets: Vec<usize>,
    /// What shapes, offsets and strides must be multiples of, by variable name (`rows`, `blocks`,
    /// `dst.offset`). Never zero.
    pub multiple: BTreeMap<String, u64>,
    /// The greatest values that the kernel takes, by variable name.
    pub maximum: BTreeMap<String, u64>,
    /// The operand with extents of its own may have fewer batches than the source.
    pub broadcast: bool,
    /// An input's strides need not rise from one dimension to the next.
    pub permuted: bool,
    /// The kernel computes in f16 on purpose.
    pub f16_precision: bool,
}

/// One to three formulas that size a launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Grid {
    Threads(Vec<Formula>),
    Groups(Vec<Formula>),
}

/// Something that a buffer holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Item {
    Operand(#[serde(with = "OperandName")] Operand),
    /// One field of every block of `src` or `dst`. `field` indexes the scheme's fields.
    Plane {
        #[serde(with = "OperandName")]
        of: Operand,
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
    pub fn kernel(&self) -> Option<&Kernel> {
        if let SubjectSpec::Kernel(kernel) = &self.subject { Some(kernel) } else { None }
    }

    pub fn engine(&self) -> Option<&Engine> {
        if let SubjectSpec::Engine(engine) = &self.subject { Some(engine) } else { None }
    }

    pub fn kind(&self) -> SubjectKind {
        match &self.subject {
            SubjectSpec::Kernel(kernel) => SubjectKind::Kernel(Backend::of(kernel.language)),
            SubjectSpec::Engine(_) => SubjectKind::Engine,
            SubjectSpec::Exec { .. } => SubjectKind::Program,
            SubjectSpec::Library { .. } => SubjectKind::Library,
        }
    }

    /// The kernel's entry point if one is chosen, or the library's function.
    pub fn entry(&self) -> Option<&str> {
        match &self.subject {
            SubjectSpec::Kernel(kernel) => kernel.entry.as_deref(),
            SubjectSpec::Library { symbol, .. } => Some(symbol),
            SubjectSpec::Exec { .. } | SubjectSpec::Engine(_) => None,
        }
    }
}

impl SubjectKind {
    pub fn all() -> impl Iterator<Item = Self> {
        Backend::all().map(Self::Kernel).chain([Self::Program, Self::Library, Self::Engine])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel(backend) => backend.name(),
            Self::Program => "exec",
            Self::Library => "library",
            Self::Engine => "ggml",
        }
    }

    /// `None` for a subject that is no kernel.
    pub fn backend(self) -> Option<Backend> {
        if let Self::Kernel(backend) = self { Some(backend) } else { None }
    }

    /// Whether the subject runs in a process of its own, so that its crash leaves the worker sound.
    pub fn runs_apart(self) -> bool {
        self == Self::Program
    }

    /// Whether a stray store can land in the worker's own memory, or in its later buffers.
    pub fn can_damage_worker(self, is_gpu: bool) -> bool {
        match self.backend() {
            Some(backend) => backend.properties().has_unchecked_stores && !is_gpu,
            None => !self.runs_apart(),
        }
    }
}

impl Item {
    /// The operand that this item is, or is a part of.
    pub fn operand(&self) -> Option<Operand> {
        match self {
            Self::Operand(operand) | Self::Plane { of: operand, .. } => Some(*operand),
            Self::Scales { .. } | Self::Mins { .. } => Some(DST),
            Self::Table(_) | Self::Params | Self::Unused | Self::Local(_) => None,
        }
    }

    /// Whether the subject writes it.
    pub fn is_output(&self) -> bool {
        self.operand() == Some(DST)
    }

    /// The item as a manifest names it, without reorderings.
    pub fn label(&self, scheme: &Scheme) -> String {
        match self {
            Self::Operand(operand) => operand.to_string(),
            Self::Plane { of, field, .. } => format!("{of}.{}", scheme.fields[*field].name),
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
    /// The default of every key, with nothing bound and no grid yet.
    pub fn new(scheme: &Scheme, place: Option<&Place>) -> Self {
        Self {
            bind: Placed { value: Vec::new(), place: place.cloned() },
            set: BTreeMap::new(),
            grid: Placed { value: Grid::Threads(Vec::new()), place: place.cloned() },
            local: None,
            output: Output::F32,
            activations: Output::F32,
            zeroed: false,
            padding: BTreeMap::new(),
            block_stride: scheme.block_bytes,
            field_offsets: scheme.fields.iter().map(|field| field.offset).collect(),
            multiple: BTreeMap::new(),
            maximum: BTreeMap::new(),
            broadcast: true,
            permuted: true,
            f16_precision: false,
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

// These travel by name. The other side is the same program, so it knows every name.
const UNKNOWN: &str = "unknown name";
serde_conv!(SchemeName, &'static Scheme, |scheme: &&Scheme| scheme.name, |name: String| {
    Scheme::named(&name).ok_or(UNKNOWN)
});
serde_conv!(OpName, Op, |op: &Op| op.name(), |name: String| {
    Op::ALL.iter().copied().find(|op| op.name() == name).ok_or(UNKNOWN)
});
serde_conv!(OperandName, Operand, |operand: &Operand| operand.name, |name: String| {
    op::operand(&name).ok_or(UNKNOWN)
});
serde_conv!(OutputName, Output, |output: &Output| output.name(), |name: String| {
    Output::ALL.into_iter().find(|output| output.name() == name).ok_or(UNKNOWN)
});
serde_conv!(
    DeviationNames,
    Deviations,
    |set: &Deviations| Vec::from_iter(set.iter().map(Deviation::name)),
    |names: Vec<String>| names
        .iter()
        .map(|name| Deviation::named(name).ok_or(UNKNOWN))
        .collect::<Result<_, _>>()
);
serde_conv!(
    ArithmeticWords,
    Option<Arithmetic>,
    |limit: &Option<Arithmetic>| limit.map(|limit| limit.to_string()),
    |words: Option<String>| words.map(|words| words.parse()).transpose()
);
