//! A program as a decoder: blocks on its standard input, f32 on its standard output.
//!
//! The program shares the worker's standard error, which is kept with the job.

use std::io::{self, Read};
use std::path::Path;
use std::process::Command;

use super::BuiltSubject;
use super::function::HostFunction;
use crate::clock::Clock;
use crate::op::Contract;
use crate::process::{self, child};
use crate::stop::Failure;

/// How far a long answer is read, to tell its length, before it is taken to be endless.
const LONGEST_SURPLUS: u64 = 256 << 20;

pub(super) fn build<'a>(
    program: &'a Path,
    args: &'a [String],
    contract: Contract,
    clock: &'a Clock<'a>,
) -> BuiltSubject<'a> {
    let function = Box::new(|_: &_, buffers: &mut [&mut [u8]]| run(program, args, buffers));
    HostFunction { entry: "", function, starts_program: true, clock }.into_subject(contract)
}

fn run(program: &Path, args: &[String], buffers: &mut [&mut [u8]]) -> Result<(), Failure> {
    let (name, given) = (program.display(), buffers[0].len());
    let mut child =
        child::spawn(Command::new(program).args(args), buffers[0].to_vec()).map_err(|error| {
            let hint = "a file here needs ./ before it, and each argument its own --exec-arg";
            let hint = if error.kind() == io::ErrorKind::NotFound {
                format!("; {hint}")
            } else {
                String::new()
            };
            Failure::Usage(format!("cannot start `{name}`: {error}{hint}"))
        })?;

    let expected = buffers[1].len() as u64;
    let answered = child.stdout.take().map_or(Ok(0), |pipe| {
        let mut stdout = child::Output { child: &mut child, pipe, expects_more: true };
        let kept = io::copy(&mut (&mut stdout).take(expected), &mut &mut *buffers[1])?;
        stdout.expects_more = false;
        Ok(kept + io::copy(&mut stdout.take(LONGEST_SURPLUS), &mut io::sink())?)
    });
    let endless = answered.as_ref().is_ok_and(|&bytes| bytes == expected + LONGEST_SURPLUS);
    let lost = |error: io::Error| Failure::Crashed(format!("lost `{name}`: {error}"));
    if endless || answered.is_err() {
        child.kill().map_err(lost)?;
    }
    let status = child.wait().map_err(lost)?;
    let answered = answered.map_err(lost)?;

    if process::was_killed(status) && !endless {
        return Err(Failure::Usage(format!(
            "`{name}` was killed from outside, or for lack of memory, with {status}"
        )));
    }
    if !status.success() && !endless {
        return Err(Failure::Crashed(format!("`{name}` failed with {status}")));
    }
    if answered != expected {
        let fault = if answered < expected { "too short" } else { "too long" };
        let over = if endless { "it was stopped after " } else { "" };
        return Err(Failure::Answer(format!(
            "the answer of `{name}` is {fault}: {over}{answered} bytes, where {given} bytes of \
                 blocks decode to {expected} ({} f32)",
            expected / 4
        )));
    }
    Ok(())
}
