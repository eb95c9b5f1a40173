//! The record of a run while it grows. What is on disk says "incomplete" until the last job ends.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{MAIN_SEPARATOR, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use qconform_reference::Scheme;
use qconform_reports::internal::{JobRecord, RunRecord};
use qconform_reports::{FieldLayout, SchemeLayout};
use qconform_vectors::GENERATOR_VERSION;

use super::devices::Task;
use super::files::Files;
use super::out::Out;
use super::{JobList, Observer, Options};
use crate::error::Result;

use crate::worker;

/// The least time between two saves. It grows so that saving takes at most a twentieth of a run.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// A run's record, and the files that show it.
pub(super) struct Record {
    pub run: RunRecord,
    files: Files,
    out: Out,
    /// Each task's place among the results, by job id and device.
    order: BTreeMap<(String, String), usize>,
    /// What to spare when the earlier run's replay folders go. They stay until there is a first
    /// result, so that a mistyped flag does not cost them.
    spared: Option<Vec<PathBuf>>,
    started: Instant,
    next_save: Instant,
    unsaved: bool,
    /// A write has failed, so the run should stop.
    broken: bool,
}

impl Record {
    /// Takes the output folder, and replaces whatever an earlier run claimed there.
    pub fn begin(
        job_list: &JobList,
        options: &Options,
        kept: Vec<JobRecord>,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let files = options.paths().claim(job_list.inputs())?;
        let out = Out::take(&options.out, &mut || observer.waiting())?;
        let used = |scheme: &&&Scheme| job_list.jobs.iter().any(|job| job.scheme == **scheme);
        let run = RunRecord {
            generator: GENERATOR_VERSION,
            seed: options.seed,
            profile: options.profile.name().to_owned(),
            strict: options.strict,
            allow_unsupported: options.allow_unsupported,
            planned: job_list.jobs.len(),
            unchanged: job_list.unchanged,
            shard: job_list.shard.clone(),
            notes: job_list.notes.clone(),
            schemes: qconform_reference::schemes().iter().filter(used).map(|s| layout(s)).collect(),
            results: kept,
            ..RunRecord::default()
        };
        let now = Instant::now();
        let order = BTreeMap::new();
        let mut record = Self {
            run,
            files,
            out,
            order,
            spared: None,
            started: now,
            next_save: now,
            unsaved: false,
            broken: false,
        };
        record.save()?;
        record.files.write_for_ci(&record.run, false)?;

        // A kernel under test may itself lie in an old replay folder.
        let kernels =
            job_list.jobs.iter().flat_map(|job| job.kernels().map(|kernel| kernel.path.clone()));
        let replays = record.run.results.iter().filter_map(|result| result.replay.as_ref());
        record.spared =
            Some(replays.map(|replay| options.out.join(replay)).chain(kernels).collect());
        record.run.model =
            job_list.model.as_ref().map(|model| model.census(&job_list.jobs)).transpose()?;
        Ok(record)
    }

    pub fn staging(&self) -> PathBuf {
        self.out.staging()
    }

    /// Sets the tasks that make the run whole, and leaves in `tasks` those without a result.
    pub fn expect(&mut self, tasks: &mut Vec<Task<'_>>) {
        let key = |task: &Task<'_>| (task.job.id.clone(), task.device.name.clone());
        self.order = tasks.iter().map(key).zip(0..).collect();
        self.run.planned = tasks.len();
        self.run.results.retain(|result| self.order.contains_key(&key_of(result)));
        let done: BTreeSet<_> = self.run.results.iter().map(key_of).collect();
        tasks.retain(|task| !done.contains(&key(task)));
        self.unsaved = true;
    }

    pub fn add(&mut self, mut result: JobRecord) -> &JobRecord {
        if let Some(spared) = self.spared.take() {
            self.out.sweep(&spared).unwrap_or_else(|error| self.fail(error));
        }
        match result.replay.take().map(|replay| self.out.adopt(&replay)).transpose() {
            Ok(replay) => result.replay = replay,
            Err(error) => self.fail(error),
        }
        result.path = result.path.take().map(|path| in_workspace(&path).unwrap_or(path));
        self.unsaved = true;
        self.run.results.push_mut(result)
    }

    /// Notes something that could not be judged. Many jobs can meet the same error.
    pub fn error(&mut self, error: impl ToString) {
        let error = error.to_string();
        if !self.run.errors.contains(&error) {
            self.run.errors.push(error);
            self.unsaved = true;
        }
    }

    fn fail(&mut self, error: impl ToString) {
        self.broken = true;
        self.error(error);
    }

    /// Saves new results if it is time to, and breaks once they cannot be saved.
    pub fn checkpoint(&mut self) -> ControlFlow<()> {
        if self.unsaved && !self.broken && Instant::now() >= self.next_save {
            self.save().unwrap_or_else(|error| self.fail(error));
        }
        if self.broken { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn finish(mut self) -> RunRecord {
        self.run.complete = self.run.results.len() == self.run.planned;
        if worker::is_interrupted() && (!self.run.complete || !self.run.errors.is_empty()) {
            self.run.complete = false;
            self.error("interrupted");
        }
        self.settle();
        self.run.blame_across_devices();
        self.files.write_for_ci(&self.run, true).unwrap_or_else(|error| self.fail(error));
        self.save().unwrap_or_else(|error| self.fail(error));
        if self.broken {
            // They may have been written as a pass before another file failed.
            self.files.write_for_ci(&self.run, false).unwrap_or_else(|error| self.fail(error));
        }
        self.run
    }

    fn settle(&mut self) {
        self.run.seconds = self.started.elapsed().as_secs_f64();
        self.run.results.sort_by_cached_key(|result| self.order.get(&key_of(result)).copied());
    }

    /// The page goes first: `results.json` must not say "passed" for a run that then exits with 2.
    fn save(&mut self) -> Result<()> {
        let started = Instant::now();
        self.settle();
        let page = self.files.write_page(&self.run);
        if let Err(error) = &page {
            self.error(error);
        }
        self.files.write_results(&self.run).and(page)?;
        self.unsaved = false;
        self.next_save = Instant::now() + SAVE_INTERVAL.max(20 * started.elapsed());
        Ok(())
    }
}

/// GitHub places an annotation by the path from the top of the checkout, wherever the run starts.
fn in_workspace(path: &str) -> Option<String> {
    let workspace = fs::canonicalize(env::var_os("GITHUB_WORKSPACE")?).ok()?;
    let file = fs::canonicalize(path).ok()?;
    Some(file.strip_prefix(workspace).ok()?.to_str()?.replace(MAIN_SEPARATOR, "/"))
}

fn key_of(result: &JobRecord) -> (String, String) {
    (result.id.clone(), result.device.clone())
}

fn layout(scheme: &Scheme) -> SchemeLayout {
    let fields = scheme.fields.iter().map(|field| FieldLayout {
        name: field.name.to_owned(),
        offset: field.offset,
        size: field.size,
    });
    SchemeLayout {
        name: scheme.name.to_owned(),
        block_len: scheme.block_len,
        block_bytes: scheme.block_bytes,
        fields: fields.collect(),
    }
}
