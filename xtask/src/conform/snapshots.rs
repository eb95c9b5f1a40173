//! One insta snapshot for each backend and operation, compared only where the run reached.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, panic};

use anyhow::{Result, anyhow};
use qconform_reports::{Run, Verdict};

/// How much of its backends' work a run selected.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub every_op: bool,
    /// Whether each selected operation ran in full, so that a line without a job is stale.
    pub every_job: bool,
}

/// Whether every snapshot matches. Each that does not gets a `.snap.new` beside it.
pub(super) fn check(run: &Run, scope: Scope, folder: &Path) -> Result<bool> {
    let [others, cuda] = split_off_cuda(run);
    let mut matched = others.results.is_empty() || check_own(&others, scope, folder)?;
    if !cuda.results.is_empty() {
        println!("The CUDA kernels have the OpenCL kernels' source, and so their snapshots.");
        matched &= check_own(&cuda, scope, folder)?;
    }
    Ok(matched)
}

/// The run without CUDA, and its CUDA jobs under the names that they have in OpenCL.
fn split_off_cuda(run: &Run) -> [Run; 2] {
    let mut parts = [run.clone(), run.clone()];
    for (part, is_cuda) in parts.iter_mut().zip([false, true]) {
        part.results.retain(|job| (job.backend == "cuda") == is_cuda);
        part.devices.retain(|device| (device.backend == "cuda") == is_cuda);
    }
    parts[1].devices.iter_mut().for_each(|device| device.backend = "opencl".into());
    for job in &mut parts[1].results {
        job.backend = "opencl".into();
        job.id = job.id.replacen("cuda/", "opencl/", 1).replacen(".cu", ".cl", 1);
    }
    parts
}

fn check_own(run: &Run, scope: Scope, folder: &Path) -> Result<bool> {
    let mut pairs: BTreeSet<(String, String)> =
        run.results.iter().map(|job| (job.backend.clone(), job.op.clone())).collect();
    if scope.every_op && scope.every_job {
        let ran = |backend: &str| run.devices.iter().any(|device| device.backend == backend);
        pairs.extend(stored_pairs(folder).filter(|(backend, _)| ran(backend)));
    }
    let mut changed = Vec::new();
    for (backend, op) in &pairs {
        let name = format!("{backend}-{op}");
        let stored = read(&folder.join(format!("{name}.snap")))?;
        if !matches(folder, &name, &expected(run, backend, op, scope, &stored)) {
            changed.push(name);
        }
    }
    if changed.is_empty() {
        println!("Snapshots: {} checked, none differs.", pairs.len());
    } else {
        println!(
            "FAILED  snapshots differ: {}\nThe new ones are in {}; see `cargo insta review`.",
            changed.join(", "),
            folder.display()
        );
    }
    Ok(changed.is_empty())
}

/// The backend and the operation of each snapshot in the folder.
pub(crate) fn stored_pairs(folder: &Path) -> impl Iterator<Item = (String, String)> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| {
        let name = entry.ok()?.file_name();
        let (backend, op) = name.to_str()?.strip_suffix(".snap")?.split_once('-')?;
        Some((backend.to_owned(), op.to_owned()))
    })
}

fn read(file: &Path) -> Result<String> {
    if !file.exists() {
        return Ok(String::new());
    }
    let snapshot = insta::Snapshot::from_file(file)
        .map_err(|error| anyhow!("cannot read {}: {error}", file.display()))?;
    Ok(snapshot.as_text().map(ToString::to_string).unwrap_or_default())
}

/// The run's lines, and the stored lines of the jobs that it did not judge.
fn expected(run: &Run, backend: &str, op: &str, scope: Scope, stored: &str) -> String {
    let ids = |judged: bool| -> BTreeSet<&str> {
        let jobs = run.results.iter().filter(|job| job.backend == backend && job.op == op);
        let jobs = jobs.filter(|job| (job.verdict != Verdict::Unsupported) == judged);
        jobs.map(|job| job.id.as_str()).collect()
    };
    let (judged, unsupported) = (ids(true), ids(false));
    let kept = stored.lines().filter(|line| {
        let id = line.rsplitn(4, "  ").last().unwrap_or(line);
        !judged.contains(id) && (!scope.every_job || unsupported.contains(id))
    });
    let fresh = qconform_reports::snapshot(run, backend, op);
    BTreeSet::from_iter(fresh.lines().chain(kept)).into_iter().collect::<Vec<_>>().join("\n")
}

/// insta prints the difference and then panics. We go on to the next snapshot instead.
pub(crate) fn matches(folder: &Path, name: &str, text: &str) -> bool {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(folder);
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|panic| eprintln!("{}", panic.payload_as_str().unwrap_or_default())));
    let assertion = || settings.bind(|| insta::assert_snapshot!(name, text));
    let result = panic::catch_unwind(panic::AssertUnwindSafe(assertion));
    panic::set_hook(hook);
    result.is_ok()
}

#[cfg(test)]
mod tests {
    use qconform_reports::{JobResult, Snapshot};

    use super::*;

    const WHOLE: Scope = Scope { every_op: true, every_job: true };
    const FILTERED: Scope = Scope { every_op: true, every_job: false };
    const STORED: &str = "a  pass  in 1  out 2\nb  pass  in 1  out 2";

    fn run(jobs: &[(&str, Verdict, &str)]) -> Run {
        let job = |&(id, verdict, output): &(&str, Verdict, &str)| JobResult {
            id: id.into(),
            backend: "wgpu".into(),
            op: "dequant".into(),
            verdict,
            snapshot: Some(Snapshot { input: "1".into(), output: output.into() }),
            ..JobResult::default()
        };
        Run { results: jobs.iter().map(job).collect(), ..Run::default() }
    }

    fn text(jobs: &[(&str, Verdict, &str)], scope: Scope) -> String {
        expected(&run(jobs), "wgpu", "dequant", scope, STORED)
    }

    #[test]
    fn a_filtered_run_keeps_the_lines_that_it_did_not_run() {
        assert_eq!(text(&[("b", Verdict::Permitted, "2")], FILTERED), STORED);
        let changed = "a  pass  in 1  out 2\nb  fail  in 1  out 3";
        assert_eq!(text(&[("b", Verdict::Wrong, "3")], FILTERED), changed);
    }

    #[test]
    fn a_whole_run_drops_a_job_that_is_gone_but_not_one_that_is_unsupported() {
        assert_eq!(text(&[("a", Verdict::Exact, "2")], WHOLE), "a  pass  in 1  out 2");
        let jobs = [("a", Verdict::Exact, "2"), ("b", Verdict::Unsupported, "")];
        assert_eq!(text(&jobs, WHOLE), STORED);
    }

    #[test]
    fn a_cuda_job_is_held_against_the_line_of_its_opencl_twin() {
        let folder = tempfile::tempdir().unwrap();
        let snapshot = "---\nsource: test\n---\nopencl/dequant/k.cl/q4_0  pass  in 1  out 2\n";
        fs::write(folder.path().join("opencl-dequant.snap"), snapshot).unwrap();
        for (output, is_same) in [("2", true), ("3", false)] {
            let mut run = run(&[("cuda/dequant/k.cu/q4_0", Verdict::Exact, output)]);
            run.results[0].backend = "cuda".into();
            assert_eq!(check(&run, WHOLE, folder.path()).unwrap(), is_same);
        }
    }

    #[test]
    fn a_difference_is_left_for_review_and_matches_once_accepted() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let whole = run(&[("a", Verdict::Exact, "2"), ("b", Verdict::Exact, "2")]);
        assert!(!check(&whole, WHOLE, folder).unwrap());
        fs::rename(folder.join("wgpu-dequant.snap.new"), folder.join("wgpu-dequant.snap")).unwrap();
        assert!(check(&whole, WHOLE, folder).unwrap());
        assert!(check(&run(&[("b", Verdict::Exact, "2")]), FILTERED, folder).unwrap());
        assert!(!check(&run(&[("b", Verdict::Exact, "3")]), FILTERED, folder).unwrap());
    }
}
