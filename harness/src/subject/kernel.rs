//! A kernel on a backend, called as its manifest says.

mod binding;
mod constraints;
mod dispatch;
mod plain;
mod scalars;
mod scrub;

use std::collections::BTreeMap;
use std::mem;

use num_integer::lcm;
use qconform_reference::Output;
use qconform_reports::Probes;
use qconform_reports::internal::JobRecord;
use xxhash_rust::xxh3::xxh3_64;

use self::scrub::Scrubber;
use super::layout::Tail;
use super::{BuiltSubject, Lane, Layout, Storage, Subject};
use crate::backend::{
    self, BindingKind, Buffer, Build, Device, Interface, Launch, LoopWitness, Program,
};
use crate::case::Var;
use crate::clock::Clock;
use crate::job::{Call, Job};
use crate::op::{Characteristics, Contract};
use crate::source::{Kernel, Source};
use crate::stop::{Failure, Stop};

/// No device takes a larger workgroup, and guards and shapes are sized by it.
const MAX_WORKGROUP: usize = 1 << 16;

struct BuiltKernel<'a> {
    job: &'a Job,
    program: Box<dyn Program + 'a>,
    /// A digest of the code with its includes.
    source_digest: u64,
    call: Call,
    /// The key of `set` for each of the interface's scalars.
    keys: Vec<Option<String>>,
    subgroup: Option<u32>,
    /// An error if the kernel may need one and the device cannot build it.
    scrubber: Option<Result<Scrubber<'a>, Failure>>,
    /// As the scrubber, on a driver that ends long loops.
    witness: Option<Result<LoopWitness<'a>, Failure>>,
    clock: &'a Clock<'a>,
}

/// Builds the kernel and holds its manifest against it. `contract` starts one for a type of output.
pub(super) fn build<'a>(
    job: &'a Job,
    kernel: &Kernel,
    device: &'a dyn Device,
    probes: &Probes,
    contract: impl Fn(Output) -> Contract,
    clock: &'a Clock<'a>,
) -> Result<BuiltSubject<'a>, Stop> {
    let limits = device.limits();
    let source =
        clock.build(|| Source::load(kernel)).map_err(|error| Failure::Build(error.to_string()))?;
    let spec = dispatch::specialisation(job, kernel, kernel.subgroup.or(limits.subgroup))?;
    let build = Build { kernel, source: &source, spec };
    let program = clock.build(|| device.build(&build))?;
    let interface = program.interface();
    let call = job.call.clone().map_or_else(|| plain::call(interface, job, kernel), Ok)?;
    binding::validate(kernel, &call, interface)?;
    let keys = scalars::keys(interface, &call)?;
    let mut contract = contract(call.output);
    contract.keeps_f16_subnormals = probes.f16_subnormals == Some(true);
    constraints::read(&mut contract, job, &call, interface, &keys)?;
    let characteristics = Characteristics {
        buffer_bytes: limits.buffer_bytes,
        groups: limits.groups,
        is_gpu: limits.is_gpu,
        subgroup: kernel.subgroup.or(interface.subgroup).or(limits.subgroup),
        loop_cap: probes.loop_cap,
        has_wide_grid: call.grid.value.formulas().len() > 1,
        lacks_block_count: job.call.is_none() && contract.constraints.multiple(Var::Blocks) > 1,
        ..Characteristics::HOST
    };
    let storage = storage(&call, interface);
    let code = Box::new(BuiltKernel {
        job,
        source_digest: xxh3_64(source.code.bytes()),
        subgroup: characteristics.subgroup,
        witness: probes.loop_cap.map(|_| clock.build(|| LoopWitness::build(device, &build))),
        scrubber: clock.build(|| Scrubber::of(device, &build, interface)),
        program,
        call,
        keys,
        clock,
    });
    let mut subject = BuiltSubject { contract, characteristics, storage, clock, code };
    // What the smallest shape cannot pass to the kernel, no shape can.
    match Layout::new(&subject, &subject.constraints.matrix(1, 1)) {
        Err(Stop::Unfit(error)) => Err(error.into()),
        layout => {
            if let Some(local) = layout?.dispatch.local {
                let invocations =
                    local.iter().fold(1_usize, |all, &size| all.saturating_mul(size as usize));
                subject.characteristics.workgroup = invocations.min(MAX_WORKGROUP);
            }
            Ok(subject)
        }
    }
}

fn storage(call: &Call, interface: &Interface) -> Storage {
    let tail = |index| match interface.bindings.iter().find(|binding| binding.index == index) {
        Some(binding) if binding.length_queried || binding.kind == BindingKind::Uniform => {
            let step = lcm(binding.element_bytes.max(1) as usize, 4);
            Tail { has_guard: false, step, least_bytes: binding.min_bytes as usize }
        }
        Some(binding) => Tail { least_bytes: binding.min_bytes as usize, ..Tail::GUARDED },
        None => Tail::GUARDED,
    };
    Storage {
        buffers: call.bind.value.iter().cloned().zip((0..).map(tail)).collect(),
        zeroed: call.zeroed,
        padding: call.padding.clone(),
        field_offsets: call.field_offsets.clone(),
        guard: None,
    }
}

impl BuiltKernel<'_> {
    /// What the backend is asked to do.
    fn launch<'b>(&self, layout: &Layout, buffers: Vec<Buffer<'b>>) -> Launch<'b> {
        let given = self.call.local.as_ref().map_or(1, |local| local.value.len());
        let fixed = self
            .program
            .interface()
            .local
            .and_then(|local| local.iter().rposition(|&size| size > 1));
        let dimensions =
            self.call.grid.value.formulas().len().max(given).max(fixed.map_or(1, |last| last + 1));
        let super::Dispatch { scalars, threads, local, .. } = layout.dispatch.clone();
        Launch { buffers, scalars, threads, dimensions, local }
    }
}

impl Subject for BuiltKernel<'_> {
    fn lane(&self) -> Result<Box<dyn Lane + '_>, Stop> {
        Ok(Box::new(KernelLane { kernel: self, lane: self.program.lane()? }))
    }

    fn complete(&self, contract: &Contract, layout: &mut Layout) -> Result<(), Stop> {
        self.evaluate(contract, layout)
    }

    fn forget(&self, layout: &Layout) -> Result<(), Stop> {
        match &self.scrubber {
            Some(Ok(scrubber)) if layout.dispatch.group_count() <= scrub::MAX_GROUPS => {
                Ok(self.clock.launch(|| scrubber.run())?)
            }
            _ => Ok(()),
        }
    }

    fn was_cut_short(
        &self,
        layout: &Layout,
        buffers: Vec<Buffer<'_>>,
    ) -> Option<Result<bool, Stop>> {
        let witness = self.witness.as_ref()?.as_ref().ok()?;
        Some(
            self.clock
                .launch(|| witness.was_cut_short(&self.launch(layout, buffers)))
                .map_err(Stop::from),
        )
    }

    fn describe(&self, result: &mut JobRecord) {
        let interface = self.program.interface();
        result.entry.clone_from(&interface.entry);
        result.source = Some(format!("{:016x}", self.source_digest));
        result.log = self.program.log().to_owned();
        result.notes = self.program.notes().to_vec();
        if let Some(Err(why)) = &self.scrubber {
            result.not_run.push(format!("poisoning of workgroup memory: {why}"));
        }
        if let Some(Err(why)) = &self.witness {
            result
                .not_run
                .push(format!("the check for endless loops, which this driver ends: {why}"));
        }
        for binding in interface.bindings.iter().filter(|binding| binding.length_queried) {
            if let Some(item) =
                self.call.bind.value[binding.index].last().filter(|item| item.operand().is_some())
            {
                let (label, what) = (
                    item.label(self.job.scheme),
                    if item.is_output() { "writes" } else { "reads" },
                );
                result.not_run.push(format!(
                    "overruns of {label} went unchecked: the kernel queries the buffer's length, \
                     so no guard can catch {what} behind it"
                ));
            }
        }
    }

    fn left_out(&self, contract: &Contract) -> Option<String> {
        let names: Vec<_> = constraints::unmentioned(contract).map(|var| var.to_string()).collect();
        (!names.is_empty())
            .then(|| format!("never varied, since no formula mentions them: {}", names.join(", ")))
    }

    fn used_keys(&self) -> Vec<String> {
        self.keys.iter().flatten().cloned().collect()
    }

    fn named_scalars(&self, layout: &Layout) -> BTreeMap<String, u64> {
        let all =
            self.program.interface().scalars.iter().zip(&layout.dispatch.scalars).zip(&self.keys);
        all.filter(|(_, key)| key.is_some())
            .map(|((scalar, bits), _)| (scalars::label(scalar), *bits))
            .collect()
    }
}

struct KernelLane<'a> {
    kernel: &'a BuiltKernel<'a>,
    lane: Box<dyn backend::Lane + Send + 'a>,
}

impl Lane for KernelLane<'_> {
    fn run(&mut self, layout: &Layout, buffers: &mut Vec<Buffer<'_>>) -> Result<Vec<&[u8]>, Stop> {
        let launch = self.kernel.launch(layout, mem::take(buffers));
        let after = self.lane.run(&launch);
        *buffers = launch.buffers;
        Ok(after?)
    }
}
