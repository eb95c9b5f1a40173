//! `cargo xtask test`: every check that a change must pass, each timed.

use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use qconform_reports::Exit;

use crate::setup::{self, Need, tool};
use crate::util::{self, cargo, root, target_dir};
use crate::{conform, engine, wheel};

/// Run the linters, the tests, the oracle and the kernels on every backend
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only these steps [default: all but the extras]
    #[arg(value_name = "STEP")]
    steps: Vec<Step>,
    /// Leave out this step
    #[arg(long, value_name = "STEP", value_delimiter = ',')]
    skip: Vec<Step>,
    /// Also run the steps whose tools apt cannot install
    #[arg(long)]
    extras: bool,
    /// Install whatever a step lacks
    #[arg(long)]
    install: bool,
}

/// In the order in which they run: the quick ones first.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Step {
    /// rustfmt
    Format,
    /// eslint and tsc
    Javascript,
    /// ruff and mypy
    Python,
    /// shellcheck
    Shell,
    /// actionlint
    Workflows,
    /// clippy, with warnings denied
    Clippy,
    /// The same on the crates in examples/
    Examples,
    /// Every Rust test
    Tests,
    /// The Python package, installed from its wheel
    Wheel,
    /// The HTML report in headless Chromium
    Browser,
    /// The reference against ggml's decoders
    Oracle,
    /// All of ggml's CPU back end
    Engine,
    /// Our kernels and their snapshots on wgpu, Vulkan and OpenCL
    Conform,
    /// The same snapshots on a second Vulkan driver
    Lavapipe26,
    /// The quick part of `cargo xtask upstream`
    Upstream,
    /// The quick part of `cargo xtask upstream --products`
    Products,
    /// The quick part of `cargo xtask upstream --cache`
    Cache,
}

/// Runs every step, whatever became of those before it.
pub(crate) fn run(args: &Args) -> Result<Exit> {
    let chosen = |step: &&Step| args.steps.is_empty() || args.steps.contains(step);
    let steps = Step::value_variants().iter().filter(chosen);
    let steps = Vec::from_iter(steps.copied().filter(|step| !args.skip.contains(step)));
    ensure!(!steps.is_empty(), "every step is skipped");

    let start = Instant::now();
    let mut exit = Exit::Passed;
    let mut table = String::new();
    for step in steps {
        let name = step.name();
        if !args.extras
            && args.steps.is_empty()
            && let Some(needed) = step.extra()
        {
            table += &format!("{name:<20}not run: an extra for --extras, which needs {needed}\n");
            continue;
        }
        println!("\n== {name}");
        let start = Instant::now();
        let result = setup::require(&step.needs(), args.install)
            .map_err(|error| (Exit::NotJudged, "NOT RUN", error))
            .and_then(|()| step.run().map_err(|error| (Exit::Failed, "FAILED", error)));
        let (state, why) = match result {
            Ok(()) => ("ok", String::new()),
            Err((code, state, error)) => {
                exit = exit.max(code);
                (state, format!("  {error:#}").replace('\n', "\n    "))
            }
        };
        let row = format!("{name:<11}{:>5} s  {state}{why}\n", start.elapsed().as_secs());
        print!("{row}");
        table += &row;
    }
    let verdict = if exit == Exit::Passed { "ok" } else { "FAILED" };
    println!("\n== summary\n{table}{:<11}{:>5} s  {verdict}", "all", start.elapsed().as_secs());
    Ok(exit)
}

impl Step {
    fn name(self) -> String {
        self.to_possible_value().expect("no step is hidden").get_name().to_owned()
    }

    /// What it needs that `--install` cannot get on a machine with only Rust and apt.
    fn extra(self) -> Option<&'static str> {
        let needs = self.needs();
        if needs.contains(&Need::Chromium) && setup::lacks_chromium() {
            return Some("Chromium or Chrome");
        }
        needs.into_iter().any(Need::is_from_conda).then_some("a conda client")
    }

    fn needs(self) -> Vec<Need> {
        use Need::*;
        match self {
            Self::Format | Self::Clippy | Self::Examples => vec![Git, RustLinters],
            Self::Javascript => vec![Node, NodeModules],
            Self::Python => vec![Git, Python, PythonPackages],
            Self::Wheel => vec![Python, PythonPackages],
            Self::Shell => vec![Git, Shellcheck],
            Self::Workflows => vec![Shellcheck, Actionlint],
            Self::Tests => {
                let drivers = [Vulkan, OpenCl, Glslc, ValidationLayers, SpirvTools, Nvrtc];
                [&drivers[..], &[CCompiler, Cmake, Curl, Ggml, Git, Python, PythonPackages]]
                    .concat()
            }
            Self::Browser => vec![Chromium, Node, NodeModules],
            Self::Oracle => vec![CCompiler],
            Self::Engine => vec![CCompiler, Cmake, Ggml],
            Self::Conform | Self::Upstream => vec![Vulkan, OpenCl, Glslc],
            Self::Lavapipe26 => vec![Vulkan, Glslc, Lavapipe26],
            Self::Products | Self::Cache => setup::NEWER_DRIVERS.to_vec(),
        }
    }

    fn run(self) -> Result<()> {
        match self {
            Self::Format => {
                util::run(cargo().args(["fmt", "--all", "--check"]))?;
                util::run(
                    tool("rustfmt").args(["--check", "--edition=2024"]).args(examples("*.rs")?),
                )
            }
            Self::Javascript => {
                util::run(setup::npm().args(["run", "--silent", "lint"]))?;
                util::run(setup::npm().args(["run", "--silent", "types"]))
            }
            Self::Python => python(),
            Self::Shell => util::run(tool("shellcheck").args(files(&["*.sh", ".ci/run"])?)),
            Self::Workflows => util::run(&mut tool("actionlint")),
            Self::Clippy => clippy(&["--workspace", "--locked"]),
            Self::Examples => examples("*/Cargo.toml")?.iter().try_for_each(|m| clippy_example(m)),
            Self::Tests => {
                let mut cargo = cargo();
                cargo.args(["test", "--workspace", "--locked", "--no-fail-fast"]);
                util::run(cargo.env("PATH", setup::path()))
            }
            Self::Wheel => wheel::test(),
            Self::Browser => browser(),
            Self::Oracle => xtask(&["oracle"]),
            Self::Engine => {
                let mut check =
                    engine::check(&util::qconform()?, &target_dir().join("reports/engine"))?;
                util::run(check.env_remove("GITHUB_ACTIONS"))
            }
            Self::Conform => all_kernels(),
            Self::Lavapipe26 => {
                let driver = setup::lavapipe_26().context("lavapipe 26 is gone")?;
                // wgpu reaches it through Vulkan too, so its decoders are enough.
                let parts = [
                    ("lavapipe26", &["--backend=vulkan"][..]),
                    ("lavapipe26-wgpu", &["--backend=wgpu", "--op=dequant"]),
                ];
                parts.into_iter().try_for_each(|(name, flags)| {
                    kernels(name, &[flags, &["--profile=quick"]].concat(), Some(&driver))
                })
            }
            Self::Upstream => xtask(&["upstream", "--quick"]),
            Self::Products => xtask(&["upstream", "--products", "--quick"]),
            Self::Cache => xtask(&["upstream", "--cache", "--quick"]),
        }
    }
}

/// The repository's files that match git pathspecs, whether or not they are committed yet.
fn files(patterns: &[&str]) -> Result<Vec<String>> {
    let mut git = tool("git");
    git.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]).args(patterns);
    let listed = util::output(&mut git)?;
    let files = listed.split_terminator('\0').filter(|file| root().join(file).exists());
    let files: Vec<String> = files.map(str::to_owned).collect();
    ensure!(!files.is_empty(), "no file matches {}", patterns.join(" "));
    Ok(files)
}

/// The examples are crates of their own, which `--workspace` does not reach.
fn examples(pattern: &str) -> Result<Vec<String>> {
    files(&[&format!("examples/{pattern}")])
}

fn python() -> Result<()> {
    let files = files(&["*.py"])?;
    util::run(tool("ruff").arg("check").args(&files))?;
    util::run(tool("ruff").args(["format", "--check"]).args(&files))?;
    util::run(tool("mypy").arg("--strict").args(&files))
}

fn clippy(flags: &[&str]) -> Result<()> {
    let mut cargo = cargo();
    cargo.args(["clippy", "--all-targets", "--target-dir"]).arg(target_dir()).args(flags);
    util::run(cargo.args(["--", "--deny", "warnings"]))
}

fn clippy_example(manifest: &str) -> Result<()> {
    let lock = manifest.replace("Cargo.toml", "Cargo.lock");
    if files(&["*/Cargo.lock"])?.contains(&lock) {
        return clippy(&["--manifest-path", manifest, "--locked"]);
    }
    // An example with no lock file depends on qconform. With our versions and our profile, which
    // cargo also reads as configuration, what it needs has been checked already.
    fs::copy(root().join("Cargo.lock"), root().join(lock))?;
    clippy(&["--manifest-path", manifest, "--config", "Cargo.toml"])
}

fn browser() -> Result<()> {
    let pages = target_dir().join("pages");
    util::run(cargo().args(["run", "--quiet", "--example", "sample_reports", "--"]).arg(&pages))?;
    let chromium = setup::chromium().context("Chromium is gone")?;
    util::run(setup::npm().args(["test", "--silent"]).env("PAGES", pages).env("CHROMIUM", chromium))
}

const SAMPLED: &str = "--op=get_rows,mat_vec,mat_mul,mat_mul_id";
const OTHERS: &str = "--op=dequant,repack,scales,quantize,attention";

/// Every built-in job runs. The default profile of all of them would take a third of the test command's
/// half hour. In the sampled operations, the shapes that it adds are met by code that all schemes share, and
/// each scheme's own code gets it in `dequant`. So they get it for a few schemes: a plain one, one with a
/// minimum, a k-quant, one with a codebook, and one without blocks.
fn all_kernels() -> Result<()> {
    let results = [
        kernels("conform", &[OTHERS], None),
        kernels("conform-quick", &[SAMPLED, "--profile=quick"], None),
        kernels("conform-sampled", &[SAMPLED, "--scheme=q4_0,q5_1,q4_k,iq2_xs,f16"], None),
    ];
    results.into_iter().collect()
}

fn kernels(name: &str, flags: &[&str], driver: Option<&Path>) -> Result<()> {
    let out = format!("--out={}", target_dir().join("reports").join(name).display());
    let exit = conform::check(&[flags, &[&out]].concat(), driver)?;
    ensure!(exit == Exit::Passed, "exit {}", exit.code());
    Ok(())
}

/// Another command in a process of its own, so that a crash in foreign code costs one step.
fn xtask(args: &[&str]) -> Result<()> {
    let program = target_dir().join("debug").join(format!("xtask{}", env::consts::EXE_SUFFIX));
    // Others' known failures are not worth annotations on our pull requests.
    util::run(Command::new(program).args(args).current_dir(root()).env_remove("GITHUB_ACTIONS"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_operation_that_has_a_snapshot_is_run() {
        let folder = root().join("xtask/snapshots");
        let stored = conform::snapshots::stored_pairs(&folder);
        let stored: BTreeSet<String> =
            stored.filter(|(backend, _)| backend != "upstream").map(|(_, op)| op).collect();
        let listed = [SAMPLED, OTHERS].map(|flag| flag.trim_start_matches("--op=").split(','));
        assert_eq!(stored, listed.into_iter().flatten().map(str::to_owned).collect());
    }
}
