//! `cargo xtask conform`: runs this repository's kernels on real drivers, and checks their snapshots.

pub(crate) mod snapshots;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use qconform_reports::{Exit, Run};

use crate::setup::{self, Need};
use crate::util::{self, root};

/// Run the kernels in kernels/, check their snapshots and write the HTML report
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Install missing drivers and glslc first
    #[arg(long)]
    install: bool,
    /// Flags of `qconform run`, such as --backend vulkan, --op dequant or --profile quick
    #[arg(allow_hyphen_values = true, value_name = "FLAGS")]
    flags: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    // clap hands over everything after the first flag that it does not know, ours included.
    let (install, flags): (Vec<_>, _) =
        args.flags.iter().map(String::as_str).partition(|&flag| flag == "--install");
    let flags = Flags(flags);
    if !flags.has_any(&["--list", "--help", "-h"]) {
        setup::require(&flags.needs(), args.install || !install.is_empty())?;
    }
    check(&flags.0, None)
}

/// Runs the kernels with those flags and compares the snapshots. `driver` is a Vulkan driver's file.
pub(crate) fn check(flags: &[&str], driver: Option<&Path>) -> Result<Exit> {
    let flags = Flags(flags.to_vec());
    let mut command = Command::new(util::qconform()?);
    let kernels = root().join("kernels");
    let here = std::env::current_dir()?;
    command.arg("run").arg(kernels.strip_prefix(here).unwrap_or(&kernels)).args(&flags.0);
    command.envs(driver.map(|file| ("VK_DRIVER_FILES", file)));
    let exit = match command.status().context("cannot start qconform")?.code() {
        Some(0) => Exit::Passed,
        Some(1) => Exit::Failed,
        // Whatever results.json is there may be an earlier run's.
        _ => return Ok(Exit::NotJudged),
    };
    if flags.has_any(&["--list", "--help", "-h", "--watch", "--model"]) {
        return Ok(exit);
    }
    let out = flags.values("--out").pop().unwrap_or("qconform.out");
    let run = Run::read(&Path::new(out).join("results.json"))?;
    let scope = snapshots::Scope {
        every_op: !flags.has_any(&["--op"]),
        every_job: !flags.has_any(&["--scheme", "--id", "--shard", "--changed"]),
    };
    let matched = snapshots::check(&run, scope, &root().join("xtask/snapshots"))?;
    // The verdicts decide first: a snapshot that records a failure does not excuse it.
    Ok(if matched { exit } else { Exit::Failed })
}

/// The flags that go on to `qconform run`, of which a few concern us too.
struct Flags<'a>(Vec<&'a str>);

impl<'a> Flags<'a> {
    fn has_any(&self, names: &[&str]) -> bool {
        self.0.iter().any(|flag| flag.split('=').next().is_some_and(|name| names.contains(&name)))
    }

    /// The values of `--name VALUE` and `--name=VALUE`.
    fn values(&self, name: &str) -> Vec<&'a str> {
        let values = self.0.iter().enumerate().filter_map(|(index, flag)| {
            match flag.strip_prefix(name)? {
                "" => self.0.get(index + 1).copied(),
                rest => rest.strip_prefix('='),
            }
        });
        values.collect()
    }

    fn needs(&self) -> Vec<Need> {
        let named = self.values("--backend").join(",").to_lowercase();
        let backends = if named.is_empty() { "wgpu,vulkan,opencl" } else { &named };
        let needs = backends.split(',').flat_map(|backend| match backend {
            // Elsewhere wgpu has the system's own API.
            "wgpu" if cfg!(target_os = "linux") => &[Need::Vulkan][..],
            "vulkan" => &[Need::Vulkan, Need::Glslc],
            "opencl" => &[Need::OpenCl],
            _ => &[],
        });
        needs.copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_backends_are_needed() {
        let needs = |flags: &[&str]| Flags(flags.to_vec()).needs();
        assert_eq!(needs(&["--op", "dequant", "--backend", "opencl"]), [Need::OpenCl]);
        assert_eq!(needs(&["--backend=OpenCL,vulkan"]), [Need::OpenCl, Need::Vulkan, Need::Glslc]);
        assert!(needs(&[]).ends_with(&[Need::Vulkan, Need::Glslc, Need::OpenCl]));
    }
}
