//! Kernels on a backend, called as their manifest says. A job has one, or several as its steps.

mod binding;
mod constraints;
mod dispatch;
mod divergence;
mod plain;
mod scalars;
mod scrub;
mod step;
mod wrong_step;

use std::collections::BTreeMap;
use std::mem;

use num_integer::lcm;
use qconform_reference::Output;
use qconform_reports::Probes;
use qconform_reports::internal::JobRecord;

use self::step::BuiltKernel;
use super::layout::Tail;
use super::{BuiltSubject, Lane, Layout, Storage, Subject};
use crate::backend::{self, BindingKind, Buffer, Device};
use crate::case::{Case, Var};
use crate::clock::Clock;
use crate::job::{Item, Job};
use crate::op::{Characteristics, Contract};
use crate::stop::{Failure, Stop};

/// No device takes a larger workgroup, and guards and shapes are sized by it.
const MAX_WORKGROUP: usize = 1 << 16;

/// The kernels of a job, in the order of their launches.
struct Kernels<'a> {
    job: &'a Job,
    steps: Vec<BuiltKernel<'a>>,
    device: &'a dyn Device,
    clock: &'a Clock<'a>,
}

/// Builds the kernels and holds the manifest against them. `contract` starts one for a type of output.
pub(super) fn build<'a>(
    job: &'a Job,
    device: &'a dyn Device,
    probes: &Probes,
    contract: impl Fn(Output) -> Contract,
    clock: &'a Clock<'a>,
) -> Result<BuiltSubject<'a>, Stop> {
    let calls = job.calls().map(Some).chain([None]);
    let built = job
        .kernels()
        .zip(calls)
        .map(|(kernel, call)| BuiltKernel::new(job, kernel, call, device, probes, clock));
    let mut steps = built.collect::<Result<Vec<_>, _>>()?;
    let storage = storage(&mut steps);
    let (last, limits) = (&steps[steps.len() - 1], device.limits());

    let mut contract = contract(last.call.output);
    contract.keeps_f16_subnormals = probes.f16_subnormals == Some(true);
    contract.stores_f16_subnormals =
        contract.keeps_f16_subnormals && probes.f16_output_flush == Some(false);
    constraints::read(&mut contract, job, &steps)?;
    let characteristics = Characteristics {
        buffer_bytes: limits.buffer_bytes,
        groups: limits.groups,
        is_gpu: limits.is_gpu,
        subgroup: last.subgroup,
        loop_cap: probes.loop_cap,
        has_wide_grid: steps.iter().all(|step| step.call.grid.value.formulas().len() > 1),
        lacks_block_count: job.call.is_none() && contract.constraints.multiple(Var::Blocks) > 1,
        ..Characteristics::HOST
    };
    let code = Box::new(Kernels { job, steps, device, clock });
    let mut subject = BuiltSubject { contract, characteristics, storage, clock, code };

    // What the smallest shape cannot pass to the kernel, no shape can.
    let layout = match Layout::new(&subject, &subject.constraints.matrix(1, 1)) {
        Err(Stop::Unfit(error)) => return Err(error.into()),
        layout => layout?,
    };
    let invocations = |local: [u32; 3]| {
        local.iter().fold(1_usize, |all, &size| all.saturating_mul(size as usize))
    };
    if let Some(most) =
        layout.dispatches().filter_map(|dispatch| dispatch.local).map(invocations).max()
    {
        subject.characteristics.workgroup = most.min(MAX_WORKGROUP);
    }
    Ok(subject)
}

/// The buffers of all steps, each of which is told its own. Those that hold the same data are one.
fn storage(steps: &mut [BuiltKernel<'_>]) -> Storage {
    let mut buffers: Vec<(Vec<Item>, Tail)> = Vec::new();
    for step in steps.iter_mut() {
        let earlier = buffers.len();
        for (index, items) in step.call.bind.value.iter().enumerate() {
            let tail = match step
                .program
                .interface()
                .bindings
                .iter()
                .find(|binding| binding.index == index)
            {
                Some(binding) if binding.length_queried || binding.kind == BindingKind::Uniform => {
                    let step = lcm(binding.element_bytes.max(1) as usize, 4);
                    Tail { has_guard: false, step, least_bytes: binding.min_bytes as usize }
                }
                Some(binding) => Tail { least_bytes: binding.min_bytes as usize, ..Tail::GUARDED },
                None => Tail::GUARDED,
            };
            let is_data = !matches!(items[..], [Item::Params | Item::Local(_) | Item::Unused]);
            let is_shared =
                |at: &usize| is_data && buffers[*at].0 == *items && !step.buffers.contains(at);
            let at = (0..earlier).find(is_shared).unwrap_or(buffers.len());
            match buffers.get_mut(at) {
                // A kernel that measures the buffer decides how it ends.
                Some((_, shared)) => {
                    let least_bytes = shared.least_bytes.max(tail.least_bytes);
                    *shared = Tail { least_bytes, ..if shared.has_guard { tail } else { *shared } };
                }
                None => buffers.push((items.clone(), tail)),
            }
            step.buffers.push(at);
        }
    }
    let call = &steps[0].call;
    Storage {
        buffers,
        zeroed: call.zeroed,
        padding: call.padding.clone(),
        field_offsets: call.field_offsets.clone(),
        guard: None,
    }
}

impl Subject for Kernels<'_> {
    fn lane(&self) -> Result<Box<dyn Lane + '_>, Stop> {
        let lanes = self.steps.iter().map(|step| step.program.lane()).collect::<Result<_, _>>()?;
        Ok(Box::new(KernelLane { steps: &self.steps, lanes, passed: Vec::new() }))
    }

    fn complete(&self, contract: &Contract, layout: &mut Layout) -> Result<(), Stop> {
        for step in &self.steps {
            let dispatch = step.evaluate(contract, layout)?;
            layout.earlier.push(dispatch);
        }
        layout.dispatch = layout.earlier.pop().expect("a job has a step");
        Ok(())
    }

    fn forget(&self, layout: &Layout) -> Result<(), Stop> {
        let first = layout.earlier.first().unwrap_or(&layout.dispatch);
        match self.steps[0].scrubber(first) {
            Some(scrubber) => Ok(self.clock.launch(|| scrubber.run())?),
            None => Ok(()),
        }
    }

    fn was_cut_short(
        &self,
        layout: &Layout,
        mut buffers: Vec<Buffer<'_>>,
    ) -> Option<Result<bool, Stop>> {
        let witnesses = self.steps.iter().map(|step| step.witness.as_ref()?.as_ref().ok());
        let witnesses: Vec<_> = witnesses.collect::<Option<_>>()?;
        let witnessed = || -> Result<bool, Failure> {
            for (at, (step, dispatch)) in self.steps.iter().zip(layout.dispatches()).enumerate() {
                let is_last = at == layout.earlier.len();
                let own = if at == 0 && is_last {
                    mem::take(&mut buffers)
                } else {
                    step.own_buffers(&buffers)
                };
                if witnesses[at].was_cut_short(&step.launch(dispatch, own))? {
                    return Ok(true);
                }
                if !is_last {
                    step.pass_on(&mut *step.program.lane()?, dispatch, &mut buffers)?;
                }
            }
            Ok(false)
        };
        Some(self.clock.launch(witnessed).map_err(Stop::from))
    }

    fn describe(&self, result: &mut JobRecord) {
        self.steps.iter().for_each(|step| step.describe(result));
        let digest = self
            .steps
            .iter()
            .fold(0, |digest: u64, step| digest.rotate_left(1) ^ step.source_digest);
        result.source = Some(format!("{digest:016x}"));
    }

    fn left_out(&self, contract: &Contract) -> Option<String> {
        let names: Vec<_> = constraints::unmentioned(contract).map(|var| var.to_string()).collect();
        (!names.is_empty())
            .then(|| format!("never varied, since no formula mentions them: {}", names.join(", ")))
    }

    fn used_keys(&self) -> Vec<String> {
        self.steps.iter().flat_map(BuiltKernel::used_keys).cloned().collect()
    }

    fn wrong_step(&self, subject: &BuiltSubject<'_>, case: &Case) -> Result<Option<String>, Stop> {
        if self.job.earlier.is_empty() {
            Ok(None)
        } else {
            wrong_step::find(&self.steps, subject, case)
        }
    }

    fn excuse_for_unwritten(&self) -> Option<&'static str> {
        let is_exposed =
            |step: &BuiltKernel<'_>| divergence::may_lose_subgroups(self.device, step.kernel);
        self.clock.build(|| self.steps.iter().any(is_exposed)).then_some(divergence::REASON)
    }

    fn named_scalars(&self, layout: &Layout) -> BTreeMap<String, u64> {
        let last = &self.steps[self.steps.len() - 1];
        let all =
            last.program.interface().scalars.iter().zip(&layout.dispatch.scalars).zip(&last.keys);
        all.filter(|(_, key)| key.is_some())
            .map(|((scalar, bits), _)| (scalars::label(scalar), *bits))
            .collect()
    }
}

struct KernelLane<'a> {
    steps: &'a [BuiltKernel<'a>],
    lanes: Vec<Box<dyn backend::Lane + Send + 'a>>,
    /// What each buffer held after the last of several steps.
    passed: Vec<Vec<u8>>,
}

impl Lane for KernelLane<'_> {
    fn run(&mut self, layout: &Layout, buffers: &mut Vec<Buffer<'_>>) -> Result<Vec<&[u8]>, Stop> {
        if let [only] = self.steps {
            let launch = only.launch(&layout.dispatch, mem::take(buffers));
            let after = self.lanes[0].run(&launch);
            *buffers = launch.buffers;
            return Ok(after?);
        }
        let mut passed = buffers.clone();
        for (at, (step, dispatch)) in self.steps.iter().zip(layout.dispatches()).enumerate() {
            if let Some(scrubber) = step.scrubber(dispatch).filter(|_| at > 0) {
                scrubber.run()?;
            }
            step.pass_on(&mut *self.lanes[at], dispatch, &mut passed)?;
        }
        self.passed = passed.iter().map(Buffer::image).collect();
        Ok(self.passed.iter().map(Vec::as_slice).collect())
    }
}
