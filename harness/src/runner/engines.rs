//! Gives an engine's jobs their devices, and leaves out what those do not offer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use qconform_reports::Device;
use qconform_reports::internal::{LeftOut, RunRecord};

use super::devices::{Task, choose, reason};
use crate::error::{Error, Result};
use crate::ggml::{Engine, Listing, NOT_OFFERED};
use crate::job::Job;
use crate::worker::{Request, Worker};

/// What an engine's folder holds.
pub(crate) fn list(engine: &Engine) -> Result<Listing> {
    listed(engine, &mut Worker::start_with(&engine.env)?)
}

fn listed(engine: &Engine, worker: &mut Worker) -> Result<Listing> {
    worker.ask(&Request::ListEngine(engine.folder.clone())).map_err(|stop| Error::new(reason(stop)))
}

/// The tasks of those jobs that are an engine's. What stands in the way goes into `run`.
pub(super) fn assign<'a>(
    jobs: &'a [Job],
    patterns: &[String],
    run: &mut RunRecord,
) -> Vec<Task<'a>> {
    let mut tasks = Vec::new();
    for engine in BTreeSet::from_iter(jobs.iter().filter_map(Job::engine)) {
        let jobs: Vec<_> = jobs.iter().filter(|job| job.engine() == Some(engine)).collect();
        match assign_one(engine, &jobs, patterns, run) {
            Ok(own) => tasks.extend(own),
            Err(error) => run.errors.push(error.to_string()),
        }
    }
    tasks
}

fn assign_one<'a>(
    engine: &Engine,
    jobs: &[&'a Job],
    patterns: &[String],
    run: &mut RunRecord,
) -> Result<Vec<Task<'a>>> {
    let mut worker = Worker::start_with(&engine.env)?;
    let Listing { devices, mut notes } = listed(engine, &mut worker)?;
    let devices = match patterns {
        [] => with_buffer_types(devices),
        _ => choose(devices, patterns)
            .map_err(|why| Error::new(format!("{}: {why}", engine.folder.display())))?,
    };
    let mut tasks = Vec::new();
    for device in devices.into_iter().map(Arc::new) {
        let open = Request::OpenEngine(engine.folder.clone(), Box::new(Device::clone(&device)));
        let ask = Request::Refusals(jobs.iter().map(|&job| job.clone()).collect());
        let refusals =
            worker.ask::<()>(&open).and_then(|()| worker.ask::<Vec<Option<String>>>(&ask));
        let refusals = refusals.map_err(|stop| {
            Error::new(format!("cannot open {} of ggml: {}", device.name, reason(stop)))
        })?;
        let (mut refused, mut offered) = (Vec::new(), Vec::new());
        for (&job, refusal) in jobs.iter().zip(refusals) {
            match refusal {
                Some(why) => refused.push((why, job)),
                None => offered.push(job),
            }
        }
        notes.extend(not_offered(&device, &refused, &offered));
        refused.sort_by(|a, b| a.0.cmp(&b.0));
        run.left_out.extend(refused.chunk_by(|a, b| a.0 == b.0).map(|jobs| LeftOut {
            reason: format!("{}: {}", device.name, jobs[0].0),
            jobs: jobs.iter().map(|(_, job)| job.id.clone()).collect(),
        }));
        tasks.extend(offered.into_iter().map(|job| Task { job, device: Arc::clone(&device) }));
        if !run.devices.contains(&device) {
            run.devices.push(Device::clone(&device));
        }
    }
    for note in notes {
        if !run.notes.contains(&note) {
            run.notes.push(note);
        }
    }
    Ok(tasks)
}

/// The best device, and the same with each of its extra buffer types, which an engine uses where it can.
fn with_buffer_types(mut devices: Vec<Device>) -> Vec<Device> {
    let best = devices[0].clone();
    let stem = format!("{} ", best.name.split(" (").next().unwrap_or_default());
    devices.retain(|device| device.compiler == best.compiler && device.name.starts_with(&stem));
    devices
}

/// A sentence for each reason. Of a device that offers little, it says what that is.
fn not_offered(device: &Device, refused: &[(String, &Job)], offered: &[&Job]) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    refused.iter().for_each(|(why, job)| by_reason.entry(why).or_default().push(*job));
    let name = device.name.split(" (").next().unwrap_or_default();
    let sentence = |(why, jobs): (&String, Vec<_>)| match why == NOT_OFFERED {
        true if offered.is_empty() => format!("{name} offers none of the chosen jobs"),
        true if offered.len() < jobs.len() => format!("{name} offers only {}", in_words(offered)),
        true => format!("{name} does not offer {}", in_words(&jobs)),
        false => format!("not checked, as {why}: {}", in_words(&jobs)),
    };
    by_reason.into_iter().map(sentence).collect()
}

/// `dequant, get_rows of q4_0, q4_1; mat_mul of q8_0`: operations with the same schemes go together.
fn in_words(jobs: &[&Job]) -> String {
    let mut schemes = BTreeMap::<_, BTreeSet<_>>::new();
    for job in jobs {
        let words = job.distinction().map(|words| format!("+{words}")).unwrap_or_default();
        schemes.entry(format!("{}{words}", job.op.name())).or_default().insert(job.scheme.name);
    }
    let mut ops = BTreeMap::<_, Vec<_>>::new();
    for (op, schemes) in schemes {
        ops.entry(Vec::from_iter(schemes).join(", ")).or_default().push(op);
    }
    Vec::from_iter(ops.into_iter().map(|(schemes, ops)| format!("{} of {schemes}", ops.join(", "))))
        .join("; ")
}
