//! What `cargo xtask` runs first. Cargo prints nothing while it compiles a large crate, so this
//! program has it build xtask, says meanwhile that the build goes on, and then hands over.

use std::process::{Command, ExitCode};
use std::{env, io};

use xtask_start::cargo;

/// The exit code of every xtask command that could not do its work.
const NOT_JUDGED: u8 = 2;

fn main() -> ExitCode {
    start().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(NOT_JUDGED)
    })
}

fn start() -> io::Result<ExitCode> {
    let args = Vec::from_iter(env::args_os().skip(1));
    // `--bin`, unlike `--package`, resolves features for the whole workspace, so xtask shares its
    // dependencies' builds with every other command.
    let mut build = cargo();
    build.args(["build", "--bin=xtask"]);
    // `conform` will need the command, and one build of both keeps all cores busy.
    if args.first().is_some_and(|task| task == "conform") {
        build.arg("--bin=qconform");
    }
    xtask_start::run(&mut build)?;
    hand_over(cargo().args(["run", "--quiet", "--bin=xtask", "--"]).args(args))
}

/// Becomes the command, so that signals reach it.
#[cfg(unix)]
fn hand_over(command: &mut Command) -> io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
fn hand_over(command: &mut Command) -> io::Result<ExitCode> {
    let code = command.status()?.code().and_then(|code| u8::try_from(code).ok());
    Ok(ExitCode::from(code.unwrap_or(NOT_JUDGED)))
}
