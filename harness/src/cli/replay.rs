//! `qconform replay`: runs a saved failure again.

use std::path::{self, PathBuf};

use qconform_reference::Scheme;
use qconform_reports::Exit;
use qconform_reports::internal::terminal;

use super::print;
use super::run::{LimitArgs, ServedArgs};
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::ggml::Engine;
use crate::input_error::InputError;
use crate::job::{Job, SubjectSpec};
use crate::replay::Folder;
use crate::runner::{self, JobList, Options};
use crate::source::Language;
use crate::{manifest, worker};

/// Run a saved failure again, on any machine or device
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("stays").args(["python", "serve"]).conflicts_with_all(["kernel", "exec", "library", "ggml"])))]
pub(super) struct Args {
    /// A folder below `failures/` of a run's output
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Try this kernel in place of the saved one
    #[arg(long, value_name = "FILE", conflicts_with_all = ["exec", "library"])]
    kernel: Option<PathBuf>,
    /// Look for that kernel's included files here too
    #[arg(long, short = 'I', value_name = "DIR", requires = "kernel")]
    include: Vec<PathBuf>,
    /// Part of a device's name, its index, or `all` [default: the backend's best]
    #[arg(long, value_name = "NAME|INDEX")]
    device: Vec<String>,
    /// The program to start, for a program's failure. A folder never starts one by itself
    #[arg(long, value_name = "PROGRAM", conflicts_with = "library")]
    exec: Option<PathBuf>,
    /// An argument for the program; `{scheme}` is replaced
    #[arg(long, value_name = "ARG", requires = "exec", allow_hyphen_values = true)]
    exec_arg: Vec<String>,
    /// The library to load, for a library's failure. A folder never loads one by itself
    #[arg(long, value_name = "FILE", requires = "symbol")]
    library: Option<PathBuf>,
    /// The function's name; `{scheme}` is replaced
    #[arg(long, value_name = "NAME", requires = "library")]
    symbol: Option<String>,
    /// The engine to load, for an engine's failure. A folder never loads one by itself
    #[arg(long, value_name = "DIR", conflicts_with_all = ["kernel", "exec", "library"])]
    ggml: Option<PathBuf>,
    #[command(flatten)]
    served: ServedArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let folder = Folder::open(&self.folder)?;
        let job = self.job(&folder)?;
        let has_case = folder.case(&job)?.is_some();
        let runs_saved_kernel =
            job.kernel().is_some() && job.earlier.is_empty() && self.kernel.is_none();
        // The run's own results and folders must outlive their replay.
        let scratch = tempfile::tempdir().map_err(Error::io("write to", &std::env::temp_dir()))?;
        let replay = path::absolute(&self.folder).map_err(Error::io("read", &self.folder))?;
        let options = Options {
            devices: match job.engine() {
                // An engine's devices run different code, so the usual choice is the one that failed.
                Some(_) if self.device.is_empty() => {
                    let name = &folder.record.device.name;
                    vec![name[..name.find('(').map_or(name.len(), |at| at + 1)].to_owned()]
                }
                _ => self.device,
            },
            profile: folder.profile,
            seed: folder.seed,
            strict: folder.record.strict,
            diagnose: false,
            replay: has_case.then_some(replay),
            limits: self.limits.limits(),
            out: scratch.path().to_owned(),
            ..Options::default()
        };
        worker::stop_on_signals();
        let record = &folder.record;
        let saved = format!(
            "saved: {} was {} on {} ({})",
            record.id, record.verdict, record.device.name, record.device.driver
        );
        print(format_args!("{}\n", terminal::clean(&saved).replace('\n', " ")))?;
        let run = runner::run(&JobList::of(job), &options, Vec::new(), &mut ())?;
        for result in &run.results {
            print(format_args!("{}\n", terminal::failure(result, scratch.path())))?;
        }
        for problem in run.problems() {
            super::remark(format_args!("error: {problem}"));
        }
        if has_case && run.exit() == Exit::Passed {
            print("This launch passes. `qconform run` tries all the others.\n")?;
        }
        if runs_saved_kernel && run.exit() == Exit::Failed {
            print("This was the folder's own copy of the kernel. `--kernel FILE` tries yours.\n")?;
        }
        Ok(run.exit())
    }

    /// A folder never starts a program by itself.
    fn served_job(&self, folder: &Folder) -> Result<Job> {
        let (place, record) = (self.folder.display(), &folder.record);
        let Some((subject, settings)) = self.served.subject().zip(record.settings.as_ref()) else {
            let message = format!("{place} holds the failure of {}", record.id);
            let help = match record.settings {
                Some(_) => format!(
                    "name it yourself, with --python MODULE:FUNCTION or --serve PROGRAM; it was {:?}",
                    record.command
                ),
                None => "--python and --serve are for the failures of such subjects".to_owned(),
            };
            return Err(InputError::new(message, None).help(help).into());
        };
        let job = manifest::served::with_settings(
            manifest::for_scheme(&subject, folder.scheme),
            settings,
        );
        job.and_then(|job| {
            (job.scheme == folder.scheme).then_some(job).ok_or("it has two schemes".to_owned())
        })
        .map_err(|why| Error::new(format!("{place} is damaged: {why}")))
    }

    fn job(&self, folder: &Folder) -> Result<Job> {
        if self.served.subject().is_some() || folder.record.settings.is_some() {
            return self.served_job(folder);
        }
        if self.ggml.is_some() != folder.record.op.is_some() {
            let message =
                format!("{} holds the failure of {}", self.folder.display(), folder.record.id);
            return Err(InputError::new(message, None)
                .help("an engine's failure needs --ggml DIR, and no other takes it")
                .into());
        }
        if let Some(engine) = &self.ggml {
            let is_saved = |job: &Job| {
                let record = &folder.record;
                job.scheme == folder.scheme
                    && record.op.as_deref() == Some(job.op.name())
                    && record.form.as_deref().unwrap_or_default() == job.engine_form().name
                    && job.values == job.scheme
            };
            let job = manifest::engine_jobs(&Engine::new(engine)).into_iter().find(is_saved);
            let damaged =
                |why: String| Error::new(format!("{} is damaged: {why}", self.folder.display()));
            let arithmetic =
                folder.record.arithmetic.as_deref().map(str::parse).transpose().map_err(damaged)?;
            let values =
                folder.record.v_scheme.as_deref().map_or(Some(folder.scheme), Scheme::named);
            return job
                .zip(values.filter(|values| {
                    *values == folder.scheme || values.values()[0].scale_format().is_some()
                }))
                .map(|(job, values)| Job { arithmetic, values, ..job })
                .ok_or_else(|| damaged("it names no job of an engine".to_owned()));
        }
        let exec = self
            .exec
            .clone()
            .map(|program| SubjectSpec::Exec { program, args: self.exec_arg.clone() });
        let library = self
            .library
            .clone()
            .zip(self.symbol.clone())
            .map(|(path, symbol)| SubjectSpec::Library { path, symbol });
        let is_kernel = Backend::all().any(|backend| backend.name() == folder.record.backend);
        let place = self.folder.display();
        match (exec.or(library), is_kernel) {
            (Some(decoder), false) => {
                Ok(manifest::decoder_jobs(decoder, &[folder.scheme]).remove(0))
            }
            (Some(_), true) => Err(Error::new(format!(
                "{place} holds a kernel's failure; --kernel tries another kernel"
            ))),
            (None, false) => {
                let message = format!(
                    "{place} holds the failure of a program or library, {:?}, and a folder never starts one",
                    folder.record.command
                );
                Err(InputError::new(message, None).help("name it yourself: --exec PROGRAM [--exec-arg ARG]..., or --library FILE --symbol NAME").into())
            }
            (None, true) => self.with_kernel(folder.job()?),
        }
    }

    fn with_kernel(&self, mut job: Job) -> Result<Job> {
        if self.kernel.is_some() && !job.earlier.is_empty() {
            return Err(Error::new(
                "this job has several kernels, so --kernel cannot stand for them; edit those in the folder",
            ));
        }
        if let (Some(path), SubjectSpec::Kernel(kernel)) = (&self.kernel, &mut job.subject) {
            path.metadata().map_err(Error::io("read", path))?;
            let backend = Backend::of(kernel.language);
            let Some(language) =
                Language::of(path).filter(|&language| Backend::of(language) == backend)
            else {
                return Err(Error::new(format!(
                    "{} is not a kernel for {}, as the saved one is",
                    path.display(),
                    backend.name()
                )));
            };
            kernel.language = language;
            (kernel.path, kernel.include) = (path.clone(), self.include.clone());
            job.name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        }
        Ok(job)
    }
}
