//! A run from start to end: choose jobs and devices, share the work out among workers, and keep the
//! record on disk as it grows.

mod attempt;
mod builtin;
mod canary;
mod changed;
pub(crate) mod devices;
pub(crate) mod engines;
mod files;
mod git;
mod job_list;
mod known;
mod model;
mod out;

mod pool;
mod queue;
mod record;
mod shard;
mod unused;

use std::path::{self, PathBuf};

use qconform_reference::Scheme;
use qconform_reports::internal::{JobRecord, RunRecord};
use qconform_vectors::{DEFAULT_SEED, Profile};

use self::devices::IdleWorkers;
pub(crate) use self::files::Paths;
pub(crate) use self::job_list::{JobList, files_of};
pub(crate) use self::out::Out;
use self::record::Record;
pub(crate) use self::shard::Shard;

use crate::check::Settings;
use crate::error::{Error, Result, require_utf8};
use crate::job::{SubjectKind, SubjectSpec};
use crate::op::Op;
use crate::worker::Limits;

/// How much of a printed line a note quotes.
const QUOTED_CHARS: usize = 120;

/// Which jobs to run. An empty list leaves that choice open.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// Manifests, folders of them and kernel files. With none, and no decoder, the built-in kernels.
    pub paths: Vec<PathBuf>,
    /// Engines, and programs and libraries with `{scheme}` still in place.
    pub decoders: Vec<SubjectSpec>,
    pub include: Vec<PathBuf>,
    pub backends: Vec<SubjectKind>,
    pub schemes: Vec<&'static Scheme>,
    pub ops: Vec<Op>,
    /// Globs on job ids.
    pub ids: Vec<String>,
    /// A git revision.
    pub changed: Option<String>,
    pub shard: Option<Shard>,
    pub model: Option<PathBuf>,
    /// Globs on the names of the model's tensors.
    pub tensors: Vec<String>,
}

impl Selection {
    /// Whether the schemes were given as `all`.
    fn has_all_schemes(&self) -> bool {
        self.schemes == qconform_reference::schemes()
    }
}

/// How to run them.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub devices: Vec<String>,
    pub profile: Profile,
    pub seed: u64,
    pub strict: bool,
    pub allow_unsupported: bool,
    pub fail_fast: bool,
    pub diagnose: bool,
    /// Run only the case of this replay folder.
    pub replay: Option<PathBuf>,
    pub limits: Limits,
    pub workers: Option<usize>,
    pub out: PathBuf,
    pub junit: Option<PathBuf>,
    pub summary: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            devices: Vec::new(),
            profile: Profile::Default,
            seed: DEFAULT_SEED,
            strict: false,
            allow_unsupported: false,
            fail_fast: false,
            diagnose: true,
            replay: None,
            limits: Limits::DEFAULT,
            workers: None,
            out: "qconform.out".into(),
            junit: None,
            summary: None,
        }
    }
}

impl Options {
    pub fn paths(&self) -> Paths<'_> {
        Paths { out: &self.out, junit: self.junit.as_deref(), summary: self.summary.as_deref() }
    }
}

/// Follows a run as it goes.
pub(crate) trait Observer {
    /// Another run has the output folder.
    fn waiting(&mut self) {}
    /// The devices are chosen, and `jobs` jobs are about to run.
    fn started(&mut self, _run: &RunRecord, _jobs: usize) {}
    /// How many jobs are done, with the fractions of those that are running.
    fn progressed(&mut self, _jobs: f64) {}
    fn finished(&mut self, _result: &JobRecord) {}
}

impl Observer for () {}

/// Runs the jobs, and returns the record that it has written. The jobs that have a result in `kept`
/// are not run again. Once jobs have started, whatever goes wrong is among the record's errors.
pub(crate) fn run(
    job_list: &JobList,
    options: &Options,
    kept: Vec<JobRecord>,
    observer: &mut dyn Observer,
) -> Result<RunRecord> {
    let out = path::absolute(&options.out).map_err(Error::io("write to", &options.out))?;
    job_list
        .paths_for_workers()
        .chain(options.replay.as_deref())
        .chain([&*out])
        .try_for_each(require_utf8)?;
    let mut record = Record::begin(job_list, options, kept, observer)?;
    let idle = IdleWorkers::default();
    let mut tasks = devices::assign(job_list, options, &idle, &mut record.run);
    record.expect(&mut tasks);
    observer.started(&record.run, tasks.len());

    let settings = Settings {
        profile: options.profile,
        seed: options.seed,
        strict: options.strict,
        fail_fast: options.fail_fast,
        diagnose: options.diagnose,
        replay: options.replay.clone(),
        model: job_list.model.as_ref().map(model::Model::input),
        out: record.staging(),
        threads: 1,
        timeout: options.limits.launch,
    };
    let mut uses = unused::Uses::default();
    pool::run(&tasks, options, &settings, idle, &mut |news| {
        match news {
            pool::News::Progress(jobs) => observer.progressed(jobs),
            pool::News::Trouble(error) => record.error(error),
            pool::News::Done(task, mut checked) => {
                uses.add(task.job, &checked);
                known::apply(&task.job.known, job_list.model.is_some(), &mut checked.result);
                observer.finished(record.add(checked.result));
            }
        }
        record.checkpoint()
    });
    for error in uses.errors(job_list) {
        record.error(error);
    }
    let note = printed_note(&record.run, job_list);
    record.run.notes.extend(note);
    Ok(record.finish())
}

/// A failure is shown with its log, and a pass is not. Whoever prints from a function would miss it.
fn printed_note(run: &RunRecord, job_list: &JobList) -> Option<String> {
    let is_served =
        |id: &str| job_list.jobs.iter().any(|job| job.id == id && job.served().is_some());
    let has_printed = |result: &&JobRecord| {
        result.verdict.passes() && !result.log.is_empty() && is_served(&result.id)
    };
    let first = run.results.iter().find(has_printed)?;
    let line: String = first.log.lines().next()?.chars().take(QUOTED_CHARS).collect();
    Some(format!(
        "{} printed {line:?}; all that a job prints is in its log in the report",
        first.id
    ))
}
