//! Runs a plan. Each lane takes the next case, makes it, launches it and judges it, so that one
//! lane's transfers overlap another's work on the host.

use std::borrow::Cow;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{iter, thread};

use qconform_vectors::{Coverage, Profile, Reach, Seen};

use super::Settings;
use super::totals::{Launched, Totals};
use crate::case::{Case, DST, Exactness, Holds, Shape};
use crate::clock::{Event, Events};
use crate::op::{Capacity, CaseId, Paths, Plan, Planner, Purpose, Series, Yields};
use crate::stop::{Failure, Stop};
use crate::subject::{BuiltSubject, Lane, Observation, Poison, Room};
use crate::sync::lock;

/// A failing launch of more elements than this is too slow to run again.
const MAX_REPEATED_ELEMENTS: usize = 1 << 28;
/// On a software driver, a shape with more multiplications than this is launched once if it is right.
const MAX_REPEATED_PRODUCTS: usize = 1 << 19;

/// What running a plan came to.
pub(crate) struct Swept {
    pub totals: Totals,
    pub coverage: Coverage,
    /// What ended the run early, if anything did.
    pub stop: Option<Stop>,
    /// The optional series that there was no room for, each with the reason.
    pub refused: Vec<(usize, String)>,
}

struct Sweep<'a> {
    /// The job's id, for messages.
    id: &'a str,
    subject: &'a BuiltSubject<'a>,
    plan: &'a Plan,
    settings: &'a Settings,
    totals: Mutex<Totals>,
    coverage: Mutex<Coverage>,
    events: Events<'a>,
    /// In elements.
    total: u64,
    done: AtomicU64,
    stopped: AtomicBool,
}

/// Plans and runs the profile's cases, and then its real sizes. A subject that has failed is spared
/// those, since a crash there would hide the fault that was found.
pub(crate) fn generated(
    id: &str,
    subject: &BuiltSubject<'_>,
    settings: &Settings,
    events: Events<'_>,
) -> Result<(Plan, Swept), Stop> {
    let mut planner = Planner::new(subject, settings.profile, settings.seed);
    subject.op.plan(&mut planner)?;
    if settings.profile == Profile::Quick {
        let swept = run(id, subject, &planner.plan, settings, events);
        return Ok((planner.plan, swept));
    }
    let half = |start: f64| {
        move |event| match event {
            Event::Progress(fraction) => events(Event::Progress(start + fraction / 2.0)),
            event => events(event),
        }
    };
    let mut swept = run(id, subject, &planner.plan, settings, &half(0.0));
    if swept.stop.is_none() && !swept.totals.has_failed() {
        let first = planner.plan.series.len();
        subject.op.plan_real_sizes(&mut planner)?;
        swept = resume(id, subject, &planner.plan, first, swept, settings, &half(0.5));
    }
    Ok((planner.plan, swept))
}

/// Runs every case of the plan, or with `fail_fast` those up to the first that fails.
pub(crate) fn run(
    id: &str,
    subject: &BuiltSubject<'_>,
    plan: &Plan,
    settings: &Settings,
    events: Events<'_>,
) -> Swept {
    let reach = match subject.yields() {
        Yields::Elements | Yields::Sums | Yields::Means => Reach::Elements,
        Yields::Groups => Reach::Groups,
        Yields::Bytes => Reach::Bytes,
    };
    let coverage = Coverage::new(subject.scheme, reach).with_output(subject.output);
    let swept = Swept { totals: Totals::default(), coverage, stop: None, refused: Vec::new() };
    resume(id, subject, plan, 0, swept, settings, events)
}

/// Adds to `swept` what the plan's series from `first` on come to. Past the start of a plan, they
/// must all be optional.
fn resume(
    id: &str,
    subject: &BuiltSubject<'_>,
    plan: &Plan,
    first: usize,
    swept: Swept,
    settings: &Settings,
    events: Events<'_>,
) -> Swept {
    let elements =
        |series: &Series| series.cases() * subject.decoded_elements(&series.shape) as u64;
    let sweep = Sweep {
        id,
        subject,
        plan,
        settings,
        totals: Mutex::new(swept.totals),
        coverage: Mutex::new(swept.coverage),
        events,
        total: plan.series[first..].iter().map(elements).sum(),
        done: AtomicU64::new(0),
        stopped: AtomicBool::new(false),
    };
    let mut refused = swept.refused;
    let ended = if first == 0 { sweep.run_lanes(settings.threads) } else { Ok(()) };
    let stop = ended.and_then(|()| sweep.run_optional(first, &mut refused)).err();
    let Sweep { totals, coverage, .. } = sweep;
    let totals = totals.into_inner().unwrap_or_else(PoisonError::into_inner);
    let coverage = coverage.into_inner().unwrap_or_else(PoisonError::into_inner);
    Swept { totals, coverage, stop, refused }
}

impl Sweep<'_> {
    fn run_lanes(&self, lanes: usize) -> Result<(), Stop> {
        let cases = Mutex::new(self.plan.cases().peekable());
        let work = |lane: &mut dyn Lane, is_first: bool| {
            // Only the first lane grows its buffers for the huge launches, with which a plan ends.
            let is_own = |id: &CaseId| is_first || !self.plan.series[id.0].purpose.is_huge();
            let own = iter::from_fn(|| lock(&cases).next_if(is_own));
            self.run_lane(lane, own).inspect_err(|_| self.stopped.store(true, Ordering::Relaxed))
        };
        // It is taken first and given back last, so it has the same buffers in every job.
        let mut first = self.subject.code.lane()?;
        thread::scope(|scope| {
            let other = || work(&mut *self.subject.code.lane()?, false);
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
        let (mut lane, mut room) =
            (self.subject.code.lane()?, Room::new(&self.settings.out, self.settings.timeout));
        let optional = self.plan.series.iter().enumerate().skip(first);
        for (at, series) in optional.filter(|(_, series)| series.purpose.is_optional()) {
            let has_failed = series.purpose == Purpose::RealSize && lock(&self.totals).has_failed();
            if has_failed || self.stopped.load(Ordering::Relaxed) {
                break;
            }
            let cases = (0..series.cases()).map(|index| (at, index));
            let made = room
                .make(self.subject, &series.shape)
                .and_then(|()| self.subject.op.prepare(self.subject, &series.shape));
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
            let case = series.case_in(self.subject, id.1, spent)?;
            let totals = self.run_case(lane, id, &case)?;
            if totals.has_failed() && self.settings.fail_fast {
                self.stopped.store(true, Ordering::Relaxed);
            }
            lock(&self.totals).add(totals);
            self.count_coverage(&mut coverage, series, &case);
            spent = case.blocks;
            let elements = self.subject.decoded_elements(&series.shape) as u64;
            let done = self.done.fetch_add(elements, Ordering::Relaxed) + elements;
            (self.events)(Event::Progress(done as f64 / self.total as f64));
        }
        Ok(())
    }

    fn run_case(&self, lane: &mut dyn Lane, id: CaseId, case: &Case) -> Result<Totals, Stop> {
        let (subject, series) = (self.subject, &self.plan.series[id.0]);
        let judge = |case: &Case, poison, seen: &Observation<'_>| {
            Totals::of(&Launched { subject, series, id, case, poison }, seen)
        };
        let seen = subject.run(lane, case, Poison::Nan)?;
        let mut case = Cow::Borrowed(case);
        if let Some(exactness) = subject.op.stricter(subject, &case, &seen.output) {
            case = Cow::Owned(case.judged_as(exactness));
        }
        let mut totals = judge(&case, Poison::Nan, &seen);
        // Once the kernel is known to be wrong, further failures need no second look.
        let is_first_failure = totals.has_failed() && !lock(&self.totals).has_failed();
        let may_round =
            is_first_failure && totals.mismatches > 0 && case.exactness == Exactness::Tight;
        let doubtful =
            may_round.then(|| Observation { output: seen.output.into_owned().into(), ..seen });

        // Digests do not depend on what follows, so that those which users have pinned stay valid.
        let wrong_digests = totals.wrong_digests.clone();
        let is_shape = series.purpose == Purpose::Shape && !self.is_slow(&case.shape);
        let is_watched = is_shape || series.purpose == Purpose::Snapshot;
        if (is_first_failure || is_watched) && subject.is_cut_short(&case)? {
            if !lock(&self.totals).has_failed() {
                subject.refuse_endless_loop(&case.shape, self.id, &series.name)?;
            }
            return Ok(Totals { cut_short: [id.0].into(), wrong_digests, ..Totals::default() });
        }
        let mut needs_spare_bits = false;
        if let Some(seen) = doubtful
            && subject.only_rounds(lane, &case, &seen.output)?
        {
            case = Cow::Owned(case.judged_as(Exactness::Ordinary));
            (totals, needs_spare_bits) = (judge(&case, Poison::Nan, &seen), true);
        }

        // A first failure is launched again, to tell a race from a steady fault.
        let is_repeatable = subject.decoded_elements(&case.shape) <= MAX_REPEATED_ELEMENTS;
        if is_shape || (is_first_failure && totals.has_failed() && is_repeatable) {
            let mut repeat = |poison| {
                subject.repeat(lane, &case, poison).map(|seen| judge(&case, poison, &seen))
            };
            let mut runs = vec![totals];
            // A program never sees the poison, and takes long to start.
            if is_shape && !subject.characteristics.starts_program {
                runs.push(repeat(Poison::Complement)?);
            }
            // Probes have launched this shape several times already.
            if subject.paths.as_ref().is_some_and(Paths::are_probed)
                && !runs.iter().any(Totals::has_failed)
            {
                return Ok(runs.swap_remove(0));
            }
            let again = repeat(Poison::Nan)?;
            let is_flaky = runs[0].wrong_places != again.wrong_places;
            let is_unsteady = is_flaky || runs[0].wrong_digests != again.wrong_digests;
            runs.push(again);
            let worst = runs
                .iter()
                .position(|run| run.mismatches > 0)
                .or_else(|| runs.iter().position(Totals::has_failed));
            totals = Totals {
                flaky: is_flaky.then_some(id),
                is_unsteady,
                ..runs.swap_remove(worst.unwrap_or(0))
            };
        }
        Ok(if needs_spare_bits {
            Totals { needs_spare_bits, wrong_digests, ..totals }
        } else {
            totals
        })
    }

    /// Whether a kernel on a software driver takes too long over a shape to be given it again and again.
    fn is_slow(&self, shape: &Shape) -> bool {
        let subject = self.subject;
        let sums = subject.extents(DST, shape).iter().product::<usize>();
        subject.yields() == Yields::Sums
            && sums * subject.cols(shape) > MAX_REPEATED_PRODUCTS
            && !subject.characteristics.is_gpu
            && !subject.paths.as_ref().is_some_and(Paths::are_probed)
            && self.settings.profile != Profile::Exhaustive
    }

    /// Counting is slow for patterns that are new, so lanes count apart and share what they have seen.
    fn count_coverage(&self, own: &mut Coverage, series: &Series, case: &Case) {
        if series.purpose != Purpose::Values || !self.subject.op.decodes() {
            return;
        }
        let seen = match self
            .subject
            .op
            .holding(Holds::Activations)
            .filter(|&x| case.get(x).contains(&0.0_f32))
        {
            None => Some(Seen::All),
            Some(x) => {
                case.hot_column(x).map(|hot| Seen::Element(hot % self.subject.scheme.block_len))
            }
        };
        if let Some(seen) = seen {
            own.merge(&lock(&self.coverage));
            own.observe(&case.blocks, seen);
            lock(&self.coverage).merge(own);
        }
    }
}
