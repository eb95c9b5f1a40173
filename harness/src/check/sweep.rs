//! Runs a plan. Each lane takes the next case, makes it, launches it and judges it, so that one
//! lane's transfers overlap another's work on the host.

use std::borrow::Cow;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{iter, thread};

use qconform_vectors::{Coverage, Reach, Seen};

use super::case::{Case, Exactness};
use super::guards::Poison;
use super::plan::{CaseId, Plan};
use super::rig::{Observation, Rig, Stop};
use super::room::Room;
use super::series::{Purpose, Series};
use super::tally::{Launched, Totals};
use super::{Event, Events, Settings};
use crate::backend::{Backend, Failure, Lane};
use crate::job::Op;
use crate::sync::lock;

/// A failing launch of more elements than this is too slow to run again.
const MAX_REPEATED_ELEMENTS: usize = 1 << 28;

/// What running a plan came to.
pub(super) struct Swept {
    pub tally: Totals,
    pub coverage: Coverage,
    /// What ended the run early, if anything did.
    pub stop: Option<Stop>,
    /// The optional series that there was no room for, each with the reason.
    pub refused: Vec<(usize, String)>,
}

struct Sweep<'a> {
    rig: &'a Rig<'a>,
    plan: &'a Plan,
    settings: &'a Settings,
    tally: Mutex<Totals>,
    coverage: Mutex<Coverage>,
    events: Events<'a>,
    /// In elements.
    total: u64,
    done: AtomicU64,
    stopped: AtomicBool,
}

/// Runs every case of the plan, or with `fail_fast` those up to the first that fails.
pub(super) fn run(rig: &Rig<'_>, plan: &Plan, settings: &Settings, events: Events<'_>) -> Swept {
    let reach = match rig.job.op {
        Op::Dequant | Op::GetRows | Op::MatVec => Reach::Elements,
        Op::Scales => Reach::Groups,
        Op::Repack => Reach::Bytes,
    };
    let coverage = Coverage::new(rig.job.scheme, reach).with_output(rig.call.output);
    let swept = Swept { tally: Totals::default(), coverage, stop: None, refused: Vec::new() };
    resume(rig, plan, 0, swept, settings, events)
}

/// Adds to `swept` what the plan's series from `first` on come to. Past the start of a plan, they
/// must all be optional.
pub(super) fn resume(
    rig: &Rig<'_>,
    plan: &Plan,
    first: usize,
    swept: Swept,
    settings: &Settings,
    events: Events<'_>,
) -> Swept {
    let elements = |series: &Series| series.cases(rig) * rig.decoded_elements(&series.shape) as u64;
    let sweep = Sweep {
        rig,
        plan,
        settings,
        tally: Mutex::new(swept.tally),
        coverage: Mutex::new(swept.coverage),
        events,
        total: plan.series[first..].iter().map(elements).sum(),
        done: AtomicU64::new(0),
        stopped: AtomicBool::new(false),
    };
    let mut refused = swept.refused;
    let ended = if first == 0 { sweep.run_lanes(settings.threads) } else { Ok(()) };
    let stop = ended.and_then(|()| sweep.run_optional(first, &mut refused)).err();
    let Sweep { tally, coverage, .. } = sweep;
    let tally = tally.into_inner().unwrap_or_else(PoisonError::into_inner);
    let coverage = coverage.into_inner().unwrap_or_else(PoisonError::into_inner);
    Swept { tally, coverage, stop, refused }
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
            let ended = joined.map(|lane| lane.unwrap_or_else(|panic| resume_unwind(panic)));
            // One lane's crash takes the device from the others, which then fail in other ways.
            let stops = iter::once(own).chain(ended).filter_map(Result::err);
            stops
                .min_by_key(|stop| !matches!(stop, Stop::Failure(Failure::Crashed(_))))
                .map_or(Ok(()), Err)
        })
    }

    /// Runs the optional series one after another, on one lane.
    fn run_optional(&self, first: usize, refused: &mut Vec<(usize, String)>) -> Result<(), Stop> {
        let (mut lane, mut room) = (self.rig.program.lane()?, Room::default());
        let optional = self.plan.series.iter().enumerate().skip(first);
        for (at, series) in optional.filter(|(_, series)| series.purpose.is_optional()) {
            let has_failed = series.purpose == Purpose::RealSize && lock(&self.tally).has_failed();
            if has_failed || self.stopped.load(Ordering::Relaxed) {
                break;
            }
            let cases = (0..series.cases(self.rig)).map(|index| (at, index));
            let made = room.make(self.rig, &series.shape, self.settings, self.events);
            match made.and_then(|()| self.run_lane(&mut *lane, cases)) {
                Err(Stop::Limit(why) | Stop::Failure(Failure::Memory(why))) => {
                    refused.push((at, why))
                }
                ended => ended?,
            }
        }
        Ok(())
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
            let tally = self.run_case(lane, id, &case)?;
            if tally.has_failed() && self.settings.fail_fast {
                self.stopped.store(true, Ordering::Relaxed);
            }
            lock(&self.tally).add(tally);
            self.count_coverage(&mut coverage, series, &case);
            spent = case.blocks;
            let elements = self.rig.decoded_elements(&series.shape) as u64;
            let done = self.done.fetch_add(elements, Ordering::Relaxed) + elements;
            (self.events)(Event::Progress(done as f64 / self.total as f64));
        }
        Ok(())
    }

    fn run_case(&self, lane: &mut dyn Lane, id: CaseId, case: &Case) -> Result<Totals, Stop> {
        let (rig, series) = (self.rig, &self.plan.series[id.0]);
        let judge = |case: &Case, poison, seen: &Observation<'_>| {
            Totals::of(&Launched { rig, series, id, case, poison }, seen)
        };
        let seen = rig.run(lane, case, Poison::Nan)?;
        let mut case = Cow::Borrowed(case);
        if rig.shortens_x(&case, &seen.output) {
            case = Cow::Owned(case.judged_as(Exactness::ShortenedX));
        }
        let mut tally = judge(&case, Poison::Nan, &seen);
        // Once the kernel is known to be wrong, further failures need no second look.
        let is_first_failure = tally.has_failed() && !lock(&self.tally).has_failed();
        let may_round =
            is_first_failure && tally.mismatches > 0 && case.exactness == Exactness::Tight;
        let doubtful =
            may_round.then(|| Observation { output: seen.output.into_owned().into(), ..seen });

        // Digests do not depend on what follows, so that those which users have pinned stay valid.
        let wrong_digests = tally.wrong_digests.clone();
        let is_watched = matches!(series.purpose, Purpose::Shape | Purpose::Snapshot);
        if (is_first_failure || is_watched) && rig.is_cut_short(&case)? {
            if !lock(&self.tally).has_failed() {
                rig.refuse_endless_loop(&case.shape, &series.name)?;
            }
            return Ok(Totals { cut_short: [id.0].into(), wrong_digests, ..Totals::default() });
        }
        let mut needs_spare_bits = false;
        if let Some(seen) = doubtful
            && rig.only_rounds(lane, &case, &seen.output)?
        {
            case = Cow::Owned(case.judged_as(Exactness::Ordinary));
            (tally, needs_spare_bits) = (judge(&case, Poison::Nan, &seen), true);
        }

        // A first failure is launched again, to tell a race from a steady fault.
        let is_shape = series.purpose == Purpose::Shape;
        let is_repeatable = rig.decoded_elements(&case.shape) <= MAX_REPEATED_ELEMENTS;
        if is_shape || (is_first_failure && tally.has_failed() && is_repeatable) {
            let mut repeat =
                |poison| rig.repeat(lane, &case, poison).map(|seen| judge(&case, poison, &seen));
            let mut runs = vec![tally];
            // A program never sees the poison, and takes long to start.
            if is_shape && rig.job.backend() != Backend::Exec {
                runs.push(repeat(Poison::Complement)?);
            }
            let again = repeat(Poison::Nan)?;
            let is_flaky = runs[0].wrong_places != again.wrong_places;
            let is_unsteady = is_flaky || runs[0].wrong_digests != again.wrong_digests;
            runs.push(again);
            let worst = runs
                .iter()
                .position(|run| run.mismatches > 0)
                .or_else(|| runs.iter().position(Totals::has_failed));
            tally = Totals {
                flaky: is_flaky.then_some(id),
                is_unsteady,
                ..runs.swap_remove(worst.unwrap_or(0))
            };
        }
        Ok(if needs_spare_bits {
            Totals { needs_spare_bits, wrong_digests, ..tally }
        } else {
            tally
        })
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
