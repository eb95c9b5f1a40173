//! Development commands, one module each.

mod util;

use std::process::ExitCode;

use clap::Parser;
use qconform_reports::Exit;

/// Development commands of qconform.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build qconform and print the path of its binary
    Build,
}

fn main() -> ExitCode {
    let result: anyhow::Result<Exit> = match Task::parse() {
        Task::Build => util::qconform().map(|path| {
            println!("{}", path.display());
            Exit::Passed
        }),
    };
    result
        .unwrap_or_else(|error| {
            eprintln!("error: {error:#}");
            Exit::NotJudged
        })
        .into()
}
