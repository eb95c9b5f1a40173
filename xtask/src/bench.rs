//! `cargo xtask bench`: measures the figures of the performance page, and prints them as Markdown.
//!
//! A missed goal is printed, not failed: a busy machine misses any goal.

mod copying;
mod decoders;
mod measure;
mod peer;
mod runs;

use std::path::PathBuf;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use clap::ValueEnum;
use qconform_reference::Scheme;
use qconform_reports::Exit;

use crate::util;
use runs::Runs;

/// Measure the reference beside ggml, and whole runs against their budgets
#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure [default: all that come before `exhaustive`]
    #[arg(value_name = "SECTION")]
    sections: Vec<Section>,
    /// Only this backend (repeatable)
    #[arg(
        long = "backend",
        value_name = "NAME",
        value_delimiter = ',',
        default_value = "wgpu,vulkan,opencl"
    )]
    backends: Vec<String>,
    /// The device, as `qconform run` takes it
    #[arg(long, value_name = "NAME|INDEX")]
    device: Option<String>,
    /// Only this scheme (repeatable). The budgets are for all schemes
    #[arg(long = "scheme", value_name = "S", value_delimiter = ',', value_parser = util::scheme)]
    schemes: Vec<&'static Scheme>,
    /// A qconform to measure instead of a new release build. With it and --ggml, Rust is not needed
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// A folder with ggml's `include` and `src`, instead of the one that cargo fetches
    #[arg(long, value_name = "DIR")]
    ggml: Option<PathBuf>,
    /// For `peer` and `peer-cache`: an installed ggml 1.0, such as one with CUDA, instead of a new CPU build
    #[arg(long, value_name = "DIR")]
    engine: Option<PathBuf>,
    /// Millions of elements in the smaller run of `scale`
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    millions: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, ValueEnum)]
enum Section {
    /// Our decoders beside ggml's, one thread each
    Decoders,
    /// Each vector path of this processor, checked and timed
    Paths,
    /// Decoding and comparing, one thread
    Judge,
    /// The default dequantisation run with empty caches
    Cold,
    /// Every built-in kernel with warm caches, on each backend
    Warm,
    /// The same on all backends in one run
    Together,
    /// One kernel with the quick profile
    Latency,
    /// The share of the time that is not the driver's
    Share,
    /// Time and memory for ten times the elements
    Scale,
    /// Time and memory for ggml's CPU back end
    Engine,
    /// Throughput of the exhaustive profile, which takes many minutes on a software driver
    Exhaustive,
    /// The time for an engine's products, beside that of ggml's `test-backend-ops`
    Peer,
    /// How many faults planted in ggml's CPU back end each of the two finds
    PeerMutants,
    /// As `peer`, for quantising and attention
    PeerCache,
    /// As `peer-mutants`, for quantising and attention
    PeerCacheMutants,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let mut sections = args.sections.clone();
    if sections.is_empty() {
        sections.extend(
            Section::value_variants().iter().filter(|&&section| section < Section::Exhaustive),
        );
    }
    let schemes =
        if args.schemes.is_empty() { qconform_reference::schemes() } else { &args.schemes };
    let in_process = [Section::Decoders, Section::Paths, Section::Judge];
    let binary = match &args.binary {
        Some(path) => std::path::absolute(path)?,
        None if sections.iter().all(|section| in_process.contains(section)) => PathBuf::new(),
        None => release_build()?,
    };
    let scratch = tempfile::tempdir().context("cannot make a scratch folder")?;
    let runs = Runs { args, binary, scratch: scratch.path() };

    println!("{}, {} cores", processor(), thread::available_parallelism()?);
    for section in sections {
        match section {
            Section::Decoders => decoders::beside_ggml(schemes, args.ggml.clone(), scratch.path())?,
            Section::Paths => decoders::paths(schemes)?,
            Section::Judge => decoders::judging(schemes),
            Section::Cold => runs.cold()?,
            Section::Warm => runs.warm()?,
            Section::Together => runs.together()?,
            Section::Latency => runs.latency()?,
            Section::Share => runs.share()?,
            Section::Scale => runs.scale()?,
            Section::Exhaustive => runs.exhaustive()?,
            Section::Engine => peer::budgets(&runs)?,
            Section::Peer => peer::speed(&runs, &peer::products::SUITE)?,
            Section::PeerMutants => peer::mutants::score(&runs, &peer::products::SUITE)?,
            Section::PeerCache => peer::speed(&runs, &peer::cache::SUITE)?,
            Section::PeerCacheMutants => peer::mutants::score(&runs, &peer::cache::SUITE)?,
        }
    }
    Ok(Exit::Passed)
}

fn release_build() -> Result<PathBuf> {
    util::run(util::cargo().args([
        "build",
        "--release",
        "--package",
        "qconform",
        "--bin",
        "qconform",
    ]))?;
    Ok(util::target_dir().join("release").join(format!("qconform{}", env::consts::EXE_SUFFIX)))
}

fn processor() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    name.map_or(env::consts::ARCH, |(_, name)| name.trim()).to_owned()
}

/// Starts a section's table. Rows are printed as they are measured, as some take minutes.
fn table(title: &str, method: &str, columns: &[&str]) {
    println!("\n## {title}\n\n{method}\n");
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
