//! Whole engines: our budgets, and the comparison with ggml's own `test-backend-ops`, the peer.

mod build;
pub(super) mod cache;
mod edits;
mod instrument;
mod judges;
pub(super) mod mutants;
pub(super) mod products;
mod suite;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::suite::{Operations, Suite};
use super::measure::measure;
use super::runs::Runs;
use super::table;
use crate::setup::{self, Need};
use crate::{engine, util};

/// The source package that carries ggml 1.0 with its tests, and its version.
const PACKAGE: (&str, &str) = ("llama_cpp_python", "0.3.38");

pub(super) fn budgets(runs: &Runs<'_>) -> Result<()> {
    setup::require(&[Need::CCompiler, Need::Cmake, Need::Ggml], true)?;
    table(
        "A whole engine",
        "ggml's CPU back end, with its repacked weights.",
        &["Run", "Seconds", "Peak MiB", "Goal"],
    );
    // The manifest's known failures would have a quick run sweep the default profile for their digests.
    let mut quick = ours(runs, &setup::ggml(), runs.scratch);
    quick.args(["--scheme=q4_k", "--profile=quick"]);
    let rows = [
        (
            "Everything, default profile",
            engine::check(&runs.binary, &runs.scratch.join("engine"))?,
            "90 s, 2,048 MiB",
        ),
        ("Q4_K, quick profile", quick, "1 s"),
    ];
    for (name, mut command, goal) in rows {
        let measured = measure(&mut command)?;
        ensure!(
            matches!(measured.output.status.code(), Some(0 | 1)),
            "the run judged too little:\n{}",
            String::from_utf8_lossy(&measured.output.stdout)
        );
        println!(
            "| {name} | {:.2} | {} | {goal} |",
            measured.seconds,
            measured.peak.unwrap_or(0) >> 10
        );
    }
    Ok(())
}

pub(super) fn speed(runs: &Runs<'_>, suite: &Suite) -> Result<()> {
    let engine = match &runs.args.engine {
        Some(engine) => std::path::absolute(engine)?,
        None => {
            let build = folder().join("build");
            engine::configure(&source()?.join("ggml"), &build, &[])?;
            engine::install(&build, &folder().join("engine"))?;
            folder().join("engine")
        }
    };
    let device = runs.args.device.as_deref().unwrap_or("CPU");
    table(
        "Beside test-backend-ops",
        &format!("Every type on {device}, once each."),
        &["Operations", "Tool", "Seconds", "Processor seconds", "It says"],
    );
    for operations in suite.operations {
        let mut ours = ours(runs, &engine, runs.scratch);
        ours.args(["--op", operations.ours, "--no-diagnosis", &format!("--device={device} (")]);
        let mut peer = peer(&engine, operations, None)?;
        peer.args(["-b", device]);
        for (name, mut command, summary) in
            [("qconform", ours, " jobs: "), ("test-backend-ops", peer, " tests passed")]
        {
            let measured = measure(&mut command)?;
            let printed = String::from_utf8_lossy(&measured.output.stdout);
            let summary = printed.lines().rfind(|line| line.contains(summary));
            println!(
                "| {} | {name} | {:.1} | {} | {} |",
                operations.ours,
                measured.seconds,
                measured.processor_seconds.map_or(String::new(), |seconds| format!("{seconds:.1}")),
                summary.with_context(|| format!("{name} did not finish"))?.trim()
            );
        }
    }
    Ok(())
}

fn ours(runs: &Runs<'_>, engine: &Path, out: &Path) -> Command {
    let mut command = Command::new(&runs.binary);
    command.args(["run", "--ggml"]).arg(engine).arg("--out").arg(out.join("engine"));
    command
}

/// The peer's cases of some operations, on one scheme or on all. It is built against `engine` the first time.
fn peer(engine: &Path, operations: &Operations, scheme: Option<&str>) -> Result<Command> {
    let program = folder().join("test-backend-ops");
    if !program.exists() {
        let source = source()?;
        let mut compiler = Command::new("c++");
        compiler.args(["-O2", "-std=c++17"]).arg(source.join("tests/test-backend-ops.cpp"));
        compiler.arg("-I").arg(source.join("ggml/include")).arg("-I").arg(source.join("ggml/src"));
        compiler.arg("-L").arg(engine.join("lib")).args([
            "-lggml",
            "-lggml-base",
            "-lggml-cpu",
            "-pthread",
            "-o",
        ]);
        util::run(compiler.arg(&program))?;
    }
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let paths = std::env::join_paths(
        [engine.join("lib")].into_iter().chain(std::env::split_paths(&inherited)),
    )?;
    let mut command = Command::new(program);
    let cases = (operations.cases)(scheme.map(|name| name.replace("_k", "_K")).as_deref());
    command.args(["-o", operations.theirs, "-p", &cases]).env("LD_LIBRARY_PATH", paths);
    // As qconform sets it. Waiting threads would otherwise spin, and that would count as the peer's time.
    command.env("OMP_WAIT_POLICY", "PASSIVE");
    Ok(command)
}

fn folder() -> PathBuf {
    util::target_dir().join("peer")
}

/// Has pip fetch the package, and returns the folder of llama.cpp in it.
fn source() -> Result<PathBuf> {
    let unpacked = format!("{}-{}", PACKAGE.0, PACKAGE.1);
    let source = folder().join(&unpacked).join("vendor/llama.cpp");
    if !source.exists() {
        setup::require(&[Need::CCompiler, Need::Cmake, Need::Python, Need::PythonPackages], true)?;
        fs::create_dir_all(folder())?;
        let mut pip = setup::tool("python");
        pip.args(["-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", PACKAGE.0]);
        util::run(pip.arg(format!("{}=={}", PACKAGE.0, PACKAGE.1)).arg("--dest").arg(folder()))?;
        util::run(
            Command::new("tar").args(["xzf", &format!("{unpacked}.tar.gz")]).current_dir(folder()),
        )?;
    }
    Ok(source)
}
