//! Checks one job inside a worker: builds its kernel, plans and runs its cases, and gives the verdict.

pub(crate) mod allowance;
mod binding;
pub(crate) mod case;
mod clock;
pub(crate) mod compare;
pub(crate) mod dice;
pub(crate) mod freedom;
pub(crate) mod guards;
pub(crate) mod layout;
mod loops;
mod omissions;
pub(crate) mod packing;
pub(crate) mod plan;
mod reach;
mod record;
pub(crate) mod rig;
mod room;
mod rounding;
pub(crate) mod scalars;
mod scrub;
pub(crate) mod series;
pub(crate) mod shape;
mod shapes;
mod sweep;
pub(crate) mod tally;
pub(crate) mod transfer;
pub(crate) mod view;
pub(crate) mod wording;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use qconform_reports::Verdict;
use qconform_reports::internal::JobRecord;
use qconform_vectors::{DEFAULT_SEED, Profile};
use serde::{Deserialize, Serialize};

use self::plan::Plan;
pub(crate) use self::record::blank_result;
use self::rig::{Rig, Stop};
pub(crate) use self::room::LARGE_BYTES;
use self::sweep::Swept;
use self::tally::Totals;
use crate::backend::Device;
use crate::diagnosis::Diagnosis;
use crate::input_error::InputError;
use crate::job::Job;
use crate::replay;

/// What is the same for all the jobs of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub profile: Profile,
    pub seed: u64,
    pub strict: bool,
    /// A job stops at its first failing case.
    pub fail_fast: bool,
    /// Failures are diagnosed, shrunk and saved for replay.
    pub diagnose: bool,
    /// Blocks come from this model instead of the generator.
    pub model: Option<ModelInput>,
    /// The only case comes from this replay folder.
    pub replay: Option<PathBuf>,
    /// The output folder.
    pub out: PathBuf,
    /// The most lanes that a job may use.
    pub threads: usize,
    /// The time limit of one launch.
    pub timeout: Duration,
}

/// A GGUF file, and the names of the tensors to check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ModelInput {
    pub path: PathBuf,
    pub tensors: Vec<String>,
}

/// What a job tells the watchdog and the progress bar.
pub(crate) enum Event {
    /// The phase's time limit starts, or starts again.
    Begin(Phase),
    /// The fraction of the job that is done.
    Progress(f64),
    /// Until the job ends, qconform's own buffers may take this many bytes beyond the memory limit.
    Reserve(u64),
    /// The verdict before diagnosis. It stands if diagnosis then crashes or hangs.
    Interim(Box<JobRecord>),
}

/// What a worker is doing, which decides the time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// No driver call is running.
    Host,
    Build,
    Launch,
}

/// Where events go.
pub(crate) type Events<'a> = &'a (dyn Fn(Event) + Sync);

/// A job that came to a verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checked {
    /// Complete but for known failures.
    pub result: JobRecord,
    /// The keys of `set` that the kernel has a scalar for.
    pub used: Vec<String>,
}

/// Checks a job on a device.
pub(crate) fn job(
    job: &Job,
    device: &dyn Device,
    info: &qconform_reports::Device,
    settings: &Settings,
    events: Events<'_>,
) -> Result<Checked, InputError> {
    let started = Instant::now();
    let mut result = blank_result(job, info);
    let mut used = Vec::new();
    let checked = Rig::build(job, device, &info.probes, settings.strict, events).and_then(|rig| {
        used = rig.keys.iter().flatten().cloned().collect();
        let checked = check(&rig, info, settings, events, &mut result);
        result.timings = rig.clock.timings();
        checked
    });
    if let Err(stop) = checked {
        record::stopped(stop, &mut result)?;
    }
    result.seconds = started.elapsed().as_secs_f64();
    Ok(Checked { result, used })
}

fn check(
    rig: &Rig<'_>,
    info: &qconform_reports::Device,
    settings: &Settings,
    events: Events<'_>,
    result: &mut JobRecord,
) -> Result<(), Stop> {
    record::built(rig, result);
    let swept_whole = |plan| {
        let swept = sweep::run(rig, &plan, settings, events);
        (plan, swept)
    };
    let (plan, swept) = match (&settings.replay, &settings.model) {
        (Some(folder), _) => swept_whole(Plan::of_replay(rig, folder)?),
        (None, Some(model)) => swept_whole(Plan::of_model(rig, model, settings.profile)?),
        (None, None) => sweep_generated(rig, settings, events)?,
    };
    record::swept(rig, &plan, &swept, settings, result);
    if let Some(stop) = swept.stop {
        return Err(stop);
    }
    if result.verdict == Verdict::Wrong
        && settings.model.is_none()
        && let Some((digest, full)) = wrong_digests(rig, settings, &swept.tally)?
    {
        result.digest = Some(format!("{digest:016x}"));
        result.full_digest = full.map(|full| format!("{full:016x}"));
    }
    if settings.diagnose && swept.tally.has_failed() {
        events(Event::Interim(Box::new(result.clone())));
        if let Some(diagnosis) = Diagnosis::of(rig, &plan, &swept.tally, &info.probes)? {
            let case = diagnosis.record(result);
            events(Event::Interim(Box::new(result.clone())));
            if let Some(case) = case {
                replay::save_case(rig, &case, info, settings, result);
            }
        }
    }
    Ok(())
}

/// Runs the profile's cases, and then its real sizes. A kernel that has failed is spared those,
/// since a crash there would hide the fault that was found.
fn sweep_generated(
    rig: &Rig<'_>,
    settings: &Settings,
    events: Events<'_>,
) -> Result<(Plan, Swept), Stop> {
    let mut plan = Plan::generated(rig, settings.profile, settings.seed)?;
    if settings.profile == Profile::Quick {
        let swept = sweep::run(rig, &plan, settings, events);
        return Ok((plan, swept));
    }
    let half = |start: f64| {
        move |event| match event {
            Event::Progress(fraction) => events(Event::Progress(start + fraction / 2.0)),
            event => events(event),
        }
    };
    let mut swept = sweep::run(rig, &plan, settings, &half(0.0));
    if swept.stop.is_none() && !swept.tally.has_failed() {
        let first = plan.series.len();
        plan.add_real_sizes(rig, settings.profile, settings.seed)?;
        swept = sweep::resume(rig, &plan, first, swept, settings, &half(0.5));
    }
    Ok((plan, swept))
}

/// The digests that `[[known]]` can pin. They are always those of the default profile and seed, so
/// other runs have them only if an entry asks, and then pay for a second sweep.
fn wrong_digests(
    rig: &Rig<'_>,
    settings: &Settings,
    own: &Totals,
) -> Result<Option<(u64, Option<u64>)>, Stop> {
    if settings.profile == Profile::Default && settings.seed == DEFAULT_SEED && !settings.fail_fast
    {
        return Ok(Some(own.digests()));
    }
    if rig.job.known.iter().all(|known| known.digest.is_none()) {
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
            (rig.clock.events)(event);
        }
    };
    let (_, swept) = sweep_generated(rig, &usual, &without_progress)?;
    swept.stop.map_or(Ok(Some(swept.tally.digests())), Err)
}
