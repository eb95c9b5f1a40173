//! Finding devices, probing them, and giving each job its own.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use qconform_reports::internal::{LeftOut, RunRecord};
use qconform_reports::{Device, DeviceKind, Probes, write_atomic};
use xxhash_rust::xxh3::xxh3_64;

use super::{JobList, Options, engines};
use crate::backend::Backend;
use crate::cache;
use crate::error::{Error, Result};
use crate::job::{Job, SubjectKind};
use crate::probe::{Probed, canary};
use crate::sync::lock;
use crate::worker::{NoAnswer, Request, Worker};

/// One job on one device.
pub(super) struct Task<'a> {
    pub job: &'a Job,
    pub device: Arc<Device>,
}

/// Workers that have loaded a backend's drivers and run no kernel yet. Handing them on saves a
/// short run much of its time.
#[derive(Default)]
pub(super) struct IdleWorkers(Mutex<Vec<(Backend, Worker)>>);

impl IdleWorkers {
    /// A worker with the device open.
    pub fn open(&self, job: &Job, device: &Device) -> Result<Worker> {
        match (job.engine(), job.kind().backend()) {
            (Some(engine), _) => {
                let open = Request::OpenEngine(engine.folder.clone(), Box::new(device.clone()));
                opened(Worker::start_with(&engine.env)?, &open, device)
            }
            (_, Some(backend)) => self.open_backend(backend, device),
            _ => Worker::start(),
        }
    }

    fn open_backend(&self, backend: Backend, device: &Device) -> Result<Worker> {
        let idle = lock(&self.0).extract_if(.., |(loaded, _)| *loaded == backend).next();
        let worker = idle.map_or_else(Worker::start, |(_, worker)| Ok(worker))?;
        opened(worker, &Request::Open(backend, device.index), device)
    }

    /// A backend's devices, best first, or what is missing.
    fn list(&self, backend: Backend) -> Result<Result<Vec<Device>, String>> {
        let mut worker = Worker::start()?;
        let devices = match worker.list(backend) {
            Ok(devices) => devices,
            Err(NoAnswer::Refused(missing)) => return Ok(Err(missing.message)),
            Err(stop) => {
                let why = reason(stop);
                return Err(Error::new(format!("cannot list {} devices: {why}", backend.name())));
            }
        };
        lock(&self.0).push((backend, worker));
        Ok(Ok(devices))
    }

    /// Runs the probes, and keeps what they find for later runs. Returns the rest of the answer, with
    /// its omission as a note.
    fn probe(&self, backend: Backend, device: &mut Device) -> Result<Probed> {
        let which = format!("{} on {}", device.name, device.backend);
        let probed = self.open_backend(backend, device)?.ask(&Request::Probe);
        let probed: Probed = probed.map_err(|stop| {
            let (remedy, why) = (canary::remedy(backend.properties().own_language), reason(stop));
            Error::new(format!("cannot probe {which}, so nothing is judged there; {remedy}\n{why}"))
        })?;
        device.probes = probed.probes.clone();
        if probed.omission.is_none()
            && device.probes != Probes::default()
            && let (Some(path), Ok(json)) = (probe_file(device), serde_json::to_vec(&device.probes))
        {
            let _ = write_atomic(&path, &json);
        }
        let omission =
            probed.omission.map(|why| format!("the f16 type of {which} was not probed: {why}"));
        Ok(Probed { omission, ..probed })
    }
}

fn opened(mut worker: Worker, open: &Request, device: &Device) -> Result<Worker> {
    match worker.ask(open) {
        Ok(()) => Ok(worker),
        Err(NoAnswer::Cancelled) => Err(NoAnswer::Cancelled.into()),
        Err(stop) => {
            let why = reason(stop);
            Err(Error::new(format!("cannot open {} on {}: {why}", device.name, device.backend)))
        }
    }
}

pub(super) fn reason(stop: NoAnswer) -> String {
    match stop {
        NoAnswer::Refused(error) => error.message,
        stop => Error::from(stop).to_string(),
    }
}

fn probe_file(device: &Device) -> Option<PathBuf> {
    let key =
        [env!("CARGO_PKG_VERSION"), &device.name, &device.driver, &device.compiler].join("\n");
    let name = format!("{}-{:016x}.json", device.backend, xxh3_64(key.as_bytes()));
    Some(cache::folder("probes")?.join(name))
}

/// What was found of one backend.
pub(crate) struct Survey {
    pub backend: SubjectKind,
    /// The devices, or why there are none.
    pub devices: Result<Vec<Device>, String>,
    /// Probes that could not run.
    pub notes: Vec<String>,
}

/// What a device says that it offers, as labelled words.
pub(crate) type Abilities = Vec<(String, String)>;

/// Lists every device of the backends, and probes each anew.
pub(crate) fn survey(backends: &[Backend]) -> Vec<(Survey, Vec<Abilities>)> {
    let idle = IdleWorkers::default();
    each(backends, |backend| {
        let mut devices = idle.list(backend).unwrap_or_else(|error| Err(error.to_string()));
        let (mut notes, mut abilities) = (Vec::new(), Vec::new());
        for device in devices.iter_mut().flatten() {
            let (note, offered) = match idle.probe(backend, device) {
                Ok(probed) => (probed.omission, probed.abilities),
                Err(error) => (Some(error.to_string()), Vec::new()),
            };
            notes.extend(note);
            abilities.push(offered);
        }
        (Survey { backend: SubjectKind::Kernel(backend), devices, notes }, abilities)
    })
}

/// Pairs each job with the chosen devices of its backend. What stands in the way goes into `run`.
pub(super) fn assign<'a>(
    job_list: &'a JobList,
    options: &Options,
    idle: &IdleWorkers,
    run: &mut RunRecord,
) -> Vec<Task<'a>> {
    let others = job_list.jobs.iter().filter(|job| job.engine().is_none());
    let backends = Vec::from_iter(others.map(Job::kind).collect::<BTreeSet<_>>());
    let unprobed = Mutex::new(Vec::new());
    let surveys = each(&backends, |kind| -> Result<Survey> {
        let Some(backend) = kind.backend() else {
            return Ok(Survey { backend: kind, devices: Ok(vec![host(kind)]), notes: Vec::new() });
        };
        // Kernels that are compiled already run without it, but the built-in ones are not.
        if let Some((program, package)) = backend.properties().compiler
            && job_list.built_in.is_some()
            && which::which(program).is_err()
        {
            let why = format!(
                "`{program}` is not on the PATH; install it (Debian: apt install {package})"
            );
            return Ok(Survey { backend: kind, devices: Err(why), notes: Vec::new() });
        }
        let mut devices = idle.list(backend)?.and_then(|all| choose(all, &options.devices));
        let mut notes = Vec::new();
        // Without probes, a driver's own ways would pass or fail kernels.
        let is_probed = |device: &mut Device| {
            let cached = probe_file(device).and_then(|path| fs::read(path).ok());
            let probed = match cached.and_then(|json| serde_json::from_slice(&json).ok()) {
                Some(probes) => {
                    device.probes = probes;
                    Ok(())
                }
                None => idle.probe(backend, device).map(|probed| notes.extend(probed.omission)),
            };
            probed.map_err(|error| lock(&unprobed).push(error.to_string())).is_ok()
        };
        if let Ok(devices) = &mut devices {
            devices.retain_mut(is_probed);
        }
        Ok(Survey { backend: kind, devices, notes })
    });

    run.errors.append(&mut lock(&unprobed));
    let mut chosen = Vec::new();
    for survey in surveys {
        match survey {
            Err(error) => run.errors.push(error.to_string()),
            Ok(Survey { backend, devices: Err(why), .. }) => {
                let ids = job_list
                    .jobs
                    .iter()
                    .filter(|job| job.kind() == backend)
                    .map(|job| job.id.clone());
                let left_out =
                    LeftOut { reason: format!("{}: {why}", backend.name()), jobs: ids.collect() };
                let jobs = left_out.jobs.len();
                run.left_out.push(left_out);
                let list =
                    if job_list.backends_optional { &mut run.notes } else { &mut run.errors };
                list.push(format!(
                    "{} was left out, with {jobs} of the jobs: {why}",
                    backend.name()
                ));
            }
            Ok(Survey { backend, devices: Ok(devices), notes }) => {
                run.notes.extend(notes);
                run.devices.extend(devices.iter().cloned());
                chosen.extend(devices.into_iter().map(|device| (backend, Arc::new(device))));
            }
        }
    }
    let of_engines = engines::assign(&job_list.jobs, &options.devices, run);
    if run.errors.is_empty()
        && (!of_engines.is_empty() || backends.iter().any(|kind| kind.backend().is_some()))
    {
        let unmatched =
            |pattern: &&String| !run.devices.iter().any(|device| names(pattern, device));
        let unmatched = options.devices.iter().filter(unmatched);
        run.errors.extend(unmatched.map(|pattern| {
            format!("no device matches --device {pattern:?}; `qconform devices` lists them")
        }));
    }
    let tasks_of = |job: &'a Job| {
        let devices = chosen.iter().filter(move |(backend, _)| *backend == job.kind());
        devices.map(move |(_, device)| Task { job, device: Arc::clone(device) })
    };
    job_list.jobs.iter().flat_map(tasks_of).chain(of_engines).collect()
}

/// What the record names as the device of a program or a library.
fn host(kind: SubjectKind) -> Device {
    let driver = format!("{} {}", std::env::consts::OS, std::env::consts::ARCH);
    Device {
        backend: kind.name().into(),
        name: "host".into(),
        kind: DeviceKind::Cpu,
        driver,
        ..Device::default()
    }
}

/// The devices that `--device` names, or the best one.
pub(crate) fn choose(mut devices: Vec<Device>, patterns: &[String]) -> Result<Vec<Device>, String> {
    let all: Vec<String> = devices.iter().map(|d| format!("{}: {}", d.index, d.name)).collect();
    if patterns.is_empty() {
        devices.truncate(1);
    } else {
        devices.retain(|device| patterns.iter().any(|pattern| names(pattern, device)));
    }
    if devices.is_empty() {
        return Err(format!("--device matches none of its devices ({})", all.join("; ")));
    }
    Ok(devices)
}

fn names(pattern: &str, device: &Device) -> bool {
    match pattern.parse::<usize>() {
        // A larger number is part of a name: 4090.
        Ok(index @ ..100) => index == device.index,
        _ => {
            let pattern = pattern.to_lowercase();
            pattern == "all" || device.name.to_lowercase().contains(&pattern)
        }
    }
}

/// Loading drivers is slow, so the backends do it side by side.
fn each<B: Copy + Send, T: Send>(backends: &[B], work: impl Fn(B) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> =
            backends.iter().map(|&backend| scope.spawn(move || work(backend))).collect();
        let joined = threads.into_iter().map(thread::ScopedJoinHandle::join);
        joined
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
