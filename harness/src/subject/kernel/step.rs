//! One built kernel of a job.

use qconform_reports::Probes;
use qconform_reports::internal::JobRecord;
use xxhash_rust::xxh3::xxh3_64;

use super::scrub::{self, Scrubber};
use super::{binding, dispatch, plain, scalars};
use crate::backend::{Buffer, Build, Device, Lane, Launch, LoopWitness, Program, Scalar};
use crate::clock::Clock;
use crate::job::{Call, Job};
use crate::source::{Kernel, Source};
use crate::stop::{Failure, Stop};
use crate::subject::Dispatch;

pub(super) struct BuiltKernel<'a> {
    pub job: &'a Job,
    pub kernel: &'a Kernel,
    pub program: Box<dyn Program + 'a>,
    /// A digest of the code with its includes.
    pub source_digest: u64,
    pub call: Call,
    /// The key of `set` for each of the interface's scalars.
    pub keys: Vec<Option<String>>,
    /// The scalars in open arrays, each with its key.
    pub arrays: Vec<(Scalar, String)>,
    /// Which of the job's buffers each binding gets.
    pub buffers: Vec<usize>,
    pub subgroup: Option<u32>,
    pub image_pixels: u64,
    /// An error if the kernel may need one and the device cannot build it.
    scrubber: Option<Result<Scrubber<'a>, Failure>>,
    /// As the scrubber, on a driver that ends long loops.
    pub witness: Option<Result<LoopWitness<'a>, Failure>>,
}

impl<'a> BuiltKernel<'a> {
    /// Without a `call`, it must have the plain interface.
    pub fn new(
        job: &'a Job,
        kernel: &'a Kernel,
        call: Option<&Call>,
        device: &'a dyn Device,
        probes: &Probes,
        clock: &Clock<'_>,
    ) -> Result<Self, Stop> {
        let limits = device.limits();
        let source = clock
            .build(|| Source::load(kernel))
            .map_err(|error| Failure::Build(error.to_string()))?;
        let spec = dispatch::specialisation(job, kernel, kernel.subgroup.or(limits.subgroup))?;
        let build = Build { kernel, source: &source, spec };
        let program = clock.build(|| device.build(&build))?;
        let interface = program.interface();
        let call = call.cloned().map_or_else(|| plain::call(interface, job, kernel), Ok)?;
        binding::validate(kernel, &call, interface)?;
        Ok(Self {
            job,
            kernel,
            source_digest: xxh3_64(source.code.bytes()),
            keys: scalars::keys(interface, &call)?,
            arrays: scalars::of_open_arrays(interface, &call)?,
            buffers: Vec::new(),
            subgroup: kernel.subgroup.or(interface.subgroup).or(limits.subgroup),
            image_pixels: limits.image_pixels,
            witness: probes.loop_cap.map(|_| clock.build(|| LoopWitness::build(device, &build))),
            scrubber: clock.build(|| Scrubber::of(device, &build, interface)),
            program,
            call,
        })
    }

    /// The keys of `set` that it takes.
    pub fn used_keys(&self) -> impl Iterator<Item = &String> {
        self.keys.iter().flatten().chain(self.arrays.iter().map(|(_, key)| key))
    }

    /// What poisons workgroup memory before this launch, if that is worth doing.
    pub fn scrubber(&self, dispatch: &Dispatch) -> Option<&Scrubber<'a>> {
        self.scrubber
            .as_ref()?
            .as_ref()
            .ok()
            .filter(|_| dispatch.group_count() <= scrub::MAX_GROUPS)
    }

    /// Those of the job's buffers that it binds, in its own order.
    pub fn own_buffers<'b>(&self, all: &[Buffer<'b>]) -> Vec<Buffer<'b>> {
        self.buffers.iter().map(|&at| all[at].clone()).collect()
    }

    /// What the backend is asked to do.
    pub fn launch<'b>(&self, dispatch: &Dispatch, mut buffers: Vec<Buffer<'b>>) -> Launch<'b> {
        let given = self.call.local.as_ref().map_or(1, |local| local.value.len());
        let fixed = self
            .program
            .interface()
            .local
            .and_then(|local| local.iter().rposition(|&size| size > 1));
        let dimensions =
            self.call.grid.value.formulas().len().max(given).max(fixed.map_or(1, |last| last + 1));
        let Dispatch { scalars, arrays, threads, local, .. } = dispatch.clone();
        for (binding, bytes) in arrays {
            buffers[binding] = holding(bytes);
        }
        Launch { buffers, scalars, threads, dimensions, local }
    }

    /// Launches it as one of several steps, and leaves in the job's buffers what they then hold.
    pub fn pass_on(
        &self,
        lane: &mut dyn Lane,
        dispatch: &Dispatch,
        all: &mut [Buffer<'_>],
    ) -> Result<(), Failure> {
        let after = lane.run(&self.launch(dispatch, self.own_buffers(all)))?;
        for (&at, bytes) in self.buffers.iter().zip(after) {
            if let Buffer::Data { .. } = all[at] {
                all[at] = holding(bytes.to_vec());
            }
        }
        Ok(())
    }

    /// Adds what is known of its build to a job's result.
    pub fn describe(&self, result: &mut JobRecord) {
        let interface = self.program.interface();
        result.entry.clone_from(&interface.entry);
        result.log += self.program.log();
        result.notes.extend_from_slice(self.program.notes());
        if let Some(Err(why)) = &self.scrubber {
            result.not_run.push(format!("poisoning of workgroup memory: {why}"));
        }
        if let Some(Err(why)) = &self.witness {
            result
                .not_run
                .push(format!("the check for endless loops, which this driver ends: {why}"));
        }
        for binding in interface.bindings.iter().filter(|binding| binding.length_queried) {
            let last = self.call.bind.value[binding.index].last();
            if let Some(item) = last.filter(|item| item.operand().is_some() || item.is_written()) {
                let (label, what) = (
                    item.label(self.job.scheme),
                    if item.is_written() { "writes" } else { "reads" },
                );
                result.not_run.push(format!(
                    "overruns of {label} went unchecked: the kernel queries the buffer's length, \
                     so no guard can catch {what} behind it"
                ));
            }
        }
    }
}

fn holding(bytes: Vec<u8>) -> Buffer<'static> {
    Buffer::Data {
        bytes: bytes.len().next_multiple_of(4),
        fill: 0,
        patches: vec![(0, bytes.into())],
    }
}
