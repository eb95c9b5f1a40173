//! A built kernel together with the way to call it: everything needed to run one case.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Instant;

use qconform_reference::internal::{Precision, Terms};
use qconform_reports::Probes;
use xxhash_rust::xxh3::xxh3_64;

use super::allowance::Allowance;
use super::case::Case;
use super::clock::Clock;
use super::freedom::{Freedom, lcm};
use super::guards::{self, Poison, Stray};
use super::layout::Layout;
use super::loops::LoopCap;
use super::scrub::{self, Scrubber};
use super::shape::Shape;
use super::view::filled;
use super::{Events, binding, scalars, transfer};
use crate::backend::{
    Binding, Build, Device, Failure, Interface, Lane, Launch, Limits, LoopWitness, Number, Program,
};
use crate::formula::Var;
use crate::input_error::InputError;
use crate::job::{Call, Item, Job, Op, SubjectSpec, Tensor};
use crate::plain;
use crate::source::{Code, Source};

/// Outside the real sizes, buffers stay under this, so that workers stay within their memory.
const MAX_HOST_BYTES: u64 = 128 << 20;
const MAX_GPU_BYTES: u64 = 1 << 30;
/// Far above any planned shape, and far below where its sizes could overflow.
const MAX_BLOCKS: u64 = 1 << 40;

/// A kernel that is ready to be given cases.
pub(crate) struct Rig<'a> {
    pub job: &'a Job,
    pub program: Box<dyn Program + 'a>,
    /// A digest of the code with its includes; `None` for a program or a library.
    pub source_digest: Option<u64>,
    pub interface: Interface,
    pub call: Call,
    pub freedom: Freedom,
    pub allowance: Allowance,
    pub limits: Limits,
    /// The key of `set` for each of the interface's scalars.
    pub keys: Vec<Option<String>>,
    /// An error if the kernel may need one and the device cannot build it.
    pub(super) scrubber: Option<Result<Scrubber<'a>, Failure>>,
    pub(super) loop_cap: Option<LoopCap<'a>>,
    pub(super) keeps_f16_subnormals: bool,
    terms: OnceLock<Terms>,
    workgroup: usize,
    pub clock: Clock<'a>,
}

/// What a launch left behind.
pub(crate) struct Observation<'a> {
    /// Elements in order and without gaps; plain blocks in a repack.
    pub output: Cow<'a, [u8]>,
    pub strays: Vec<Stray>,
}

/// Why there is no observation.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The shape is past a limit of the device.
    Limit(String),
    /// The shape gives a value that the kernel cannot be passed. A smaller shape may not.
    Unfit(InputError),
    InputError(InputError),
    Failure(Failure),
}

impl Stop {
    /// The reason alone, without its place.
    pub fn words(&self) -> String {
        match self {
            Self::Limit(why) => why.clone(),
            Self::Unfit(mistake) | Self::InputError(mistake) => mistake.message.clone(),
            Self::Failure(failure) => failure.to_string(),
        }
    }
}

impl From<InputError> for Stop {
    fn from(mistake: InputError) -> Self {
        Self::InputError(mistake)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl<'a> Rig<'a> {
    /// Builds the job's kernel and holds its manifest against it.
    pub fn build(
        job: &'a Job,
        device: &'a dyn Device,
        probes: &Probes,
        strict: bool,
        events: Events<'a>,
    ) -> Result<Self, Stop> {
        let clock = Clock::new(events);
        let source = match &job.subject {
            SubjectSpec::Kernel(kernel) => Some(
                clock
                    .build(|| Source::load(kernel))
                    .map_err(|error| Failure::Build(error.to_string()))?,
            ),
            SubjectSpec::Exec { .. } | SubjectSpec::Library { .. } => None,
        };
        let spec = specialisation(job, device.limits())?;
        let build = Build { subject: &job.subject, source: source.as_ref(), spec };
        let program = clock.build(|| device.build(&build))?;
        let interface = program.interface().clone();
        let call = job.call.clone().map_or_else(|| plain::call(&interface, job), Ok)?;
        binding::validate(job, &call, &interface)?;
        let keys = scalars::keys(&interface, &call)?;
        let loop_cap = probes.loop_cap.map(|iterations| LoopCap {
            iterations,
            witness: clock.build(|| LoopWitness::build(device, job.backend(), &build)),
        });
        let mut rig = Self {
            job,
            program,
            scrubber: clock
                .build(|| Scrubber::of(device, job.backend(), source.as_ref()?, &interface)),
            source_digest: source.map(|source| match &source.code {
                Code::Text(text) => xxh3_64(text.as_bytes()),
                Code::Spirv(bytes) => xxh3_64(bytes),
            }),
            freedom: Freedom::of(job, &call, &interface, &keys)?,
            allowance: Allowance::new(job, call.output, probes, strict),
            limits: device.limits().for_kernel(&interface),
            loop_cap,
            keeps_f16_subnormals: probes.f16_subnormals == Some(true),
            terms: OnceLock::new(),
            workgroup: 64,
            interface,
            call,
            keys,
            clock,
        };
        // What the smallest shape cannot pass to the kernel, no shape can.
        match Layout::new(&rig, &rig.freedom.legal(Shape::matrix(1, 1))) {
            Ok(Layout { local: Some(local), .. }) => {
                rig.workgroup =
                    local.iter().fold(1, |all, &size| all.saturating_mul(size as usize));
                rig.workgroup = rig.workgroup.min(1 << 16);
            }
            Ok(_) => {}
            Err(Stop::Unfit(mistake)) => return Err(mistake.into()),
            Err(stop) => return Err(stop),
        }
        Ok(rig)
    }

    /// Lays a shape out, if the device can take it.
    pub fn layout(&self, shape: &Shape) -> Result<Layout, Stop> {
        self.layout_within(shape, self.limits.buffer_bytes)
    }

    /// As [`Self::layout`], for a shape that needs no more memory than every job may take, and
    /// no more loop iterations than the driver allows.
    pub fn modest_layout(&self, shape: &Shape) -> Result<Layout, Stop> {
        let ours = if self.limits.is_gpu { MAX_GPU_BYTES } else { MAX_HOST_BYTES };
        let layout = self.layout_within(shape, self.limits.buffer_bytes.min(ours))?;
        self.cap_in_reach(shape, &layout).map_or(Ok(layout), |cap| Err(Stop::Limit(cap.reason())))
    }

    fn layout_within(&self, shape: &Shape, most: u64) -> Result<Layout, Stop> {
        let too_large = || Stop::Limit(format!("a buffer holds at most {} MiB", most >> 20));
        // In floating point, since the shape of a replay folder can be anything.
        let counts = [shape.row_blocks, shape.rows.max(shape.ids[0]), shape.ne2, shape.ne3];
        if counts.iter().map(|&count| count as f64).product::<f64>() > most.min(MAX_BLOCKS) as f64 {
            return Err(too_large());
        }
        let layout = Layout::new(self, shape)?;
        if layout.sizes.iter().any(|&size| size as u64 > most) {
            return Err(too_large());
        }
        let mut groups = layout.groups().into_iter().zip(self.limits.groups);
        match groups.find(|(groups, limit)| groups > limit) {
            Some((_, limit)) => {
                Err(Stop::Limit(format!("a grid dimension holds at most {limit} groups")))
            }
            None => Ok(layout),
        }
    }

    /// The bytes in one step of a tensor's offset or stride.
    pub fn step(&self, tensor: Tensor, var: Var) -> usize {
        lcm(self.call.item_bytes(self.job.op, tensor), self.freedom.multiple(var))
    }

    /// The type that the manifest says the kernel computes in.
    pub fn precision(&self) -> Precision {
        if self.call.f16_precision { Precision::F16 } else { Precision::F32 }
    }

    /// How large the terms can be that the kernel forms.
    pub fn terms(&self) -> Terms {
        *self.terms.get_or_init(|| Terms::of(self.job.scheme, self.precision()))
    }

    /// Launches the kernel once.
    pub fn run<'lane>(
        &self,
        lane: &'lane mut dyn Lane,
        case: &Case,
        poison: Poison,
    ) -> Result<Observation<'lane>, Stop> {
        let layout = self.layout(&case.shape)?;
        if let Some(Ok(scrubber)) = &self.scrubber
            && layout.group_count() <= scrub::MAX_GROUPS
        {
            self.clock.launch(|| scrubber.run())?;
        }
        self.observe(lane, &layout, case, poison)
    }

    /// As [`Self::run`], on the workgroup memory that the last launch left. A kernel that reads it
    /// too early may then be right by luck, which shows it to be flaky.
    pub(super) fn repeat<'lane>(
        &self,
        lane: &'lane mut dyn Lane,
        case: &Case,
        poison: Poison,
    ) -> Result<Observation<'lane>, Stop> {
        self.observe(lane, &self.layout(&case.shape)?, case, poison)
    }

    fn observe<'lane>(
        &self,
        lane: &'lane mut dyn Lane,
        layout: &Layout,
        case: &Case,
        poison: Poison,
    ) -> Result<Observation<'lane>, Stop> {
        let launch = self.launch(layout, case, poison);
        let started = Instant::now();
        let after = self.clock.launch(|| lane.run(&launch))?;
        self.clock.note_launch(self.decoded_elements(&case.shape), started.elapsed());
        Ok(Observation {
            output: transfer::output(self, layout, case, &after),
            strays: guards::strays(self.job, layout, &launch.buffers, &after),
        })
    }

    /// What the backend is asked to do for a case.
    pub fn launch<'case>(
        &self,
        layout: &Layout,
        case: &'case Case,
        poison: Poison,
    ) -> Launch<'case> {
        Launch {
            buffers: transfer::buffers(self, layout, case, poison),
            scalars: layout.scalars.clone(),
            threads: layout.threads,
            dimensions: self.dimensions(),
            local: layout.local,
        }
    }

    /// The output that a kernel which writes nothing would leave.
    pub fn untouched(&self, case: &Case, poison: Poison) -> Result<Vec<u8>, Stop> {
        let layout = self.layout(&case.shape)?;
        let word = |buffer| if self.call.zeroed { 0 } else { poison.word(buffer) };
        let sizes = layout.sizes.iter().enumerate();
        let buffers: Vec<_> = sizes.map(|(buffer, &size)| filled(0..size, word(buffer))).collect();
        let buffers: Vec<_> = buffers.iter().map(Vec::as_slice).collect();
        Ok(transfer::output(self, &layout, case, &buffers).into_owned())
    }

    pub fn binding(&self, buffer: usize) -> Option<&Binding> {
        self.interface.bindings.iter().find(|binding| binding.index == buffer)
    }

    /// Every item of every buffer.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.call.bind.value.iter().flatten()
    }

    /// Invocations in a workgroup; 64 where OpenCL chooses.
    pub fn workgroup(&self) -> usize {
        self.workgroup
    }

    /// How many dimensions the grid has.
    pub fn dimensions(&self) -> usize {
        let given = self.call.local.as_ref().map_or(1, |local| local.value.len());
        let fixed = self.interface.local.and_then(|local| local.iter().rposition(|&size| size > 1));
        self.call.grid.value.formulas().len().max(given).max(fixed.map_or(1, |last| last + 1))
    }

    /// How many elements the kernel has to go through.
    pub fn decoded_elements(&self, shape: &Shape) -> usize {
        let rows = if self.job.op == Op::GetRows { shape.ids[0] } else { shape.rows };
        shape.row_blocks * rows * shape.batches() * self.job.scheme.block_len
    }
}

/// The values of the job's specialisation constants.
fn specialisation(job: &Job, limits: &Limits) -> Result<BTreeMap<String, Number>, InputError> {
    let SubjectSpec::Kernel(kernel) = &job.subject else { return Ok(BTreeMap::new()) };
    let value = |setting| {
        scalars::number(setting, &|var| constant(job, limits, var)).map_err(|mistake| {
            mistake.help("`spec` is fixed at build time, so it cannot depend on the shape")
        })
    };
    kernel.spec.iter().map(|(key, setting)| Ok((key.clone(), value(setting)?))).collect()
}

/// The value of a variable that is the same in all of a job's launches.
pub(crate) fn constant(job: &Job, limits: &Limits, var: Var) -> Option<i64> {
    match (var, &job.subject) {
        (Var::BlockLen, _) => Some(job.scheme.block_len as i64),
        (Var::BlockBytes, _) => Some(job.scheme.block_bytes as i64),
        (Var::Tag, _) => job.tag,
        (Var::Subgroup, SubjectSpec::Kernel(kernel)) => {
            kernel.subgroup.or(limits.subgroup).map(i64::from)
        }
        _ => None,
    }
}
