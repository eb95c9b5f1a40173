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
pub(crate) mod packing;
pub(crate) mod plan;
mod record;
pub(crate) mod rig;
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
use std::time::Instant;

use qconform_reports::Verdict;
use qconform_reports::internal::JobRecord;
use qconform_vectors::{DEFAULT_SEED, Profile};
use serde::{Deserialize, Serialize};

use self::plan::Plan;
pub(crate) use self::record::blank_result;
use self::rig::{Rig, Stop};
use crate::backend::Device;
use crate::diagnosis::Diagnosis;
use crate::job::Job;
use crate::mistake::Mistake;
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
) -> Result<Checked, Mistake> {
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
    let plan = match (&settings.replay, &settings.model) {
        (Some(folder), _) => Plan::of_replay(rig, folder)?,
        (None, Some(model)) => Plan::of_model(rig, model, settings.profile)?,
        (None, None) => Plan::generated(rig, settings.profile, settings.seed)?,
    };
    let swept = sweep::run(rig, &plan, settings.threads, settings.fail_fast, events);
    record::swept(&plan, &swept, settings, result);
    if let Some(stop) = swept.stop {
        return Err(stop);
    }
    if result.verdict == Verdict::Wrong && settings.model.is_none() {
        result.digest = wrong_digest(rig, settings, swept.tally.wrong_digest)?;
    }
    if settings.diagnose && swept.tally.has_failed() {
        events(Event::Interim(Box::new(result.clone())));
        if let Some(diagnosis) = Diagnosis::of(rig, &plan, &swept.tally, &info.probes)? {
            let case = diagnosis.record(result);
            events(Event::Interim(Box::new(result.clone())));
            replay::save_case(rig, &case, info, settings, result);
        }
    }
    Ok(())
}

/// The digest that `[[known]]` can pin. It is always that of the default profile and seed, so other
/// runs have one only if an entry asks for it, and then pay for a second sweep.
fn wrong_digest(rig: &Rig<'_>, settings: &Settings, own: u64) -> Result<Option<String>, Stop> {
    let is_default = settings.profile == Profile::Default && settings.seed == DEFAULT_SEED;
    let digest = if is_default && !settings.fail_fast {
        own
    } else if rig.job.known.iter().any(|known| known.digest.is_some()) {
        let plan = Plan::generated(rig, Profile::Default, DEFAULT_SEED)?;
        let swept = sweep::run(rig, &plan, settings.threads, false, &|_| {});
        swept.stop.map_or(Ok(swept.tally.wrong_digest), Err)?
    } else {
        return Ok(None);
    };
    Ok(Some(format!("{digest:016x}")))
}
