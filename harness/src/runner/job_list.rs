//! From a selection to the jobs that it means. No driver is needed for this.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet};
use qconform_reference::Scheme;
use qconform_reports::internal::WARNING;

use super::Selection;
use super::builtin::BuiltIn;
use super::changed::Changed;
use super::model::Model;
use crate::error::{Error, Result};
use crate::ggml::Engine;
use crate::job::{Job, PythonFunction, Served, Server, SubjectSpec};
use crate::op::Op;
use crate::{manifest, source};

/// The jobs of a run, in the order of its results.
pub(crate) struct JobList {
    pub jobs: Vec<Job>,
    /// What was left out, and why.
    pub notes: Vec<String>,
    /// Whether `--changed` left nothing to run.
    pub unchanged: bool,
    pub shard: Option<qconform_reports::Shard>,
    /// Whether a backend that this machine lacks is only worth a note.
    pub(super) backends_optional: bool,
    /// How many jobs each manifest defines, selected or not.
    pub(super) manifest_sizes: BTreeMap<PathBuf, usize>,
    pub(super) model: Option<Model>,
    pub(super) built_in: Option<BuiltIn>,
}

impl JobList {
    /// One job that comes from no selection.
    pub fn of(job: Job) -> Self {
        Self {
            jobs: vec![job],
            notes: Vec::new(),
            unchanged: false,
            shard: None,
            backends_optional: false,
            manifest_sizes: BTreeMap::new(),
            model: None,
            built_in: None,
        }
    }

    pub fn new(selection: &Selection) -> Result<Self> {
        let mut model = selection
            .model
            .as_ref()
            .map(|path| Model::open(path, &selection.tensors))
            .transpose()?;
        let built_in = (selection.paths.is_empty() && selection.decoders.is_empty())
            .then(BuiltIn::unpack)
            .transpose()?;
        let mut jobs = load(selection, built_in.as_ref(), model.as_ref())?;
        let mut manifest_sizes = BTreeMap::new();
        for place in jobs.iter().filter_map(|job| job.place.as_ref()) {
            *manifest_sizes.entry(place.file.clone()).or_default() += 1;
        }

        let since = |revision| Changed::since(revision, &selection.paths, built_in.as_ref());
        let changed = selection.changed.as_deref().map(since).transpose()?;
        let warnings = jobs.iter().flat_map(|job| &job.warnings);
        let mut notes: Vec<_> = warnings.map(|warning| format!("{WARNING}{warning}")).collect();
        notes.extend(changed.iter().flat_map(|changed| changed.warnings(&jobs)));
        notes.extend(filter(&mut jobs, selection)?);
        if let Some(model) = &mut model {
            notes.extend(model.select(&mut jobs)?);
        }
        notes.extend(changed.iter().flat_map(|changed| changed.select(&mut jobs)));
        let unchanged = jobs.is_empty();
        let shard = selection.shard.map(|shard| shard.select(&mut jobs));
        let backends_optional = built_in.is_some() && selection.backends.is_empty();
        Ok(Self {
            jobs,
            notes,
            unchanged,
            shard,
            backends_optional,
            manifest_sizes,
            model,
            built_in,
        })
    }

    /// Every file that the jobs are known to be made of.
    pub fn inputs(&self) -> BTreeSet<PathBuf> {
        self.jobs.iter().flat_map(files_of).collect()
    }

    /// The paths that the jobs and the model take to a worker.
    pub(super) fn paths_for_workers(&self) -> impl Iterator<Item = &Path> {
        let of_jobs = self.jobs.iter().flat_map(|job| {
            let (path, include) = match &job.subject {
                SubjectSpec::Kernel(kernel) => (&kernel.path, &kernel.include[..]),
                SubjectSpec::Engine(Engine { folder: path, .. })
                | SubjectSpec::Exec { program: path, .. }
                | SubjectSpec::Served(Served {
                    server:
                        Server::Program { program: path, .. }
                        | Server::Python(PythonFunction { folder: path, .. }),
                    ..
                })
                | SubjectSpec::Library { path, .. } => (path, &[][..]),
            };
            let earlier = job
                .earlier
                .iter()
                .flat_map(|step| step.kernel.include.iter().chain([&step.kernel.path]));
            job.place.iter().map(|place| &place.file).chain([path]).chain(include).chain(earlier)
        });
        of_jobs.chain(self.model.iter().map(|model| &model.path)).map(PathBuf::as_path)
    }
}

/// Every job that the paths and decoders define, each with an id of its own.
fn load(
    selection: &Selection,
    built_in: Option<&BuiltIn>,
    model: Option<&Model>,
) -> Result<Vec<Job>> {
    // Code that is not told the scheme decodes only one, and must not be blamed for a model's others.
    let schemes = |is_told: bool| match model.map(Model::schemes) {
        Some(all) if selection.schemes.is_empty() && (is_told || all.len() == 1) => all,
        _ if selection.has_all_schemes() => selection
            .schemes
            .iter()
            .copied()
            .filter(|scheme| manifest::is_one_of_all(scheme))
            .collect(),
        _ => selection.schemes.clone(),
    };
    if let Some(folder) = selection.include.iter().find(|folder| !folder.is_dir()) {
        return Err(Error::new(format!("--include {} is not a folder", folder.display())));
    }
    let options = manifest::Options { include: selection.include.clone(), schemes: schemes(false) };
    let mut jobs = Vec::new();
    let mut origins = BTreeSet::new();
    for path in selection.paths.iter().map(PathBuf::as_path).chain(built_in.map(BuiltIn::folder)) {
        // A manifest may be named twice: by itself, and as part of its folder.
        let mut is_new = BTreeMap::new();
        let mut loaded = manifest::load(path, &options)?;
        if selection.backends.is_empty() && loaded.iter().any(|job| !job.on_request) {
            loaded.retain(|job| !job.on_request);
        }
        loaded.retain(|job| {
            let file = job.place.as_ref().map_or(path, |place| &place.file);
            let origin = || file.canonicalize().unwrap_or_else(|_| file.to_owned());
            *is_new.entry(file.to_owned()).or_insert_with(|| origins.insert(origin()))
        });
        jobs.extend(loaded);
    }
    for decoder in &selection.decoders {
        if let SubjectSpec::Engine(engine) = decoder {
            engine.folder.read_dir().map_err(Error::io("read", &engine.folder))?;
            jobs.extend(manifest::engine_jobs(engine));
            continue;
        }
        let is_served = matches!(decoder, SubjectSpec::Served(_));
        let schemes = schemes(is_told_the_scheme(decoder));
        if schemes.is_empty() {
            let flags = if is_served { "--python and --serve" } else { "--exec and --library" };
            return Err(Error::new(format!("{flags} need --scheme NAME, or --scheme all")));
        }
        jobs.extend(match is_served {
            true => served_jobs(decoder, selection, &schemes)?,
            false => manifest::decoder_jobs(decoder.clone(), &schemes),
        });
    }

    let mut seen = BTreeMap::new();
    for job in &mut jobs {
        let count = seen.entry(job.id.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            job.id = format!("{}~{count}", job.id);
        }
    }
    Ok(jobs)
}

/// Here `--op` says what the subject computes.
fn served_jobs(
    served: &SubjectSpec,
    selection: &Selection,
    schemes: &[&'static Scheme],
) -> Result<Vec<Job>> {
    let is_named = |op: &Op| {
        if selection.ops.is_empty() { *op == Op::DEFAULT } else { selection.ops.contains(op) }
    };
    let mut jobs = Vec::new();
    for op in Op::ALL.iter().copied().filter(is_named) {
        let mut own = manifest::served_jobs(served, op, schemes);
        own.retain(|job| {
            !selection.has_all_schemes() || manifest::is_one_of_all_for(op, job.scheme)
        });
        if own.is_empty() {
            let taken = qconform_reference::schemes().iter().filter(|scheme| op.takes(scheme));
            let taken = Vec::from_iter(taken.map(|scheme| scheme.name)).join(", ");
            return Err(Error::new(format!(
                "`{}` is not defined for {}; it takes: {taken}",
                op.name(),
                schemes[0]
            )));
        }
        jobs.append(&mut own);
    }
    Ok(jobs)
}

fn is_told_the_scheme(decoder: &SubjectSpec) -> bool {
    let words = match decoder {
        SubjectSpec::Exec { args, .. } => &args[..],
        SubjectSpec::Library { symbol, .. } => std::slice::from_ref(symbol),
        SubjectSpec::Served(Served { server: Server::Program { .. }, .. }) => return true,
        SubjectSpec::Served(served) => &served.words(),
        SubjectSpec::Kernel(_) | SubjectSpec::Engine(_) => &[],
    };
    words.iter().any(|word| word.to_lowercase().contains("{scheme}"))
}

/// Keeps the jobs that the filters choose, and names the filters that chose none.
fn filter(jobs: &mut Vec<Job>, selection: &Selection) -> Result<Vec<String>> {
    fn admits<T: PartialEq>(chosen: &[T], value: T) -> bool {
        chosen.is_empty() || chosen.contains(&value)
    }
    let ids = globs("--id", &selection.ids)?;
    let defined = jobs.len();
    jobs.retain(|job| {
        admits(&selection.backends, job.kind())
            && admits(&selection.schemes, job.scheme)
            && admits(&selection.ops, job.op)
            && (ids.is_empty() || selection.ids.contains(&job.id) || ids.is_match(&job.id))
    });
    if jobs.is_empty() {
        return Err(Error::new(format!(
            "no job to run: the filters match none of the {defined} defined; \
             `qconform run --list` shows jobs"
        )));
    }

    let backends = selection.backends.iter().map(|backend| backend.name());
    let is_asked_for =
        |scheme: &&&Scheme| !selection.has_all_schemes() || manifest::is_one_of_all(scheme);
    let schemes = selection.schemes.iter().filter(is_asked_for).map(|scheme| scheme.name);
    let ops = selection.ops.iter().map(|op| op.name());
    let present: BTreeSet<&str> =
        jobs.iter().flat_map(|job| [job.kind().name(), job.scheme.name, job.op.name()]).collect();
    let absent: Vec<&str> =
        backends.chain(schemes).chain(ops).filter(|name| !present.contains(name)).collect();
    Ok(Vec::from_iter((!absent.is_empty()).then(|| format!("no job for {}", absent.join(", ")))))
}

pub(super) fn globs(flag: &str, patterns: &[String]) -> Result<GlobSet> {
    let globs: Result<Vec<Glob>, _> = patterns.iter().map(|pattern| Glob::new(pattern)).collect();
    globs.and_then(GlobSet::new).map_err(|error| Error::new(format!("{flag}: {error}")))
}

/// The files that a job is known to be made of: its manifest, and its kernel with every include,
/// or its library or module, or its program with the arguments that name files.
pub(crate) fn files_of(job: &Job) -> Vec<PathBuf> {
    let mut files = match &job.subject {
        SubjectSpec::Kernel(_) => job.kernels().flat_map(source::dependencies).collect(),
        SubjectSpec::Library { path, .. } => vec![path.clone()],
        SubjectSpec::Engine(engine) => engine.files(),
        SubjectSpec::Served(Served { server: Server::Python(python), .. }) => {
            Vec::from_iter(python.file())
        }
        SubjectSpec::Exec { program, args }
        | SubjectSpec::Served(Served { server: Server::Program { program, args }, .. }) => {
            let named = args.iter().map(PathBuf::from).filter(|file| file.is_file());
            named.chain([program.clone()]).collect()
        }
    };
    files.extend(job.place.as_ref().map(|place| place.file.clone()));
    files
}
