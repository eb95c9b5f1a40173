//! Runs a plan. Each lane takes the next case, makes it, launches it and judges it, so that one
//! lane's transfers overlap another's work on the host.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{iter, thread};

use qconform_vectors::{Coverage, Reach, Seen};

use super::case::Case;
use super::guards::Poison;
use super::plan::{CaseId, Plan};
use super::rig::{Observation, Rig, Stop};
use super::series::{Purpose, Series};
use super::tally::{Launched, Tally};
use super::{Event, Events};
use crate::backend::{Backend, Lane};
use crate::job::Op;
use crate::sync::lock;

/// What running a plan came to.
pub(super) struct Swept {
    pub tally: Tally,
    pub coverage: Coverage,
    /// What ended the run early, if anything did.
    pub stop: Option<Stop>,
}

struct Sweep<'a> {
    rig: &'a Rig<'a>,
    plan: &'a Plan,
    tally: Mutex<Tally>,
    coverage: Mutex<Coverage>,
    fail_fast: bool,
    events: Events<'a>,
    /// In elements.
    total: u64,
    done: AtomicU64,
    stopped: AtomicBool,
}

/// Runs every case of the plan, or with `fail_fast` those up to the first that fails.
pub(super) fn run(
    rig: &Rig<'_>,
    plan: &Plan,
    lanes: usize,
    fail_fast: bool,
    events: Events<'_>,
) -> Swept {
    let reach = match rig.job.op {
        Op::Dequant | Op::GetRows | Op::MatVec => Reach::Elements,
        Op::Scales => Reach::Groups,
        Op::Repack => Reach::Bytes,
    };
    let sweep = Sweep {
        rig,
        plan,
        tally: Mutex::default(),
        coverage: Mutex::new(Coverage::new(rig.job.scheme, reach).with_output(rig.call.output)),
        fail_fast,
        events,
        total: plan.elements(rig),
        done: AtomicU64::new(0),
        stopped: AtomicBool::new(false),
    };
    let stop = sweep.run_lanes(lanes).err();
    let Sweep { tally, coverage, .. } = sweep;
    let tally = tally.into_inner().unwrap_or_else(PoisonError::into_inner);
    Swept { tally, coverage: coverage.into_inner().unwrap_or_else(PoisonError::into_inner), stop }
}

impl Sweep<'_> {
    fn run_lanes(&self, lanes: usize) -> Result<(), Stop> {
        let cases = Mutex::new(self.plan.cases(self.rig).peekable());
        let work = |lane: &mut dyn Lane, is_first: bool| {
            // Only the first lane grows its buffers for the huge launches, with which a plan ends.
            let is_own = |id: &CaseId| is_first || !self.plan.series[id.0].purpose.is_huge();
            let own = iter::from_fn(|| lock(&cases).next_if(is_own));
            self.run_lane(lane, own).inspect_err(|_| self.stopped.store(true, Ordering::Relaxed))
        };
        // It is taken first and given back last, so it has the same buffers in every job.
        let mut first = self.rig.program.lane()?;
        thread::scope(|scope| {
            let other = || work(&mut *self.rig.program.lane()?, false);
            let others: Vec<_> = (1..lanes).map(|_| scope.spawn(other)).collect();
            let own = work(&mut *first, true);
            let joined = others.into_iter().map(thread::ScopedJoinHandle::join);
            joined
                .map(|lane| lane.unwrap_or_else(|panic| resume_unwind(panic)))
                .fold(own, Result::and)
        })
    }

    fn run_lane(
        &self,
        lane: &mut dyn Lane,
        cases: impl Iterator<Item = CaseId>,
    ) -> Result<(), Stop> {
        let mut coverage = lock(&self.coverage).clone();
        let mut spent = Vec::new();
        for id in cases.take_while(|_| !self.stopped.load(Ordering::Relaxed)) {
            let series = &self.plan.series[id.0];
            let case = series.case_in(self.rig, id.1, spent)?;
            if self.run_case(lane, id, &case)? && self.fail_fast {
                self.stopped.store(true, Ordering::Relaxed);
            }
            self.count_coverage(&mut coverage, series, &case);
            spent = case.blocks;
            let elements = self.rig.decoded_elements(&series.shape) as u64;
            let done = self.done.fetch_add(elements, Ordering::Relaxed) + elements;
            (self.events)(Event::Progress(done as f64 / self.total as f64));
        }
        Ok(())
    }

    /// Returns whether the case failed.
    fn run_case(&self, lane: &mut dyn Lane, id: CaseId, case: &Case) -> Result<bool, Stop> {
        let (rig, series) = (self.rig, &self.plan.series[id.0]);
        let judge = |poison, seen: Observation<'_>| {
            Tally::of(&Launched { rig, series, id, case, poison }, &seen)
        };
        let mut runs = vec![judge(Poison::Nan, rig.run(lane, case, Poison::Nan)?)];
        let mut repeat = |poison| rig.repeat(lane, case, poison).map(|seen| judge(poison, seen));
        let is_shape = series.purpose == Purpose::Shape;
        // A first failure is launched again, to tell a race from a steady fault.
        if is_shape || (runs[0].has_failed() && !lock(&self.tally).has_failed()) {
            // A program never sees the poison, and takes long to start.
            if is_shape && rig.job.backend() != Backend::Exec {
                runs.push(repeat(Poison::Complement)?);
            }
            let again = repeat(Poison::Nan)?;
            let is_flaky = runs[0].wrong_places != again.wrong_places;
            let is_unsteady = is_flaky || runs[0].wrong_digest != again.wrong_digest;
            runs.push(again);
            for run in &mut runs {
                (run.flaky, run.is_unsteady) = (is_flaky.then_some(id), is_unsteady);
            }
        }
        let worst = runs
            .iter()
            .position(|run| run.mismatches > 0)
            .or_else(|| runs.iter().position(Tally::has_failed));
        let tally = runs.swap_remove(worst.unwrap_or(0));
        let failed = tally.has_failed();
        lock(&self.tally).add(tally);
        Ok(failed)
    }

    /// Counting is slow for patterns that are new, so lanes count apart and share what they have seen.
    fn count_coverage(&self, own: &mut Coverage, series: &Series, case: &Case) {
        if series.purpose != Purpose::Values {
            return;
        }
        let seen = match case.x.is_empty() || !case.x.contains(&0.0) {
            true => Some(Seen::All),
            false => {
                case.hot_column().map(|hot| Seen::Element(hot % self.rig.job.scheme.block_len))
            }
        };
        if let Some(seen) = seen {
            own.merge(&lock(&self.coverage));
            own.observe(&case.blocks, seen);
            lock(&self.coverage).merge(own);
        }
    }
}
