//! Runs batches of mutants through the `qconform` binary, as ordinary folders with manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use qconform_reports::{JobResult, Run, Verdict};
use xxhash_rust::xxh3::xxh3_64;

use super::ggml_method;
use super::language::{Language, Mutant};
use super::record::Record;
use super::witness::Witness;

/// Seconds for a launch. A right kernel needs under one; a mutant may loop for ever.
const TIMEOUT: &str = "15";

/// A way of checking.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Method {
    Quick,
    Default,
    Ggml,
    /// The quick profile to its end, with a diagnosis whose causes are audited.
    Audit,
}

/// One job, on a mutant or on the unchanged kernels.
#[derive(Clone, Copy)]
struct Trial<'a> {
    language: &'a Language,
    mutant: Option<&'a Mutant<'a>>,
    witness: Witness,
}

/// A mutant's worst verdict, and the job that gave it.
type Finding = (Verdict, Witness);

pub(super) struct Bench {
    binary: PathBuf,
    flags: Vec<String>,
    model: PathBuf,
    scratch: PathBuf,
    /// The jobs that were seen to pass unchanged.
    controlled: BTreeSet<(Method, &'static str, Witness)>,
}

impl Bench {
    pub fn new(
        binary: PathBuf,
        jobs: usize,
        devices: &[String],
        model: PathBuf,
        out: &Path,
    ) -> Self {
        let mut flags = vec![format!("--jobs={jobs}"), format!("--timeout={TIMEOUT}")];
        flags.extend(devices.iter().map(|device| format!("--device={device}")));
        Self { binary, flags, model, scratch: out.join("scratch"), controlled: BTreeSet::new() }
    }

    /// A record for each mutant, in order.
    pub fn examine(&mut self, batch: &[&Mutant]) -> Result<Vec<Record>> {
        let mut jobs: Vec<_> = batch.iter().map(|mutant| mutant.witnesses.clone()).collect();
        let quick = self.hunt(Method::Quick, batch, &jobs)?;
        for (jobs, found) in jobs.iter_mut().zip(&quick) {
            match *found {
                Some((Verdict::BuildFailed, _)) => jobs.clear(),
                // The job that failed is the likeliest to fail again, and so to end early.
                Some((verdict, job)) if verdict.fails() => jobs.sort_by_key(|other| *other != job),
                _ => {}
            }
        }
        let default = self.hunt(Method::Default, batch, &jobs)?;
        jobs.iter_mut().for_each(|jobs| jobs.retain(|&job| ggml_method::applies(job)));
        let ggml = self.hunt(Method::Ggml, batch, &jobs)?;

        // A failure counts only if the unchanged kernel passes. Where the quick profile failed
        // too, its control serves for both.
        self.control(Method::Quick, batch.iter().zip(&quick))?;
        let late = batch.iter().zip(&default).zip(&quick);
        let late = late.filter(|(_, quick)| quick.is_some_and(|(verdict, _)| verdict.passes()));
        self.control(Method::Default, late.map(|(default, _)| default))?;
        self.control(Method::Ggml, batch.iter().zip(&ggml))?;
        fs::remove_dir_all(&self.scratch)?;

        let verdict = |found: Option<Finding>| found.map(|(verdict, _)| verdict);
        let record = |(n, mutant): (usize, &&Mutant)| Record {
            kernels: mutant.language.digest.clone(),
            quick: verdict(quick[n]),
            default: verdict(default[n]),
            ggml: verdict(ggml[n]),
        };
        Ok(batch.iter().enumerate().map(record).collect())
    }

    /// Runs the first of each mutant's jobs, then the others of those that passed it.
    fn hunt(
        &self,
        method: Method,
        batch: &[&Mutant],
        jobs: &[Vec<Witness>],
    ) -> Result<Vec<Option<Finding>>> {
        let mut found: Vec<Option<Finding>> = vec![None; batch.len()];
        for (skip, take) in [(0, 1), (1, usize::MAX)] {
            let (mut owners, mut trials) = (Vec::new(), Vec::new());
            for (n, &mutant) in batch.iter().enumerate() {
                if found[n].is_none_or(|(verdict, _)| verdict.passes()) {
                    for &witness in jobs[n].iter().skip(skip).take(take) {
                        owners.push(n);
                        let language = mutant.language;
                        trials.push(Trial { language, mutant: Some(mutant), witness });
                    }
                }
            }
            for ((n, trial), verdict) in
                owners.into_iter().zip(&trials).zip(self.run(method, &trials)?)
            {
                found[n] = found[n].into_iter().chain([(verdict, trial.witness)]).min();
            }
        }
        Ok(found)
    }

    /// Fails unless every job that failed on a mutant passes on the unchanged kernels.
    fn control<'a>(
        &mut self,
        method: Method,
        findings: impl Iterator<Item = (&'a &'a Mutant<'a>, &'a Option<Finding>)>,
    ) -> Result<()> {
        let mut trials = Vec::new();
        for (&&Mutant { language, .. }, &found) in findings {
            if let Some((verdict, witness)) = found
                && verdict.fails()
                && self.controlled.insert((method, language.folder, witness))
            {
                trials.push(Trial { language, mutant: None, witness });
            }
        }
        for (trial, verdict) in trials.iter().zip(self.run(method, &trials)?) {
            let (folder, Witness { name, scheme }) = (trial.language.folder, trial.witness);
            ensure!(
                verdict.passes(),
                "unchanged, {folder} {name} on {scheme} is {verdict} ({method:?})"
            );
        }
        Ok(())
    }

    /// The diagnosed result of each mutant's first job, if it has one.
    pub fn audit(&self, batch: &[&Mutant]) -> Result<Vec<Option<JobResult>>> {
        let trials = batch.iter().map(|&mutant| Trial {
            language: mutant.language,
            mutant: Some(mutant),
            witness: mutant.witnesses[0],
        });
        let trials = Vec::from_iter(trials);
        let run = self.launch(Method::Audit, &trials)?;
        fs::remove_dir_all(&self.scratch)?;
        let result = |trial: &Trial| {
            run.results
                .iter()
                .find(|result| result.kernel.split('.').next() == Some(&trial.label()))
                .cloned()
        };
        Ok(trials.iter().map(result).collect())
    }

    /// One run of the binary.
    fn launch(&self, method: Method, trials: &[Trial]) -> Result<Run> {
        let out = self.scratch.join("out");
        let mut command = Command::new(&self.binary);
        command.args(["run", "--out"]).arg(&out).args(&self.flags);
        command.args((method != Method::Audit).then_some("--no-diagnosis"));
        match method {
            Method::Quick => command.args(["--fail-fast", "--profile=quick"]),
            Method::Default => command.args(["--fail-fast", "--profile=default"]),
            Method::Audit => command.arg("--profile=quick").env("QCONFORM_AUDIT", "1"),
            Method::Ggml => command.arg("--model").arg(&self.model),
        };
        for trial in trials {
            let manifest = trial.write(&self.scratch).context("cannot write a mutant")?;
            command.arg(manifest).arg(format!(
                "--id=*/{}.*/{}",
                trial.label(),
                trial.witness.scheme
            ));
        }
        if out.exists() {
            fs::remove_dir_all(&out)?;
        }
        let output =
            command.output().with_context(|| format!("cannot start {}", self.binary.display()))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        Run::read(&out.join("results.json")).with_context(|| complaint.to_string())
    }

    /// A verdict for each trial.
    fn run(&self, method: Method, trials: &[Trial]) -> Result<Vec<Verdict>> {
        if trials.is_empty() {
            return Ok(Vec::new());
        }
        let run = self.launch(method, trials)?;
        let by_job: BTreeMap<_, _> = (run.results.iter())
            .map(|result| ((result.kernel.split('.').next(), &*result.scheme), result))
            .collect();
        let verdict = |trial: &Trial| {
            let job = format!("/{}.", trial.label());
            let reports = |words| {
                run.errors.iter().any(|error| error.contains(&job) && error.contains(words))
            };
            // A driver that ends endless loops leaves such a job without a verdict. Others time out.
            if reports("may never end") {
                return Ok(Verdict::TimedOut);
            }
            // PoCL's buffers lie in the worker's heap, so a far store can make the worker panic.
            if trial.language.backend == "opencl" && reports("the worker met a bug") {
                eprintln!("counted as a crash: the worker panicked on {}", trial.what());
                return Ok(Verdict::Crashed);
            }
            let result = by_job.get(&(Some(&*trial.label()), trial.witness.scheme)).copied();
            let result = result.filter(|result| result.verdict != Verdict::Unsupported);
            let result = result.with_context(|| {
                format!("no verdict for `{}`: {}", trial.what(), run.problems().join("; "))
            })?;
            Ok(if method == Method::Ggml { ggml_method::verdict(result) } else { result.verdict })
        };
        trials.iter().map(verdict).collect()
    }
}

impl Trial<'_> {
    /// The mutant's key, or the language if nothing is changed.
    fn what(&self) -> &str {
        self.mutant.map_or(self.language.folder, |mutant| &mutant.key)
    }

    /// The same in every run, because drivers' caches take paths into account.
    fn folder(&self) -> String {
        format!("m{:016x}", xxh3_64(self.what().as_bytes()))
    }

    /// The job's name, without its extension.
    fn label(&self) -> String {
        format!("{}-{}", self.folder(), self.witness.name)
    }

    /// Writes the sources and the job's manifest, and returns the manifest's path.
    fn write(&self, scratch: &Path) -> Result<PathBuf> {
        let (folder, manifest) = (scratch.join(self.folder()), self.witness.manifest());
        let files = &self.language.files;
        for (file, text) in files.iter().filter(|(file, _)| self.may_include(file)) {
            let changed = self.mutant.filter(|mutant| mutant.file == file);
            let path = folder.join(file);
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            fs::write(path, changed.map_or_else(|| text.clone(), |one| one.change.apply(text)))?;
        }
        let text = files.get(&manifest).with_context(|| format!("there is no {manifest}"))?;
        let path = folder.join(manifest);
        fs::write(&path, renamed(text, &self.folder())?)?;
        Ok(path)
    }

    /// Leaves out the manifests and the other schemes, which are most of the files. Attention can
    /// need a second scheme.
    fn may_include(&self, file: &str) -> bool {
        let stem = file.rsplit('/').next().and_then(|name| name.split('.').next());
        let scheme = stem.and_then(qconform_reference::Scheme::named);
        let is_own = scheme.is_none_or(|scheme| scheme.name == self.witness.scheme);
        !file.ends_with(".toml") && (is_own || self.witness.op() == "attention")
    }
}

/// A manifest whose jobs' names start with `prefix`, so that mutants can share a run.
fn renamed(manifest: &str, prefix: &str) -> Result<String> {
    let rename = |table: &mut toml::Table| {
        let name = table.get("name").or(table.get("kernel")).and_then(toml::Value::as_str);
        if let Some(name) = name.map(|name| format!("{prefix}-{name}")) {
            table.insert("name".to_owned(), name.into());
        }
    };
    let mut top: toml::Table = manifest.parse()?;
    rename(&mut top);
    let variants = top.get_mut("variant").and_then(toml::Value::as_array_mut);
    variants.into_iter().flatten().filter_map(toml::Value::as_table_mut).for_each(rename);
    Ok(toml::to_string(&top)?)
}
