//! Joining the runs of several devices, or the shards of one run, into one record.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use crate::describe::{place, short_name};
use crate::record::Part;
use crate::{Device, JobRecord, Outcome, RunRecord};

/// Why runs cannot be joined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// The list of runs was empty.
    #[error("there is no run to join")]
    Nothing,
    /// The same seed means other blocks in each.
    #[error("the runs come from generator versions {0} and {1}; make them with one release")]
    Generators(u32, u32),
    /// A report has room for one model.
    #[error("the runs are on different models, {0} and {1}; make a report for each")]
    Models(String, String),
}

impl RunRecord {
    /// Joins runs into one that exits as a single run of all their jobs would.
    pub fn join(mut runs: Vec<RunRecord>) -> Result<RunRecord, JoinError> {
        let is_one = runs.len() == 1 && runs[0].parts.is_empty();
        let first = runs.first().ok_or(JoinError::Nothing)?;
        let refuses =
            |run: &RunRecord| !run.allow_unsupported && run.count(Outcome::Unsupported) > 0;
        let mut joined = RunRecord {
            generator: first.generator,
            seed: first.seed,
            profile: first.profile.clone(),
            strict: first.strict,
            model: first.model.clone(),
            allow_unsupported: runs.iter().any(|run| run.allow_unsupported)
                && !runs.iter().any(refuses),
            complete: runs.iter().all(|run| run.complete),
            unchanged: runs.iter().all(|run| run.unchanged),
            errors: missing_shards(&runs),
            ..RunRecord::default()
        };
        name_devices_apart(&mut runs);
        let mut unfinished = 0usize;
        let mut jobs = Jobs::default();
        for run in runs {
            joined.take_model(&run)?;
            if run.generator != joined.generator {
                return Err(JoinError::Generators(joined.generator, run.generator));
            }
            let inputs = Some(run.inputs()).filter(|inputs| *inputs != joined.inputs());
            joined.notes.extend(inputs.iter().map(|inputs| format!("some jobs ran with {inputs}")));
            unfinished = unfinished.saturating_add(run.planned.saturating_sub(run.results.len()));
            joined.seconds += run.seconds;
            if run.parts.is_empty() {
                let devices = Vec::from_iter(
                    run.devices.iter().map(|device| place(&device.backend, &device.name)),
                );
                joined.parts.push(Part {
                    devices: devices.join(", "),
                    inputs: run.inputs(),
                    jobs: run.results.len(),
                });
            }
            joined.parts.extend(run.parts);
            joined.left_out.extend(run.left_out);
            joined.notes.extend(run.notes);
            joined.errors.extend(run.errors);
            joined.devices.extend(run.devices);
            joined.schemes.extend(run.schemes);
            for mut job in run.results {
                job.inputs = job.inputs.take().or_else(|| inputs.clone());
                jobs.add(job);
            }
        }
        if jobs.repeated > 0 {
            let count = crate::text::counted(jobs.repeated, "result");
            joined.notes.push(format!("{count} repeated a job on a device; the worst is shown"));
        }
        joined.parts.retain(|_| !is_one);
        joined.results = jobs.results;
        joined.planned = joined.results.len().saturating_add(unfinished);
        keep_first(&mut joined.notes, String::clone);
        keep_first(&mut joined.left_out, |left| (left.reason.clone(), left.jobs.clone()));
        keep_first(&mut joined.errors, String::clone);
        keep_first(&mut joined.devices, |device| (device.backend.clone(), device.name.clone()));
        keep_first(&mut joined.schemes, |scheme| scheme.name.clone());
        joined.blame_across_devices();
        Ok(joined)
    }

    /// Adds another part's tensors. A tensor is covered if any part covers it.
    fn take_model(&mut self, part: &RunRecord) -> Result<(), JoinError> {
        let Some(theirs) = &part.model else { return Ok(()) };
        let Some(ours) = &mut self.model else {
            return Err(JoinError::Models("none".to_owned(), theirs.path.clone()));
        };
        // Machines keep one model in different folders.
        if ours.path.rsplit(['/', '\\']).next() != theirs.path.rsplit(['/', '\\']).next() {
            return Err(JoinError::Models(ours.path.clone(), theirs.path.clone()));
        }
        // A part counts the scales of only those tensors that its own jobs read.
        let counted: BTreeMap<_, _> =
            theirs.tensors.iter().filter(|t| t.scales > 0).map(|t| (&t.name, t)).collect();
        for tensor in ours.tensors.iter_mut().filter(|tensor| tensor.scales == 0) {
            if let Some(counted) = counted.get(&tensor.name) {
                tensor.clone_from(counted);
            }
        }
        ours.tensors.extend(theirs.tensors.iter().cloned());
        let covered = ours.tensors.iter().filter(|tensor| tensor.covered);
        let covered: BTreeSet<_> = covered.map(|tensor| tensor.name.clone()).collect();
        keep_first(&mut ours.tensors, |tensor| tensor.name.clone());
        ours.tensors.iter_mut().for_each(|tensor| tensor.covered = covered.contains(&tensor.name));
        Ok(())
    }
}

/// Results in the order first met, one for each job and device.
#[derive(Default)]
struct Jobs {
    results: Vec<JobRecord>,
    places: BTreeMap<[String; 3], usize>,
    repeated: usize,
}

impl Jobs {
    fn add(&mut self, job: JobRecord) {
        match self.places.entry([job.id.clone(), job.backend.clone(), job.device.clone()]) {
            Entry::Vacant(place) => {
                place.insert(self.results.len());
                self.results.push(job);
            }
            Entry::Occupied(place) => {
                self.repeated += 1;
                let kept = &mut self.results[*place.get()];
                if (job.outcome, job.verdict) < (kept.outcome, kept.verdict) {
                    *kept = job;
                }
            }
        }
    }
}

fn keep_first<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    let mut seen = BTreeSet::new();
    items.retain(|item| seen.insert(key(item)));
}

/// One sentence for each split run that lacks a part.
fn missing_shards(runs: &[RunRecord]) -> Vec<String> {
    let mut splits: BTreeMap<_, BTreeMap<usize, Vec<&RunRecord>>> = BTreeMap::new();
    for run in runs {
        if let Some(shard) = &run.shard {
            // The seed is no part of the key: with `--seed random` each shard picks its own.
            let split = splits.entry((shard.count, &shard.plan, &run.profile)).or_default();
            split.entry(shard.index).or_default().push(run);
        }
    }
    let mixed = if splits.len() > 1 { " (the parts are not all of one set of jobs)" } else { "" };
    let mut sentences = Vec::new();
    for ((count, ..), parts) in &splits {
        let mut missing = (1..=*count).filter(|index| !parts.contains_key(index));
        let named: Vec<_> = missing.by_ref().take(20).map(|k| format!("{k}/{count}")).collect();
        if !named.is_empty() {
            let more = if missing.next().is_some() { " and more" } else { "" };
            sentences.push(format!("missing shard {}{more}{mixed}", named.join(", ")));
        } else if let Some(sentence) = uneven(*count, parts) {
            sentences.push(sentence);
        }
    }
    sentences
}

/// Notices a lost part where one split ran on several devices, so that every index still occurs.
fn uneven(count: usize, parts: &BTreeMap<usize, Vec<&RunRecord>>) -> Option<String> {
    // A part given twice counts once, and an empty one has lost nothing.
    let copies = parts.iter().filter_map(|(index, runs)| {
        let jobs = runs.iter().flat_map(|run| &run.results);
        let devices: BTreeSet<_> = jobs.clone().map(|job| (&job.id, job.device_key())).collect();
        let ids: BTreeSet<_> = jobs.map(|job| (&job.id, &job.backend)).collect();
        (!ids.is_empty()).then(|| (devices.len() / ids.len(), runs.len(), index))
    });
    let (fewest, most) = (copies.clone().min()?, copies.max()?);
    (fewest.0 < most.0 && fewest.1 < most.1).then(|| {
        format!("missing shard {}/{count} of a device that ran shard {}/{count}", fewest.2, most.2)
    })
}

/// Gives devices that views would call the same, but whose drivers differ, names of their own.
fn name_devices_apart(runs: &mut [RunRecord]) {
    let key = |device: &Device| (device.backend.clone(), short_name(&device.name));
    let mut namesakes: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for device in runs.iter().flat_map(|run| &run.devices) {
        namesakes.entry(key(device)).or_default().insert(labels(device));
    }
    // For each group of several, the shortest kind of label that differs in all of them.
    let kinds = namesakes.into_iter().filter(|(_, group)| group.len() > 1).map(|(key, group)| {
        let distinct = |kind: usize| BTreeSet::from_iter(group.iter().map(|l| &l[kind])).len();
        (key, (0..2).find(|&kind| distinct(kind) == group.len()).unwrap_or(2))
    });
    let kinds: BTreeMap<_, _> = kinds.collect();
    for run in runs {
        let mut names = BTreeMap::new();
        for device in &mut run.devices {
            if let Some(&kind) = kinds.get(&key(device)) {
                let name = format!("{} [{}]", device.name, labels(device)[kind]);
                let old = std::mem::replace(&mut device.name, name.clone());
                names.insert((device.backend.clone(), old), name);
            }
        }
        for job in &mut run.results {
            if let Some(name) = names.get(&(job.backend.clone(), job.device.clone())) {
                job.device.clone_from(name);
            }
        }
    }
}

/// The driver's version number, the whole driver, and driver with compiler.
fn labels(Device { driver, compiler, .. }: &Device) -> [String; 3] {
    let version = driver.split(' ').find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    [version.unwrap_or(driver).to_owned(), driver.clone(), format!("{driver}; {compiler}")]
}
