//! Development commands, one module each.

mod bench;
mod conform;
mod engine;
mod ggml;
mod mutants;
mod oracle;
mod setup;
mod test;
mod upstream;
mod util;
mod wheel;

use std::process::ExitCode;

use clap::Parser;
use qconform_reports::Exit;

/// Development commands of qconform.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Conform(conform::Args),
    Mutants(mutants::Args),
    Oracle(oracle::Args),
    Bench(bench::Args),
    Setup(setup::Args),
    Test(test::Args),
    Upstream(upstream::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Conform(args) => conform::run(&args),
        Task::Mutants(args) => mutants::run(&args),
        Task::Oracle(args) => oracle::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Setup(args) => setup::run(&args),
        Task::Test(args) => test::run(&args),
        Task::Upstream(args) => upstream::run(&args),
    };
    result
        .unwrap_or_else(|error| {
            eprintln!("error: {error:#}");
            Exit::NotJudged
        })
        .into()
}
