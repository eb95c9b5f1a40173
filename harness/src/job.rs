//! A job: one kernel and one scheme, with all that its manifest says about calling it.
//!
//! Jobs are plain data. They travel to workers as JSON.

mod item;
mod served;

use std::collections::BTreeMap;
use std::path::PathBuf;

use qconform_reference::internal::{Arithmetic, Width};
use qconform_reference::{Deviation, Deviations, Output, Scheme};
use serde::{Deserialize, Serialize};
use serde_with::serde_conv;

pub(crate) use self::item::{Form, Item, Passed, Reorder};
pub(crate) use self::served::{PythonFunction, Served, Server};
use crate::backend::Backend;
use crate::case::{Holds, Operand, Var};
use crate::formula::{Formula, Setting};
use crate::ggml::Engine;
use crate::input_error::{Place, Placed};
use crate::op::{self, EngineForm, Op, activations};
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
    /// The scheme of attention's values. In any other operation it is `scheme`.
    #[serde(with = "SchemeName")]
    pub values: &'static Scheme,
    /// For an engine: which of the operation's forms, by its place among them.
    pub form: usize,
    /// The scheme's tag, if the manifest gives a number.
    pub tag: Option<i64>,
    /// `None` is the plain interface, which is settled after reflection.
    pub call: Option<Call>,
    /// The kernels that are launched before the subject's own, in order.
    pub earlier: Vec<Step>,
    /// Deviations allowed beyond the default ones.
    #[serde(with = "DeviationNames")]
    pub allow: Deviations,
    /// A kernel's arithmetic, or the narrowest that an engine may have, if the manifest says.
    #[serde(with = "ArithmeticWords")]
    pub arithmetic: Option<Arithmetic>,
    pub known: Vec<Known>,
    /// Beside other jobs, it runs only if its backend is asked for.
    pub on_request: bool,
    /// What the user should know of the manifest. Workers are not told.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// One of several kernels in a job. What holds for the whole job is the same in every step's call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub kernel: Kernel,
    pub call: Call,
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
    Served(Served),
}

/// A kind of subject. Users choose among these with `--backend`, and job ids start with their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SubjectKind {
    Kernel(Backend),
    Program,
    Library,
    Engine,
    /// A program that stays.
    Server,
    Python,
}

/// How a host calls a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    /// One list of items per buffer, in binding order.
    pub bind: Placed<Vec<Vec<Item>>>,
    /// Scalars by name, by `@offset`, or `*` for the rest.
    pub set: BTreeMap<String, Placed<Setting>>,
    pub grid: Placed<Grid>,
    /// The local size, in OpenCL and CUDA.
    pub local: Option<Placed<Vec<Formula>>>,
    #[serde(with = "OutputName")]
    pub output: Output,
    /// The scheme of `x`.
    #[serde(with = "SchemeName")]
    pub activations: &'static Scheme,
    /// The size of a row index.
    pub index_bytes: usize,
    /// The buffers that pass from one step to the next, by name.
    pub named: BTreeMap<String, Passed>,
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
    /// One operand may have fewer batches than another, and serve several of them.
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

    /// The kernel of every step, in order.
    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.earlier.iter().map(|step| &step.kernel).chain(self.kernel())
    }

    /// The call of every step, in order. A kernel with the plain interface has none.
    pub fn calls(&self) -> impl Iterator<Item = &Call> + Clone {
        self.earlier.iter().map(|step| &step.call).chain(&self.call)
    }

    /// Every item that a step binds, with what each named buffer should come to hold.
    pub fn items(&self) -> impl Iterator<Item = &Item> + Clone {
        self.calls().flat_map(|call| call.bind.value.iter().flatten()).map(Item::content)
    }

    /// The operation as this job is checked. A kernel that has no use for what matrix products add
    /// keeps the inputs that were written for it.
    pub fn checked_op(&self) -> Op {
        if self.engine().is_some() {
            return self.engine_form().op;
        }
        if let Some(indexed) = self.op.with_indices() {
            let is_bound = |ids| self.items().any(|item| *item == Item::Operand(ids));
            return if indexed.holding(Holds::Indices).is_some_and(is_bound) {
                indexed
            } else {
                self.op
            };
        }
        let Some(product) = self.op.as_product() else { return self.op };
        let Some(call) = &self.call else { return product };
        let own = product.facts().own_extents.map_or(&[][..], |own| &own.variables);
        let is_special = |item: &Item| matches!(item, Item::Activations { .. });
        let needs_product = self.arithmetic.is_some()
            || self.served().is_some()
            || !self.scheme.is_quantised()
            || !matches!(
                activations::float_type(call.activations),
                Some(Output::F32 | Output::F16)
            )
            || !self.optional_inputs().is_empty()
            || self.items().any(is_special)
            || self.calls().flat_map(Call::variables).any(|var| own.contains(&var));
        if needs_product { product } else { self.op }
    }

    /// How an engine is asked for the operation.
    pub fn engine_form(&self) -> EngineForm {
        self.op.engine_forms()[self.form]
    }

    /// What tells it from other jobs of the same subject, operation and scheme, if anything does.
    pub fn distinction(&self) -> Option<String> {
        let form = self.engine().map(|_| self.engine_form().name).filter(|name| !name.is_empty());
        form.map(str::to_owned)
            .or((self.values != self.scheme).then(|| format!("v_{}", self.values)))
    }

    /// Those of the operation's optional inputs that a step binds.
    pub fn optional_inputs(&self) -> Vec<Operand> {
        let addends =
            self.op.specs().filter(|spec| spec.holds == Holds::Addends).map(|spec| spec.operand);
        addends
            .filter(|&operand| self.items().any(|item| *item == Item::Operand(operand)))
            .collect()
    }

    /// A kernel's arithmetic: what its manifest says, and what follows from that.
    pub fn declared_arithmetic(&self) -> Arithmetic {
        let in_f16 = self.call.as_ref().is_some_and(|call| call.f16_precision);
        let sum = if in_f16 { Width::F16 } else { Width::F32 };
        // A function that returns a narrow type mostly multiplies in it.
        let output = self.served().and(self.call.as_ref()).map(|call| call.output.name());
        let factors = output.and_then(Width::named).unwrap_or_default();
        let Arithmetic { mut x, weights, sum } =
            self.arithmetic.unwrap_or(Arithmetic { x: factors, weights: factors, sum });
        // A step that quantises or converts the activations narrows them.
        for item in self.items() {
            if let Item::Activations { scheme, .. } = item
                && self.call.as_ref().is_some_and(|call| call.activations != *scheme)
            {
                x = x.max(Width::named(scheme.name).unwrap_or(Width::Q8(scheme.block_len)));
            }
        }
        // Nothing wider than the sum can show in it.
        Arithmetic { x: x.max(sum), weights: weights.max(sum), sum }
    }

    /// Whether the arithmetic of its products is found by trial, so that the manifest's is only a limit.
    /// Probes cannot see through a result that is rounded, and do not look for bf16 weights or sums.
    pub fn finds_arithmetic(&self) -> bool {
        let Arithmetic { weights, sum, .. } = self.declared_arithmetic();
        let is_rounded = self.call.as_ref().is_some_and(|call| call.output != Output::F32);
        let is_hidden = is_rounded || [weights, sum].contains(&Width::Bf16);
        self.engine().is_some() || (self.served().is_some() && !is_hidden)
    }

    pub fn engine(&self) -> Option<&Engine> {
        if let SubjectSpec::Engine(engine) = &self.subject { Some(engine) } else { None }
    }

    pub fn served(&self) -> Option<&Served> {
        if let SubjectSpec::Served(served) = &self.subject { Some(served) } else { None }
    }

    pub fn kind(&self) -> SubjectKind {
        match &self.subject {
            SubjectSpec::Kernel(kernel) => SubjectKind::Kernel(Backend::of(kernel.language)),
            SubjectSpec::Engine(_) => SubjectKind::Engine,
            SubjectSpec::Exec { .. } => SubjectKind::Program,
            SubjectSpec::Library { .. } => SubjectKind::Library,
            SubjectSpec::Served(Served { server: Server::Python(_), .. }) => SubjectKind::Python,
            SubjectSpec::Served(_) => SubjectKind::Server,
        }
    }

    /// The kernel's entry point if one is chosen, or the library's or the module's function.
    pub fn entry(&self) -> Option<&str> {
        match &self.subject {
            SubjectSpec::Kernel(kernel) => kernel.entry.as_deref(),
            SubjectSpec::Library { symbol, .. } => Some(symbol),
            SubjectSpec::Served(Served { server: Server::Python(python), .. }) => {
                Some(&python.function)
            }
            SubjectSpec::Exec { .. } | SubjectSpec::Engine(_) | SubjectSpec::Served(_) => None,
        }
    }
}

impl SubjectKind {
    pub fn all() -> impl Iterator<Item = Self> {
        Backend::all().map(Self::Kernel).chain([
            Self::Program,
            Self::Library,
            Self::Engine,
            Self::Server,
            Self::Python,
        ])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel(backend) => backend.name(),
            Self::Program => "exec",
            Self::Library => "library",
            Self::Engine => "ggml",
            Self::Server => "serve",
            Self::Python => "python",
        }
    }

    /// `None` for a subject that is no kernel.
    pub fn backend(self) -> Option<Backend> {
        if let Self::Kernel(backend) = self { Some(backend) } else { None }
    }

    /// Whether the subject runs in a process of its own, so that its crash leaves the worker sound.
    pub fn runs_apart(self) -> bool {
        self == Self::Program || self.is_served()
    }

    /// Whether it is a program that stays, or a function that such a program serves.
    pub fn is_served(self) -> bool {
        matches!(self, Self::Server | Self::Python)
    }

    /// Whether a crash comes back as an error, and is harmless enough to be repeated.
    pub fn contains_faults(self) -> bool {
        self.backend().is_some_and(|backend| backend.properties().contains_faults)
    }

    /// Whether a stray store can land in the worker's own memory, or in its later buffers.
    pub fn can_damage_worker(self, is_gpu: bool) -> bool {
        match self.backend() {
            Some(backend) => backend.properties().has_unchecked_stores && !is_gpu,
            None => !self.runs_apart(),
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
            activations: activations::schemes()[0],
            index_bytes: size_of::<i32>(),
            named: BTreeMap::new(),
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

    /// Every mention of a variable in the grid or in a scalar's value.
    pub fn variables(&self) -> impl Iterator<Item = Var> {
        let set = self.set.values().filter_map(|setting| setting.value.formula());
        self.grid.value.formulas().iter().chain(set).flat_map(Formula::variables)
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
