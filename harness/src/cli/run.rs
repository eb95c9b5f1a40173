//! `qconform run`: its flags, and what it prints.

use std::env;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qconform_reports::Exit;
use qconform_reports::internal::{JobRecord, RunRecord, WARNING, terminal};
use qconform_vectors::{DEFAULT_SEED, Profile};

use super::progress::{Detail, Progress};
use super::values::{Schemes, scheme_or_all, seed};
use super::{print, watch};

use crate::error::{Error, Result};
use crate::ggml::Engine;
use crate::job::{PythonFunction, Served, Server, SubjectKind, SubjectSpec};
use crate::op::Op;
use crate::runner::{self, JobList, Options, Selection, Shard};
use crate::worker::{self, Limits};

/// Check kernels against the reference
#[derive(clap::Args)]
pub(super) struct Args {
    /// Manifests, folders of them, or kernel files [default: the built-in kernels]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Check a whole engine: the build or install folder of llama.cpp, whisper.cpp or ggml
    #[arg(long, value_name = "DIR")]
    ggml: Option<PathBuf>,
    /// Look for included files here too
    #[arg(long, short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,

    /// Only this scheme, or `all`. A kernel file, program or library needs it
    #[arg(long, value_delimiter = ',', value_parser = scheme_or_all, help_heading = JOBS)]
    scheme: Vec<Schemes>,
    /// Only this backend's jobs
    #[arg(long, value_delimiter = ',', ignore_case = true, help_heading = JOBS)]
    #[arg(value_parser = one_of(SubjectKind::all(), SubjectKind::name))]
    backend: Vec<SubjectKind>,
    /// Only this operation. For --python and --serve, what is computed [default there: dequant]
    #[arg(long, value_delimiter = ',', ignore_case = true, help_heading = JOBS)]
    #[arg(value_parser = one_of(Op::ALL.to_vec(), Op::name))]
    op: Vec<Op>,
    /// Only the jobs whose id matches
    #[arg(long, value_name = "GLOB", help_heading = JOBS)]
    id: Vec<String>,
    /// Part of a device's name, its index, or `all` [default: each backend's best]
    #[arg(long, value_name = "NAME|INDEX", help_heading = JOBS)]
    device: Vec<String>,
    /// Only the jobs whose manifest, kernel or includes differ from this revision; `main...` is the merge base
    #[arg(long, value_name = "GIT_REV", help_heading = JOBS)]
    changed: Option<String>,
    /// Only part K of N, for a CI matrix
    #[arg(long, value_name = "K/N", help_heading = JOBS)]
    shard: Option<Shard>,
    /// Print the ids of the jobs, and run none
    #[arg(long, help_heading = JOBS)]
    list: bool,
    /// Stay, and run the affected jobs again on every save
    #[arg(long, conflicts_with_all = ["list", "changed", "shard"], help_heading = JOBS)]
    watch: bool,

    /// A program that reads blocks on standard input and writes f32 to standard output
    #[arg(long, value_name = "PROGRAM", help_heading = DECODERS)]
    exec: Option<PathBuf>,
    /// An argument for the program; `{scheme}` is replaced
    #[arg(long, value_name = "ARG", requires = "exec", allow_hyphen_values = true)]
    #[arg(help_heading = DECODERS)]
    exec_arg: Vec<String>,
    /// A shared library with a function `(const void *blocks, float *out, int64_t elements)`
    #[arg(long, value_name = "FILE", requires = "symbol", help_heading = DECODERS)]
    library: Option<PathBuf>,
    /// The function's name; `{scheme}` is replaced
    #[arg(long, value_name = "NAME", requires = "library", help_heading = DECODERS)]
    symbol: Option<String>,
    #[command(flatten)]
    served: ServedArgs,

    /// How many blocks to send
    #[arg(long, default_value = "default", ignore_case = true, help_heading = INPUTS)]
    #[arg(value_parser = one_of(Profile::ALL, Profile::name))]
    profile: Profile,
    /// The generator's seed
    #[arg(long, value_name = "N|random", default_value_t = DEFAULT_SEED, value_parser = seed)]
    #[arg(help_heading = INPUTS)]
    seed: u64,
    /// Send this model's tensors instead of generated blocks
    #[arg(long, value_name = "FILE.gguf", help_heading = INPUTS)]
    model: Option<PathBuf>,
    /// Only the model's tensors whose name matches
    #[arg(long, value_name = "GLOB", requires = "model", help_heading = INPUTS)]
    tensor: Vec<String>,

    /// Allow no deviation
    #[arg(long, help_heading = JUDGING)]
    strict: bool,
    /// Let the run pass although a device lacks what some job needs
    #[arg(long, help_heading = JUDGING)]
    allow_unsupported: bool,
    /// End each job at its first failing case
    #[arg(long, help_heading = JUDGING)]
    fail_fast: bool,
    /// Do not diagnose failures or save them for replay
    #[arg(long, help_heading = JUDGING)]
    no_diagnosis: bool,

    #[command(flatten)]
    limits: LimitArgs,
    /// Worker processes at once [default: by cores and device]
    #[arg(long, short = 'j', value_name = "N", help_heading = LIMITS)]
    jobs: Option<NonZero<u8>>,

    /// The folder for index.html, results.json and replay folders
    #[arg(long, value_name = "DIR", default_value = "qconform.out", help_heading = OUTPUT)]
    out: PathBuf,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    junit: Option<PathBuf>,
    /// Write a Markdown summary
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    summary: Option<PathBuf>,
    #[command(flatten, next_help_heading = OUTPUT)]
    detail: Detail,
}

/// The flags that name a Python function or a program that stays.
#[derive(clap::Args)]
pub(super) struct ServedArgs {
    /// A function of NumPy arrays, in a module or a .py file; `{scheme}` is replaced
    #[arg(long, value_name = "MODULE:FUNCTION", value_parser = PythonFunction::parse)]
    #[arg(help_heading = SERVED)]
    python: Option<PythonFunction>,
    /// A program that stays for a whole job, and speaks qconform's protocol
    #[arg(long, value_name = "PROGRAM", conflicts_with = "python", help_heading = SERVED)]
    serve: Option<PathBuf>,
    /// An argument for that program; `{scheme}` is replaced
    #[arg(long, value_name = "ARG", requires = "serve", allow_hyphen_values = true)]
    #[arg(help_heading = SERVED)]
    serve_arg: Vec<String>,
}

/// The flags that bound a worker.
#[derive(clap::Args)]
pub(super) struct LimitArgs {
    /// The time limit of one launch [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = LIMITS)]
    timeout: Option<Duration>,
    /// The time limit of one build [default: 180]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = LIMITS)]
    build_timeout: Option<Duration>,
    /// The memory limit of one worker, on Linux [default: 1536; 6144 with --python or --serve]
    #[arg(long, value_name = "MIB", help_heading = LIMITS)]
    memory_limit: Option<NonZero<u32>>,
}

const JOBS: &str = "Choosing jobs";
const DECODERS: &str = "Decoders in any language";
const SERVED: &str = "Any operation, from Python or any language";
const INPUTS: &str = "Inputs";
const JUDGING: &str = "Judging";
const LIMITS: &str = "Limits";
const OUTPUT: &str = "Output";

impl Args {
    pub fn run(self) -> Result<Exit> {
        let (list, watching, detail) = (self.list, self.watch, self.detail);
        let subject = self.only_subject();
        let (selection, options) = self.split();
        if list {
            return list_jobs(&JobList::new(&selection)?);
        }
        worker::stop_on_signals();
        if watching {
            return watch::watch(&selection, &options, detail);
        }
        let failed =
            |job_list, error: &Error| report_failed_start(&selection, job_list, &options, error);
        let job_list = JobList::new(&selection).inspect_err(|error| failed(None, error))?;
        let run = run_aloud(&job_list, &options, detail, Vec::new())
            .inspect_err(|error| failed(Some(&job_list), error))?;
        print_results(&run, &options.out, detail, subject.as_deref())?;
        Ok(run.exit())
    }

    /// The word that names the engine or the Python function, if nothing else of its kind can be checked.
    fn only_subject(&self) -> Option<String> {
        match (&self.ggml, &self.served.python) {
            _ if !self.paths.is_empty() => None,
            (Some(folder), None) => folder.to_str().map(str::to_owned),
            (None, Some(python)) => Some(format!("{}:{}", python.module, python.function)),
            _ => None,
        }
    }

    fn split(self) -> (Selection, Options) {
        let exec = self.exec.map(|program| SubjectSpec::Exec { program, args: self.exec_arg });
        let library = self
            .library
            .zip(self.symbol)
            .map(|(path, symbol)| SubjectSpec::Library { path, symbol });
        let engine = self.ggml.map(Engine::new).map(SubjectSpec::Engine);
        let selection = Selection {
            paths: self.paths,
            decoders: exec
                .into_iter()
                .chain(library)
                .chain(engine)
                .chain(self.served.subject())
                .collect(),
            include: self.include,
            backends: self.backend,
            schemes: Schemes::union(&self.scheme),
            ops: self.op,
            ids: self.id,
            changed: self.changed,
            shard: self.shard,
            model: self.model,
            tensors: self.tensor,
        };
        let options = Options {
            devices: self.device,
            profile: self.profile,
            seed: self.seed,
            strict: self.strict,
            allow_unsupported: self.allow_unsupported,
            fail_fast: self.fail_fast,
            diagnose: !self.no_diagnosis,
            replay: None,
            limits: self.limits.limits(),
            workers: self.jobs.map(|jobs| jobs.get().into()),
            out: self.out,
            junit: self.junit,
            summary: self.summary,
        };
        (selection, options)
    }
}

impl ServedArgs {
    pub fn subject(&self) -> Option<SubjectSpec> {
        let program = |program| Server::Program { program, args: self.serve_arg.clone() };
        let server = self.python.clone().map(Server::Python).or(self.serve.clone().map(program));
        server.map(Served::new).map(SubjectSpec::Served)
    }
}

impl LimitArgs {
    pub fn limits(&self) -> Limits {
        let (usual, memory) =
            (Limits::DEFAULT, self.memory_limit.map(|mib| u64::from(mib.get()) << 20));
        Limits {
            launch: self.timeout.unwrap_or(usual.launch),
            build: self.build_timeout.unwrap_or(usual.build),
            memory: memory.unwrap_or(usual.memory),
            served_memory: memory.unwrap_or(usual.served_memory),
        }
    }
}

/// Runs the jobs, and prints its progress. An error means that no job has started.
pub(super) fn run_aloud(
    job_list: &JobList,
    options: &Options,
    detail: Detail,
    kept: Vec<JobRecord>,
) -> Result<RunRecord> {
    runner::run(job_list, options, kept, &mut Progress::new(&options.out, detail))
}

/// Puts `error` in place of an earlier run's `--junit` and `--summary`.
pub(super) fn report_failed_start(
    selection: &Selection,
    job_list: Option<&JobList>,
    options: &Options,
    error: &Error,
) {
    let inputs = job_list.into_iter().flat_map(JobList::inputs).chain(selection.paths.clone());
    super::report_failed_start(options.paths(), inputs, error);
}

/// Prints the failures and the summary of a run that has been written to `out`. `subject` is what
/// `--ggml` or `--python` was given, if it is the run's only subject.
pub(super) fn print_results(
    run: &RunRecord,
    out: &Path,
    detail: Detail,
    subject: Option<&str>,
) -> Result<()> {
    for result in run.results.iter().filter(|result| result.outcome.fails()) {
        print(format_args!("\n{}\n", terminal::failure_of(result, out, subject).trim_end()))?;
        if let Some(entry) = terminal::known_entry(run, result) {
            print(format_args!("{entry}\n"))?;
        }
    }
    let summary = match detail.has_matrix(run.results.len()) {
        true => terminal::summary_with_matrix(run),
        false => terminal::summary(run),
    };
    print(format_args!("\n{}\n", summary.trim_end()))?;
    let page = out.join("index.html");
    print(format_args!("report: {}\n", terminal::clean(&page.to_string_lossy())))?;
    if env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
        print(qconform_reports::internal::annotations(run, out))?;
    }
    Ok(())
}

/// Standard output gets only the ids, for scripts.
fn list_jobs(job_list: &JobList) -> Result<Exit> {
    for job in &job_list.jobs {
        print(format_args!("{}\n", terminal::clean(&job.id)))?;
    }
    for note in &job_list.notes {
        let label = if note.starts_with(WARNING) { "" } else { "note: " };
        super::remark(format_args!("{label}{note}"));
    }
    Ok(Exit::Passed)
}

/// Parses one of a few named values, which help and completions can then list.
pub(super) fn one_of<T: Copy + Send + Sync + 'static>(
    all: impl IntoIterator<Item = T>,
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let all = Vec::from_iter(all);
    PossibleValuesParser::new(all.iter().map(|&value| name(value))).try_map(move |text| {
        let found = all.iter().copied().find(|&value| name(value).eq_ignore_ascii_case(&text));
        found.ok_or_else(|| Error::new("no such value"))
    })
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| *seconds >= 1e-9);
    let seconds = seconds.ok_or("expected a number of seconds above 0")?;
    Duration::try_from_secs_f64(seconds).map_err(|_| "that is too many seconds")
}
