//! Starts a program that is fed through a pipe and does not outlive the worker.
#![cfg_attr(target_os = "linux", expect(unsafe_code))]

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};

/// Starts the command with `input` on its standard input, which is then closed, and its standard
/// output piped. The calling thread must wait for the child, which is killed when that thread ends.
pub(super) fn spawn(command: &mut Command, input: Vec<u8>) -> io::Result<Child> {
    #[cfg(target_os = "linux")]
    die_with_parent(command);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // A program may answer before it has read everything, or never read at all. Its answer
        // and its exit tell what happened, so nobody waits for this thread or its error.
        std::thread::spawn(move || stdin.write_all(&input));
    }
    Ok(child)
}

#[cfg(target_os = "linux")]
fn die_with_parent(command: &mut Command) {
    use std::os::unix::process::{CommandExt, parent_id};

    let parent = std::process::id();
    let arrange = move || {
        // SAFETY: this option of `prctl` takes a signal number and touches no memory.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
        if parent_id() == parent { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(arrange) };
}
