//! The library: the run of the command line, for an engine's own tests.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt};

use qconform_reference::{Scheme, schemes};
use qconform_reports::internal::{RunRecord, terminal};
use qconform_reports::{Exit, Run};
use qconform_vectors::Profile;
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::ggml::Engine;
use crate::input_error::advice;
use crate::job::{SubjectKind, SubjectSpec};
use crate::op::Op;
use crate::runner::{self, JobList, Options, Selection};

/// Makes a test binary able to run kernels. Write it once in each test crate that uses [`Check`].
///
/// It defines a test named `qconform_worker`, which qconform starts in copies of the binary so that
/// a kernel that crashes or hangs costs only its own job. In an ordinary test run it does nothing.
#[macro_export]
macro_rules! worker {
    () => {
        #[test]
        fn qconform_worker() {
            $crate::serve_if_worker();
        }
    };
}

/// Kernels to check, and how. Each method stands for the `qconform run` flag of its name, and
/// those that choose jobs or devices can be called more than once.
#[derive(Clone, Debug)]
#[must_use = "nothing is checked until `run` is called"]
pub struct Check {
    selection: Selection,
    options: Options,
    schemes: Vec<String>,
    backends: Vec<String>,
    ops: Vec<String>,
    out: Option<PathBuf>,
}

impl Check {
    /// Checks a manifest, a folder of manifests, or a kernel file with the plain interface.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            selection: Selection { paths: vec![path.into()], ..Selection::default() },
            options: Options::default(),
            schemes: Vec::new(),
            backends: Vec::new(),
            ops: Vec::new(),
            out: None,
        }
    }

    /// Checks a whole engine: the build or install folder of llama.cpp, whisper.cpp or ggml.
    pub fn ggml(folder: impl Into<PathBuf>) -> Self {
        let decoders = vec![SubjectSpec::Engine(Engine::new(folder))];
        Self { selection: Selection { decoders, ..Selection::default() }, ..Self::new("") }
    }

    /// Checks this manifest, folder or kernel file too.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.selection.paths.push(path.into());
        self
    }

    /// Looks for included files in this folder too.
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.selection.include.push(folder.into());
        self
    }

    /// Chooses a scheme, such as `q4_k`, or `all`. A kernel file without a manifest needs one.
    pub fn scheme(mut self, name: impl Into<String>) -> Self {
        self.schemes.push(name.into());
        self
    }

    /// Chooses the jobs of a backend, such as `wgpu`.
    pub fn backend(mut self, name: impl Into<String>) -> Self {
        self.backends.push(name.into());
        self
    }

    /// Chooses the jobs of an operation, such as `mat_vec`.
    pub fn op(mut self, name: impl Into<String>) -> Self {
        self.ops.push(name.into());
        self
    }

    /// Chooses devices by part of their name, by index, or `all`, instead of each backend's best.
    pub fn device(mut self, name: impl Into<String>) -> Self {
        self.options.devices.push(name.into());
        self
    }

    /// Sends a sample of the default profile's blocks: `--profile quick`.
    pub fn quick(mut self) -> Self {
        self.options.profile = Profile::Quick;
        self
    }

    /// Sets the generator's seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// Allows no deviation.
    pub fn strict(mut self) -> Self {
        self.options.strict = true;
        self
    }

    /// Lets the check pass although a device lacks what some job needs.
    pub fn allow_unsupported(mut self) -> Self {
        self.options.allow_unsupported = true;
        self
    }

    /// Sets the time limit of one launch.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.options.limits.launch = limit;
        self
    }

    /// Sets the time limit of one build.
    pub fn build_timeout(mut self, limit: Duration) -> Self {
        self.options.limits.build = limit;
        self
    }

    /// Keeps `index.html`, `results.json` and replay folders there. Otherwise none are kept.
    pub fn out(mut self, folder: impl Into<PathBuf>) -> Self {
        self.out = Some(folder.into());
        self
    }

    /// Runs the jobs. A wrong kernel is no error: ask the [`Report`].
    ///
    /// # Errors
    ///
    /// If something could not be judged: an error in a manifest, a missing driver, no job chosen.
    pub fn run(self) -> Result<Report> {
        // A program without the hook would otherwise start copies of itself without end.
        crate::serve_if_worker();
        let Self { mut selection, mut options, .. } = self;
        selection.backends = named(
            "backend",
            &self.backends,
            &Vec::from_iter(SubjectKind::all()),
            SubjectKind::name,
        )?;
        selection.ops = named("operation", &self.ops, Op::ALL, Op::name)?;
        selection.schemes = if self.schemes.iter().any(|name| name.eq_ignore_ascii_case("all")) {
            schemes().to_vec()
        } else {
            named("scheme", &self.schemes, schemes(), |scheme: &Scheme| scheme.name)?
        };

        let scratch;
        options.out = match &self.out {
            Some(out) => out.clone(),
            None => {
                scratch = TempDir::new().map_err(Error::io("write to", &env::temp_dir()))?;
                scratch.path().to_owned()
            }
        };
        let mut run = runner::run(&JobList::new(&selection)?, &options, Vec::new(), &mut ())?;
        if !run.errors.is_empty() {
            return Err(Error::new(run.errors.join("\n")));
        }
        if self.out.is_none() {
            run.results.iter_mut().for_each(|result| result.replay = None);
        }
        Ok(Report { public: run.clone().into(), run, out: self.out.unwrap_or_default() })
    }
}

/// The values that have one of `names`, in their own order.
fn named<T: Copy>(
    what: &str,
    names: &[String],
    all: &[T],
    name_of: impl Fn(T) -> &'static str,
) -> Result<Vec<T>> {
    let is = |value: T, name: &String| name_of(value).eq_ignore_ascii_case(name);
    if let Some(unknown) = names.iter().find(|name| !all.iter().any(|&value| is(value, name))) {
        let advice = advice(unknown, all.iter().map(|&value| name_of(value)));
        return Err(Error::new(format!("no {what} {unknown:?}; {advice}")));
    }
    Ok(all.iter().copied().filter(|&value| names.iter().any(|name| is(value, name))).collect())
}

/// What a [`Check`] found.
///
/// It displays as a line for each job, with digests of fixed blocks and of the kernel's output.
/// For right kernels that text is the same on every device, so it suits `insta::assert_snapshot!`.
#[derive(Clone, Debug)]
#[must_use = "a wrong kernel fails no test until the report is looked at"]
pub struct Report {
    run: RunRecord,
    public: Run,
    out: PathBuf,
}

impl Report {
    /// Whether `qconform run` would exit with 0.
    pub fn passed(&self) -> bool {
        self.run.exit() == Exit::Passed
    }

    /// Returns the report, so that `assert_snapshot!(report.assert_passed())` can never accept a
    /// wrong kernel.
    ///
    /// # Panics
    ///
    /// Unless it [`passed`](Self::passed), with the diagnosis of each failure.
    #[track_caller]
    pub fn assert_passed(&self) -> &Self {
        assert!(self.passed(), "{}", self.explain());
        self
    }

    fn explain(&self) -> String {
        let failures = self.run.results.iter().filter(|result| result.outcome.fails());
        let failures = failures.map(|result| terminal::failure(result, &self.out));
        failures.chain([terminal::summary(&self.run)]).collect::<Vec<_>>().join("\n")
    }

    /// The run and its jobs, as `results.json` has them.
    pub fn record(&self) -> &Run {
        &self.public
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&qconform_reports::snapshot_of(&self.public.results))
    }
}
