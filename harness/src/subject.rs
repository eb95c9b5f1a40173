//! Subjects: the code that is being checked. Each kind is one module, and turns a case into an output.
//!
//! [`BuiltSubject`] does what all kinds share. It lays a case out in buffers between guards, has the
//! [`Subject`] run on them, and reads the output and any stray writes back.

mod engine;
mod function;
mod kernel;
mod library;
mod program;
mod served;

// What the subjects share.
mod guards;
mod layout;
mod loops;
mod packing;
mod room;
mod transfer;
mod view;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::Instant;

use qconform_reference::Output;
use qconform_reports::Probes;
use qconform_reports::internal::JobRecord;

pub(crate) use self::engine::refusal as engine_refusal;
#[cfg(test)]
pub(crate) use self::function::of_closure;
pub(crate) use self::guards::{Poison, Side, Stray};
pub(crate) use self::layout::{Dispatch, Layout, Region, Storage};
pub(crate) use self::packing::Plane;
pub(crate) use self::room::{LARGE_BYTES, Room};
pub(crate) use self::view::View;
use crate::backend::{Backend, Buffer, Device};
use crate::case::{Case, Shape};
use crate::clock::{Clock, Event};
use crate::ggml;
use crate::job::{Job, SubjectSpec};
use crate::op::{Allowance, Budget, Capacity, Characteristics, Contract, Difference, Fit, Yields};
use crate::stop::Stop;

/// Outside the real sizes, buffers stay under this, so that workers stay within their memory.
const MAX_HOST_BYTES: u64 = 128 << 20;
const MAX_GPU_BYTES: u64 = 1 << 30;
/// Far above any planned shape, and far below where its sizes could overflow.
const MAX_BLOCKS: u64 = 1 << 40;

/// What a worker has opened.
pub(crate) enum OpenDevice {
    Backend(Backend, Box<dyn Device>),
    Engine(ggml::Device),
}

/// Builds a job's subject. A kernel or an engine needs its open device.
pub(crate) fn build<'a>(
    job: &'a Job,
    device: Option<&'a OpenDevice>,
    probes: &Probes,
    strict: bool,
    clock: &'a Clock<'a>,
) -> Result<BuiltSubject<'a>, Stop> {
    let allowance = |output| Allowance::new(job.allow, output, probes, strict);
    let contract = |output| {
        // The scales of an output of blocks are f16.
        let stored = if job.op.facts().yields == Yields::Bytes { Output::F16 } else { output };
        let mut contract = Contract::new(job.checked_op(), job.scheme, allowance(stored));
        contract.values = job.values;
        contract
    };
    match (&job.subject, device) {
        (SubjectSpec::Kernel(_), Some(OpenDevice::Backend(_, device))) => {
            kernel::build(job, &**device, probes, contract, clock)
        }
        (SubjectSpec::Engine(_), Some(OpenDevice::Engine(device))) => {
            Ok(engine::build(device, job, contract(function::OUTPUT), clock))
        }
        (SubjectSpec::Exec { program, args }, _) => {
            Ok(program::build(program, args, contract(function::OUTPUT), clock))
        }
        (SubjectSpec::Library { path, symbol }, _) => {
            library::build(path, symbol, contract(function::OUTPUT), clock)
        }
        (SubjectSpec::Served(served), _) => served::build(job, served, contract, clock),
        _ => unreachable!("the parent opens the job's device first"),
    }
}

/// What differs from one kind of subject to another.
pub(crate) trait Subject: Sync {
    /// A place to launch from. Lanes run on separate threads.
    fn lane(&self) -> Result<Box<dyn Lane + '_>, Stop>;

    /// Adds to a layout what else a launch takes, or says why there can be none.
    fn complete(&self, _contract: &Contract, _layout: &mut Layout) -> Result<(), Stop> {
        Ok(())
    }

    /// Spoils what an earlier launch has left on the device, before a launch in this layout.
    fn forget(&self, _layout: &Layout) -> Result<(), Stop> {
        Ok(())
    }

    /// Whether the driver ends a loop early in this launch; `None` if there is no way to tell.
    fn was_cut_short(
        &self,
        _layout: &Layout,
        _buffers: Vec<Buffer<'_>>,
    ) -> Option<Result<bool, Stop>> {
        None
    }

    /// Adds what is known of the build to a job's result.
    fn describe(&self, _result: &mut JobRecord) {}

    /// What the way it is called keeps from being tried, a phrase each.
    fn left_out(&self, _contract: &Contract) -> Option<String> {
        None
    }

    /// The keys of the manifest's `set` that it has a use for.
    fn used_keys(&self) -> Vec<String> {
        Vec::new()
    }

    /// A C program that makes this launch without qconform, and looks at the outputs that were wrong.
    fn reproducer(
        &self,
        _contract: &Contract,
        _layout: &Layout,
        _case: &Case,
        _wrong: &[Difference],
    ) -> Option<String> {
        None
    }

    /// For a subject of several steps: the words for which is the first to be wrong in this case.
    fn wrong_step(
        &self,
        _subject: &BuiltSubject<'_>,
        _case: &Case,
    ) -> Result<Option<String>, Stop> {
        Ok(None)
    }

    /// Why outputs that were never written may be the driver's fault, if a probe shows that they may.
    fn excuse_for_unwritten(&self) -> Option<&'static str> {
        None
    }

    /// The bits of each scalar of a launch, by name.
    fn named_scalars(&self, _layout: &Layout) -> BTreeMap<String, u64> {
        BTreeMap::new()
    }
}

/// Memory that is reused from one launch to the next.
pub(crate) trait Lane {
    /// Runs the subject on buffers, and returns what each then holds.
    fn run(&mut self, layout: &Layout, buffers: &mut Vec<Buffer<'_>>) -> Result<Vec<&[u8]>, Stop>;
}

/// A subject that is ready to be given cases. It reads as its [`Contract`].
pub(crate) struct BuiltSubject<'a> {
    contract: Contract,
    pub characteristics: Characteristics,
    pub storage: Storage,
    pub clock: &'a Clock<'a>,
    pub code: Box<dyn Subject + 'a>,
}

/// What a launch left behind.
pub(crate) struct Observation<'a> {
    /// The outputs in order and without gaps. Blocks are in their plain form.
    pub output: Cow<'a, [u8]>,
    pub strays: Vec<Stray>,
}

/// A launch's buffers, before and after.
pub(crate) struct Images {
    pub layout: Layout,
    pub before: Vec<Vec<u8>>,
    pub after: Vec<Vec<u8>>,
}

impl BuiltSubject<'_> {
    /// Lays a shape out, if the device can take it.
    pub fn layout(&self, shape: &Shape) -> Result<Layout, Stop> {
        self.layout_within(shape, self.characteristics.buffer_bytes)
    }

    fn layout_within(&self, shape: &Shape, most: u64) -> Result<Layout, Stop> {
        let too_large = || Stop::Limit(format!("a buffer holds at most {} MiB", most >> 20));
        // In floating point, since the shape of a replay folder can be anything.
        let counts = [shape.row_blocks, shape.rows.max(shape.own[0]), shape.ne2, shape.ne3];
        if counts.iter().map(|&count| count as f64).product::<f64>() > most.min(MAX_BLOCKS) as f64 {
            return Err(too_large());
        }
        let layout = Layout::new(self, shape)?;
        if layout.sizes.iter().any(|&size| size as u64 > most) {
            return Err(too_large());
        }
        let counts = layout.dispatches().flat_map(Dispatch::groups);
        let excess = counts
            .zip(self.characteristics.groups.into_iter().cycle())
            .find(|(groups, limit)| groups > limit);
        match excess {
            Some((_, limit)) => {
                Err(Stop::Limit(format!("a grid dimension holds at most {limit} groups")))
            }
            None => Ok(layout),
        }
    }

    /// Launches the subject once.
    pub fn run<'lane>(
        &self,
        lane: &'lane mut dyn Lane,
        case: &Case,
        poison: Poison,
    ) -> Result<Observation<'lane>, Stop> {
        let layout = self.layout(&case.shape)?;
        self.code.forget(&layout)?;
        self.observe(lane, &layout, case, poison)
    }

    /// As [`Self::run`], on the workgroup memory that the last launch left. A kernel that reads it
    /// too early may then be right by luck, which shows it to be flaky.
    pub fn repeat<'lane>(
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
        let mut buffers = self.buffers(layout, case, poison);
        if !self.is_of_engine {
            (self.clock.events)(Event::Shape(Box::new(case.shape)));
        }
        let started = Instant::now();
        let after = self.clock.launch(|| lane.run(layout, &mut buffers))?;
        self.clock.note_launch(self.decoded_elements(&case.shape), started.elapsed());
        Ok(Observation {
            output: self.gather_output(layout, &after),
            strays: guards::strays(self.scheme, layout, &buffers, &after),
        })
    }

    /// Launches a case after `edit` has changed its buffers.
    pub fn run_edited(
        &self,
        lane: &mut dyn Lane,
        case: &Case,
        edit: impl FnOnce(&Layout, &mut [Vec<u8>]),
    ) -> Result<Images, Stop> {
        let layout = self.layout(&case.shape)?;
        let mut buffers = self.buffers(&layout, case, Poison::Nan);
        let mut before: Vec<_> = buffers.iter().map(Buffer::image).collect();
        edit(&layout, &mut before);
        for (buffer, image) in buffers.iter_mut().zip(&before) {
            if let Buffer::Data { patches, .. } = buffer {
                *patches = vec![(0, image.clone().into())];
            }
        }
        let after = self.clock.launch(|| lane.run(&layout, &mut buffers))?;
        Ok(Images { after: after.into_iter().map(<[u8]>::to_vec).collect(), layout, before })
    }

    /// Whether the wrong outputs of a case are only a right subject's rounding.
    pub fn only_rounds(
        &self,
        lane: &mut dyn Lane,
        case: &Case,
        output: &[u8],
    ) -> Result<bool, Stop> {
        let mut run = |part: &Case| Ok(self.run(lane, part, Poison::Nan)?.output.into_owned());
        self.op.only_rounds(self, case, output, &mut run)
    }

    /// The output that a subject which writes nothing would leave.
    pub fn untouched(&self, case: &Case, poison: Poison) -> Result<Vec<u8>, Stop> {
        let layout = self.layout(&case.shape)?;
        let buffers: Vec<_> =
            self.buffers(&layout, case, poison).iter().map(Buffer::image).collect();
        Ok(self.output_of(&layout, &buffers))
    }

    /// The output that these buffers hold, if they are read in this layout.
    pub fn output_of(&self, layout: &Layout, buffers: &[Vec<u8>]) -> Vec<u8> {
        self.gather_output(layout, &Vec::from_iter(buffers.iter().map(Vec::as_slice))).into_owned()
    }
}

impl Capacity for BuiltSubject<'_> {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn characteristics(&self) -> &Characteristics {
        &self.characteristics
    }

    fn admit(&self, shape: &Shape, budget: Budget) -> Result<Fit, Stop> {
        let ours = match budget {
            Budget::Modest if self.characteristics.is_gpu => MAX_GPU_BYTES,
            Budget::Modest => MAX_HOST_BYTES,
            Budget::Whole => u64::MAX,
        };
        let layout = self.layout_within(shape, self.characteristics.buffer_bytes.min(ours))?;
        let fit =
            Fit { workgroups: layout.dispatch.group_count(), loop_cap: self.cap_in_reach(&layout) };
        match budget {
            Budget::Modest => fit.loop_cap.clone().map_or(Ok(fit), |why| Err(Stop::Limit(why))),
            Budget::Whole => room::check_total(self, &layout).map(|()| fit),
        }
    }

    fn output(&self, case: &Case) -> Result<Vec<u8>, Stop> {
        Ok(self.run(&mut *self.code.lane()?, case, Poison::Nan)?.output.into_owned())
    }

    /// Where the subject cannot tell, this is an estimate.
    fn is_cut_short(&self, case: &Case) -> Result<bool, Stop> {
        if self.characteristics.loop_cap.is_none() {
            return Ok(false);
        }
        let layout = self.layout(&case.shape)?;
        let witnessed = self.code.was_cut_short(&layout, self.buffers(&layout, case, Poison::Nan));
        witnessed.unwrap_or_else(|| Ok(self.cap_in_reach(&layout).is_some()))
    }
}

impl Deref for BuiltSubject<'_> {
    type Target = Contract;

    fn deref(&self) -> &Contract {
        &self.contract
    }
}
