//! The command line. Each subcommand is a module whose `Args` have a `run` method.

mod completions;
mod decode;
mod devices;
mod init;
mod progress;
mod replay;
mod report;
mod run;
mod schemes;
mod usage;
mod values;
mod vectors;
mod watch;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use qconform_reference::Scheme;
use qconform_reports::{Exit, terminal};

use crate::error::{Error, Result};
use crate::runner::Paths;

/// Checks GGUF quantisation kernels bit for bit.
#[derive(Parser)]
#[command(name = "qconform", version)]
#[command(after_help = "Exit codes: 0 all passed, 1 a kernel failed, 2 something was not judged.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Init(init::Args),
    Replay(Box<replay::Args>),
    Devices(devices::Args),
    Schemes(schemes::Args),
    Decode(decode::Args),
    Report(report::Args),
    Vectors(vectors::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> Result<Exit> {
        match self {
            Self::Run(args) => args.run(),
            Self::Init(args) => args.run(),
            Self::Replay(args) => args.run(),
            Self::Devices(args) => args.run(),
            Self::Schemes(args) => args.run(),
            Self::Decode(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Vectors(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}

/// The entry point of the `qconform` binary.
pub fn main() -> ExitCode {
    crate::serve_if_worker();
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        // clap also answers `--help` and `--version` with an error.
        if error.use_stderr() {
            usage::report(&error);
        }
        error.exit()
    });
    let exit = cli.command.run().unwrap_or_else(|error| {
        complain(&error);
        Exit::NotJudged
    });
    exit.into()
}

/// Writes to standard output. A reader that has left, such as `head`, is no error.
fn print(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error.
fn remark(text: impl Display) {
    // With standard error gone too, the exit code is all that is left to speak.
    let _ = writeln!(io::stderr(), "{}", terminal::clean(&text.to_string()));
}

fn complain(error: &Error) {
    remark(format_args!("error: {error}"));
}

/// Puts `error` in place of an earlier run's `--junit` and `--summary`.
fn report_failed_start(paths: Paths<'_>, inputs: impl IntoIterator<Item = PathBuf>, error: &Error) {
    match paths.report_failed_start(inputs, error) {
        Err(further) if further.to_string() != error.to_string() => complain(&further),
        _ => {}
    }
}

/// The scheme that a `--scheme` flag names, for clap's `value_parser`.
fn scheme(name: &str) -> Result<&'static Scheme, String> {
    let names = qconform_reference::schemes().iter().map(|scheme| scheme.name);
    Scheme::named(name)
        .ok_or_else(|| format!("no such scheme; {}", crate::input_error::advice(name, names)))
}
