//! Takes one job through a worker: builds its subject, checks it, and explains and saves a failure.

use std::cell::RefCell;
use std::time::Instant;

use qconform_reports::Verdict;
use qconform_reports::internal::JobRecord;
use qconform_vectors::{DEFAULT_SEED, Profile};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::case::Shape;
use crate::check::sweep::{self, Swept};
use crate::check::{Settings, Totals, record};
use crate::clock::{Clock, Event, Events};
use crate::diagnosis::{Audit, Diagnosis, Evidence, smaller_shapes};
use crate::input_error::InputError;
use crate::job::Job;
use crate::op::{Budget, Capacity, Plan, Planner, Series};
use crate::replay::{self, Folder};
use crate::stop::{Failure, Stop};
use crate::subject::{self, BuiltSubject, OpenDevice};

/// How often a replay runs a case that was flaky.
const FLAKY_REPEATS: u64 = 50;
/// If this variable is set, each cause is also held against cases that its verifier never saw, and a note tells how it fared.
const AUDIT: &str = "QCONFORM_AUDIT";

/// A job that came to a verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checked {
    /// Complete but for known failures.
    pub result: JobRecord,
    /// The keys of `set` that the kernel has a scalar for.
    pub used: Vec<String>,
}

/// Checks a job. `device` is open if the job needs one, and `info` describes it.
pub(crate) fn check(
    job: &Job,
    device: Option<&OpenDevice>,
    info: &qconform_reports::Device,
    settings: &Settings,
    events: Events<'_>,
) -> Result<Checked, InputError> {
    let (started, clock) = (Instant::now(), Clock::new(events));
    let mut result = record::blank(job, info);
    let mut used = Vec::new();
    let checked =
        subject::build(job, device, &info.probes, settings.strict, &clock).and_then(|subject| {
            used = subject.code.used_keys();
            let checked = check_built(job, &subject, info, settings, &mut result);
            result.timings = clock.timings();
            result.arithmetic =
                result.arithmetic.take().or_else(|| subject.paths.as_ref()?.words());
            checked
        });
    if let Err(stop) = checked {
        record::stopped(stop, &mut result)?;
    }
    result.seconds = started.elapsed().as_secs_f64();
    Ok(Checked { result, used })
}

fn check_built(
    job: &Job,
    subject: &BuiltSubject<'_>,
    info: &qconform_reports::Device,
    settings: &Settings,
    result: &mut JobRecord,
) -> Result<(), Stop> {
    let events = subject.clock.events;
    record::built(subject, result);
    let swept_whole = |plan| {
        let swept = sweep::run(&job.id, subject, &plan, settings, events);
        (plan, swept)
    };
    let (plan, swept) = match (&settings.replay, &settings.model) {
        (Some(folder), _) => {
            let folder = Folder::open(folder)?;
            let gone = || InputError::new("the replay folder's case is gone", None);
            let repeats = if folder.is_unsteady() { FLAKY_REPEATS } else { 1 };
            swept_whole(Plan::of_case(subject, folder.case(job)?.ok_or_else(gone)?, repeats)?)
        }
        (None, Some(model)) => {
            let mut planner = Planner::new(subject, settings.profile, settings.seed);
            planner.model(model)?;
            swept_whole(planner.plan)
        }
        (None, None) => sweep::generated(&job.id, subject, settings, events)?,
    };
    record::swept(subject, &plan, &swept, settings, result);
    let Swept { totals, stop, .. } = swept;
    stop.map_or(Ok(()), Err)?;
    if totals.is_only_unwritten()
        && let Some(excuse) = subject.code.excuse_for_unwritten()
    {
        (result.verdict, result.log) = (Verdict::Unsupported, excuse.to_owned());
        return Ok(());
    }
    // The quick profile can miss a known failure, which its digest then shows to be still there.
    let may_have_missed = result.verdict.passes() && settings.profile == Profile::Quick;
    if (result.verdict == Verdict::Wrong || may_have_missed)
        && settings.model.is_none()
        && let Some((digest, full)) = wrong_digests(job, subject, settings, &totals)?
    {
        result.digest = Some(format!("{digest:016x}"));
        result.full_digest = full.map(|full| format!("{full:016x}"));
    }
    if settings.diagnose && totals.has_failed() {
        events(Event::Interim(Box::new(result.clone())));
        let audited = RefCell::new(Vec::new());
        let audit = |claim: &str, outputs: Option<u64>| {
            let verdict = outputs.map_or("is refuted".to_owned(), |count| {
                format!("holds on {count} further outputs")
            });
            audited.borrow_mut().push(format!("audit: \"{claim}\" {verdict}"));
        };
        let audit = std::env::var_os(AUDIT).map(|_| &audit as Audit<'_>);
        if let Some(diagnosis) =
            Diagnosis::of(subject, &Evidence { audit, ..evidence(&plan, &totals) }, &info.probes)?
        {
            let case = diagnosis.record(result);
            result.notes.extend(audited.take());
            events(Event::Interim(Box::new(result.clone())));
            if let Some(case) = case {
                replay::save_case(job, subject, &case, info, settings, result);
            }
        }
    }
    Ok(())
}

/// What is to be done with the shape in which a job has crashed or hung.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Aftermath {
    /// An interim result names it.
    Name,
    /// Smaller shapes are launched, until one ends the worker too.
    Shrink,
    /// A launch in it is saved, an interim result tells of the folder, and the launch is made. That result
    /// counts only if the worker then dies again.
    Save,
}

/// Returns whether it ended with a launch that the driver reported as a crash.
pub(crate) fn relaunch(
    job: &Job,
    device: Option<&OpenDevice>,
    info: &qconform_reports::Device,
    settings: &Settings,
    mut result: JobRecord,
    (shape, aftermath): (Shape, Aftermath),
    events: Events<'_>,
) -> bool {
    let clock = Clock::new(events);
    let Ok(subject) = subject::build(job, device, &info.probes, settings.strict, &clock) else {
        return false;
    };
    // A stray store can have left anything in place of the shape.
    if subject.admit(&shape, Budget::Whole).is_err() || subject.constraints.legal(shape) != shape {
        return false;
    }
    let case = |shape| {
        subject.admit(&shape, Budget::Modest).ok()?;
        let mut case =
            Series::single(&subject, "crash", shape, DEFAULT_SEED, 0).case(&subject, 0).ok()?;
        if subject.is_of_engine {
            // The path's arithmetic is not known, and a product with zeros is exact in any.
            subject.set_one_hot(&mut case, 0, 0.0);
        }
        Some(case)
    };
    let words = subject.constraints.words(&shape);
    let crashes = |case| {
        matches!(subject.output(&case), Err(Stop::Failure(Failure::Crashed(_))))
            && job.kind().contains_faults()
    };
    match aftermath {
        Aftermath::Name => {
            // With this, a `[[known]]` entry can accept this one crash and no other.
            result.digest =
                subject.is_of_engine.then(|| format!("{:016x}", xxh3_64(words.as_bytes())));
            result.diagnosis.push(format!("when: in a launch of {words}"));
            events(Event::Interim(Box::new(result)));
            false
        }
        Aftermath::Shrink => {
            smaller_shapes(&subject, shape).into_iter().filter_map(case).any(crashes)
        }
        Aftermath::Save => {
            let Some(case) = case(shape) else { return false };
            result.diagnosis = vec![format!("when: in a launch of {words}")];
            replay::save_unlaunched(job, &subject, &case, info, settings, &mut result);
            events(Event::Interim(Box::new(result)));
            crashes(case)
        }
    }
}

/// What a diagnosis needs to know of a sweep.
pub(crate) fn evidence<'a>(plan: &'a Plan, totals: &'a Totals) -> Evidence<'a> {
    Evidence {
        plan,
        failed: &totals.failed,
        flaky: totals.flaky,
        heat: &totals.heat,
        has_wrong_outputs: totals.mismatches > 0,
        has_strays: !totals.strays.is_empty(),
        is_unsteady: totals.is_unsteady,
        needs_spare_bits: totals.needs_spare_bits,
        audit: None,
    }
}

/// The digests that `[[known]]` can pin. They are always those of the default profile and seed, so
/// other runs have them only if an entry asks, and then pay for a second sweep.
fn wrong_digests(
    job: &Job,
    subject: &BuiltSubject<'_>,
    settings: &Settings,
    own: &Totals,
) -> Result<Option<(u64, Option<u64>)>, Stop> {
    if settings.profile == Profile::Default && settings.seed == DEFAULT_SEED && !settings.fail_fast
    {
        return Ok(Some(own.digests()));
    }
    if job.known.iter().all(|known| known.digest.is_none()) {
        return Ok(None);
    }
    let usual = Settings {
        profile: Profile::Default,
        seed: DEFAULT_SEED,
        fail_fast: false,
        ..settings.clone()
    };
    let without_progress = |event| {
        if !matches!(event, Event::Progress(_)) {
            (subject.clock.events)(event);
        }
    };
    let (_, swept) = sweep::generated(&job.id, subject, &usual, &without_progress)?;
    let digests = (own.has_failed() || swept.totals.has_failed()).then(|| swept.totals.digests());
    swept.stop.map_or(Ok(digests), Err)
}
