//! `cargo xtask mutants`: how many small faults in the built-in kernels the harness catches.

mod audit;
mod bench;
pub(crate) mod change;
mod ggml_method;
mod language;
mod record;
pub(crate) mod score;
mod witness;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use qconform_reports::Exit;

use self::bench::Bench;
use self::language::{Language, Mutant};
use self::record::Record;
use crate::util;

/// Enough for each worker that starting a run and waiting for its last job cost little.
const MUTANTS_PER_WORKER: usize = 32;

/// Check small changes to the built-in kernels, and score how many are caught
#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many mutants that build to score
    #[arg(long, default_value_t = 2496)]
    count: usize,
    /// Chooses the mutants
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Only this backend's kernels
    #[arg(long, value_delimiter = ',', value_parser = ["wgpu", "vulkan", "opencl"])]
    backend: Vec<String>,
    /// Only the mutants of these operations' kernels
    #[arg(long, value_delimiter = ',', value_parser = witness::OPS)]
    op: Vec<String>,
    /// Only the mutants whose description contains this
    #[arg(long, value_name = "TEXT")]
    matching: Option<String>,
    /// Print every mutant in the order of choice, and run none
    #[arg(long)]
    list: bool,
    /// Run the saved survivors again, and nothing else
    #[arg(long, conflicts_with = "fresh")]
    survivors: bool,
    /// Diagnose the mutants in place of scoring them, and hold each cause against further cases
    #[arg(long, conflicts_with_all = ["survivors", "fresh"])]
    audit: bool,
    /// Forget the saved progress
    #[arg(long)]
    fresh: bool,
    /// Worker processes at once [default: one for each core]
    #[arg(long, short = 'j')]
    jobs: Option<NonZero<u8>>,
    /// Passed on to `qconform run`
    #[arg(long, value_name = "NAME|INDEX")]
    device: Vec<String>,
    /// The qconform to score [default: builds it]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// The folder with wgsl/, glsl/ and opencl/ [default: the repository's]
    #[arg(long, value_name = "DIR")]
    kernels: Option<PathBuf>,
    /// The list of equivalent mutants [default: the repository's]
    #[arg(long, value_name = "FILE")]
    equivalents: Option<PathBuf>,
    /// The ggml library that `cargo xtask oracle` builds, or the ggml.gguf that an earlier run made
    /// with it [default: builds it]
    #[arg(long, value_name = "FILE")]
    ggml: Option<PathBuf>,
    /// The folder for progress and scratch files [default: mutants/ in the build folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let kernels = args.kernels.clone().unwrap_or_else(|| util::root().join("kernels"));
    let mut languages = Language::read_all(&kernels)?;
    languages.retain(|language| {
        args.backend.is_empty() || args.backend.iter().any(|name| name == language.backend)
    });
    let mut mutants = language::draw(&languages, args.seed)?;
    mutants.retain(|mutant| args.matching.as_ref().is_none_or(|text| mutant.key.contains(text)));
    mutants.retain(|mutant| {
        args.op.is_empty() || args.op.iter().any(|op| op == mutant.witnesses[0].op())
    });
    if args.list {
        mutants.iter().for_each(|mutant| println!("{}", mutant.key));
        return Ok(Exit::Passed);
    }

    let equivalents = args.equivalents.clone().unwrap_or_else(score::equivalents_path);
    let equivalents = score::read_equivalents(&equivalents)?;
    let out = args.out.clone().unwrap_or_else(|| util::target_dir().join("mutants"));
    fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
    let progress = out.join("progress.json");
    let mut records = if args.fresh { BTreeMap::new() } else { record::read(&progress)? };
    for mutant in &mutants {
        if records.get(&mutant.key).is_some_and(|record| record.kernels != mutant.language.digest) {
            records.remove(&mutant.key);
        }
    }
    let mut again: Vec<&Mutant> = Vec::new();
    if args.survivors {
        mutants.retain(|mutant| records.contains_key(&mutant.key));
        again.extend(mutants.iter().filter(|mutant| records[&mutant.key].survived()));
    }

    let cores = || thread::available_parallelism().map_or(1, NonZero::get).min(u8::MAX.into());
    let workers = args.jobs.map_or_else(cores, |jobs| jobs.get().into());
    let binary = args.binary.clone().map_or_else(util::qconform, Ok)?;
    let model = ggml_method::model(args.ggml.as_deref(), &out)?;
    let mut bench = Bench::new(binary, workers, &args.device, model, &out);
    if args.audit {
        return audit::run(
            &bench,
            &choose(&mutants, &records, args.count),
            workers * MUTANTS_PER_WORKER,
        );
    }
    loop {
        let chosen = choose(&mutants, &records, args.count);
        again.extend(chosen.iter().filter(|mutant| !records.contains_key(&mutant.key)));
        if again.is_empty() {
            ensure!(!chosen.is_empty(), "no mutant to score");
            let scored: Vec<_> = chosen.iter().map(|&one| (one, &records[&one.key])).collect();
            return Ok(score::report(&scored, &equivalents));
        }
        let mut left = again.len();
        for batch in std::mem::take(&mut again).chunks(workers * MUTANTS_PER_WORKER) {
            eprintln!("{left} mutants to run");
            let keys = batch.iter().map(|mutant| mutant.key.clone());
            records.extend(keys.zip(bench.examine(batch)?));
            record::write(&progress, &records)?;
            left -= batch.len();
        }
    }
}

/// The first mutants, up to `count` of them besides those known not to build.
fn choose<'m, 'l>(
    mutants: &'m [Mutant<'l>],
    records: &BTreeMap<String, Record>,
    count: usize,
) -> Vec<&'m Mutant<'l>> {
    let mut counted = 0;
    let wanted = |mutant: &&Mutant| {
        let room = counted < count;
        counted += usize::from(records.get(&mutant.key).is_none_or(Record::built));
        room
    };
    mutants.iter().take_while(wanted).collect()
}
