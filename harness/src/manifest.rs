//! Turns manifests, folders of them and bare kernel files into jobs, checking all that can be
//! checked without a driver.

mod bind;
mod build;
mod call;
pub(crate) mod draft;
pub(crate) mod folder;
mod keys;
mod known;
mod node;
mod scalars;
pub(crate) mod schema;
mod scope;
pub(crate) mod served;
mod subject;
#[cfg(test)]
mod tests;
mod variant;
mod whole;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use qconform_reference::{Deviations, Scheme};
use toml::de::DeTable;

pub(crate) use self::keys::write;
use self::node::Table;
use self::variant::Variant;
use crate::case::Holds;
use crate::file;
use crate::ggml::Engine;
use crate::input_error::{InputError, Place};
use crate::job::{Job, Served, Server, SubjectSpec};
use crate::op::Op;
use crate::source::{Kernel, Language};

/// The newest `format` of manifest that this release reads.
const FORMAT: i64 = 1;
const MAX_BYTES: usize = 1 << 20;
/// Every job repeats the top level, so a small manifest can describe a great deal.
const MAX_JOB_BYTES: usize = 32 << 20;

/// What the command line adds to the files.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// Searched after a manifest's own include folders.
    pub include: Vec<PathBuf>,
    /// What a bare kernel file decodes.
    pub schemes: Vec<&'static Scheme>,
}

/// Whether `all` takes a scheme in. A kernel that was written for all schemes cannot know of one
/// that is added later, so such a scheme has to be named.
pub(crate) fn is_one_of_all(scheme: &Scheme) -> bool {
    const LAST_GGML_ID: u32 = 42;
    scheme.ggml_id <= LAST_GGML_ID
}

/// The same for the code of one operation. A product is written for quantised weights, unless it names others.
pub(crate) fn is_one_of_all_for(op: Op, scheme: &Scheme) -> bool {
    is_one_of_all(scheme) && (scheme.is_quantised() || op.holding(Holds::Activations).is_none())
}

/// The jobs of a manifest, of every manifest under a folder, or of a kernel file.
///
/// Two variants can give the same id; the plan tells them apart, as it does for two manifests.
pub(crate) fn load(path: &Path, options: &Options) -> Result<Vec<Job>, InputError> {
    if path.metadata().map_err(|error| unreadable(path, &error))?.is_dir() {
        let mut jobs = Vec::new();
        for manifest in folder::manifests(path)? {
            jobs.extend(read(&manifest, options)?);
        }
        return Ok(jobs);
    }
    if is_toml(path) {
        return read(path, options);
    }
    let kernel = Kernel { include: options.include.clone(), ..bare_kernel(path)? };
    if options.schemes.is_empty() {
        let message = format!("which scheme does {} decode?", path.display());
        return Err(InputError::new(message, None)
            .help("add `--scheme NAME`, or write a manifest with `qconform init`"));
    }
    let job = |&scheme| plain_job(SubjectSpec::Kernel(kernel.clone()), scheme);
    Ok(options.schemes.iter().map(job).collect())
}

/// A job for each scheme, with `{scheme}` and `{SCHEME}` in the program or library replaced.
pub(crate) fn decoder_jobs(decoder: SubjectSpec, schemes: &[&'static Scheme]) -> Vec<Job> {
    schemes.iter().map(|&scheme| plain_job(for_scheme(&decoder, scheme), scheme)).collect()
}

/// The same for a program that stays or a Python function, in an operation that it may have for each.
pub(crate) fn served_jobs(served: &SubjectSpec, op: Op, schemes: &[&'static Scheme]) -> Vec<Job> {
    let job = |&scheme| served::usual(plain_job(for_scheme(served, scheme), scheme), op);
    schemes.iter().filter(|scheme| op.takes(scheme)).map(job).collect()
}

/// A subject of the command line, with `{scheme}` and `{SCHEME}` replaced.
pub(crate) fn for_scheme(subject: &SubjectSpec, scheme: &Scheme) -> SubjectSpec {
    let mut subject = subject.clone();
    let texts = match &mut subject {
        SubjectSpec::Exec { args, .. }
        | SubjectSpec::Served(Served { server: Server::Program { args, .. }, .. }) => {
            args.iter_mut().collect()
        }
        SubjectSpec::Served(Served { server: Server::Python(python), .. }) => {
            vec![&mut python.module, &mut python.function]
        }
        SubjectSpec::Library { symbol, .. } => vec![symbol],
        SubjectSpec::Kernel(_) | SubjectSpec::Engine(_) => Vec::new(),
    };
    for text in texts {
        *text = scope::with_scheme(text, scheme);
    }
    subject
}

/// A job for each operation that engines have, each scheme that it takes, and each of its usual forms.
pub(crate) fn engine_jobs(engine: &Engine) -> Vec<Job> {
    let mut jobs = Vec::new();
    for op in Op::of_engines() {
        for &scheme in qconform_reference::schemes().iter().filter(|scheme| op.takes(scheme)) {
            for values in op.usual_values(scheme) {
                let plain = plain_job(SubjectSpec::Engine(engine.clone()), scheme);
                let job =
                    |form| identified(distinguished(Job { op, values, form, ..plain.clone() }));
                jobs.extend(op.engine_forms_for(scheme, values).into_iter().map(job));
            }
        }
    }
    jobs
}

/// A kernel file that is built with no settings.
pub(crate) fn bare_kernel(path: &Path) -> Result<Kernel, InputError> {
    let language = Language::of(path).ok_or_else(|| {
        let help = match path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gguf")) {
            true => "give a model with --model",
            false => {
                "kernels end in .wgsl, .comp, .glsl, .spv, .cl, .cu or .ptx, and manifests in .toml"
            }
        };
        InputError::new(format!("cannot tell the language of {}", path.display()), None).help(help)
    })?;
    Ok(Kernel::bare(path, language))
}

/// A dequantiser with the plain interface, labelled by its file's name.
pub(crate) fn plain_job(subject: SubjectSpec, scheme: &'static Scheme) -> Job {
    let file = match &subject {
        SubjectSpec::Kernel(Kernel { path, .. }) | SubjectSpec::Library { path, .. } => path,
        // Build folders have all sorts of names, and a job's id should not depend on them.
        SubjectSpec::Engine(_) => Path::new("ggml"),
        SubjectSpec::Served(Served { server: Server::Python(python), .. }) => python.label(),
        // A script says more than its interpreter.
        SubjectSpec::Exec { program, args }
        | SubjectSpec::Served(Served { server: Server::Program { program, args }, .. }) => {
            args.iter().map(Path::new).find(|arg| arg.is_file()).unwrap_or(program)
        }
    };
    identified(Job {
        id: String::new(),
        name: file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        place: None,
        subject,
        op: Op::DEFAULT,
        scheme,
        values: scheme,
        form: 0,
        tag: None,
        call: None,
        earlier: Vec::new(),
        allow: Deviations::NONE,
        arithmetic: None,
        known: Vec::new(),
        on_request: false,
        warnings: Vec::new(),
    })
}

/// The job with its distinction added to its name.
fn distinguished(job: Job) -> Job {
    let suffix = job.distinction().map(|words| format!("+{words}")).unwrap_or_default();
    Job { name: format!("{}{suffix}", job.name), ..job }
}

/// The id holds no folder, so it is the same wherever the run starts.
fn identified(job: Job) -> Job {
    let entry = job.entry().map(|entry| format!(":{entry}")).unwrap_or_default();
    let (backend, op) = (job.kind().name(), job.op.name());
    Job { id: format!("{backend}/{op}/{}{entry}/{}", job.name, job.scheme.name), ..job }
}

fn read(path: &Path, options: &Options) -> Result<Vec<Job>, InputError> {
    parse(path, &read_text(path)?, options)
}

/// The jobs of a manifest with this text, were it at `path`.
pub(crate) fn parse(path: &Path, text: &str, options: &Options) -> Result<Vec<Job>, InputError> {
    let document = DeTable::parse(text).map_err(|error| {
        let place = Place { file: path.to_owned(), span: error.span().unwrap_or_default() };
        InputError::new(format!("not valid TOML: {}", error.message()), Some(&place))
    })?;
    let top = Table::top(path, document.get_ref());
    // First, since a newer manifest may hold keys that would otherwise be taken for typos.
    if let Some(format) = top.get("format")
        && format.integer(1..=i64::MAX)? > FORMAT
    {
        let message = format!("this release reads manifests up to format {FORMAT}");
        return Err(format.error(message).help("install a newer qconform"));
    }
    top.allow_only(keys::names())?;

    let mut known = known::Entries::of(&top)?;
    let (mut jobs, mut bytes) = (Vec::new(), 0);
    // By where a key stands: its name, and the operations that meet it while none has a use for it.
    let mut idle = BTreeMap::new();
    for variant in Variant::all(&top)? {
        let mut own_known = variant.own.as_ref().map(known::Entries::of).transpose()?;
        for scope in variant.scopes()? {
            let mut job = variant.job(&scope, options)?;
            own_known.iter_mut().chain([&mut known]).for_each(|entries| entries.attach(&mut job));
            bytes += serde_json::to_vec(&job).map_or(0, |json| json.len());
            if bytes > MAX_JOB_BYTES {
                let limit = MAX_JOB_BYTES >> 20;
                let message = format!("the manifest's jobs add up to more than {limit} MiB");
                return Err(InputError::new(message, job.place.as_ref()).help("split the manifest"));
            }
            jobs.push(job);
        }
        if let Some(&Job { op, .. }) = jobs.last() {
            for (node, is_used) in call::uses(&variant, op) {
                let (_, ops) = idle
                    .entry(node.key_place().span.start)
                    .or_insert((node.key, Some(BTreeSet::new())));
                *ops = ops.take().filter(|_| !is_used);
                ops.iter_mut().for_each(|ops| _ = ops.insert(format!("`{}`", op.name())));
            }
        }
        own_known.map(known::Entries::finish).transpose()?;
    }
    known.finish()?;
    scalars::check_names(&jobs)?;
    let lines: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    jobs[0].warnings.extend(idle.into_iter().filter_map(|(at, (key, ops))| {
        let (line, ops) =
            (lines.partition_point(|&end| end < at) + 1, Vec::from_iter(ops?).join(" or "));
        Some(format!("{}:{line}: `{key}` has no effect on {ops}", path.display()))
    }));
    Ok(jobs)
}

fn read_text(path: &Path) -> Result<String, InputError> {
    let text = file::read_text(path).map_err(|error| unreadable(path, &error))?;
    if text.len() > MAX_BYTES {
        return Err(unreadable(path, &format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(text)
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

fn unreadable(path: &Path, cause: &dyn std::fmt::Display) -> InputError {
    InputError::new(format!("cannot read {}: {cause}", path.display()), None)
}
