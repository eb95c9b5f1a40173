//! Starts a program that is fed through a pipe and does not outlive the worker.
#![cfg_attr(unix, expect(unsafe_code))]

use std::io::{self, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::process;

/// How often a reader of a silent pipe looks whether the child has exited.
const TICK_MILLISECONDS: i32 = 20;

/// Starts the command with `input` on its standard input, which is then closed, and its standard
/// output piped. The calling thread must wait for the child, which is killed when that thread ends.
pub(crate) fn spawn(command: &mut Command, input: Vec<u8>) -> io::Result<Child> {
    let mut child = spawn_piped(command)?;
    if let Some(mut stdin) = child.stdin.take() {
        // A program may answer before it has read everything, or never read at all. Its answer
        // and its exit tell what happened, so nobody waits for this thread or its error.
        std::thread::spawn(move || stdin.write_all(&input));
    }
    Ok(child)
}

/// As [`spawn`], but the caller writes to the standard input.
pub(crate) fn spawn_piped(command: &mut Command) -> io::Result<Child> {
    #[cfg(target_os = "linux")]
    die_with_parent(command);
    process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))
}

/// A child's standard output. It ends with the child, even if a program that the child left
/// behind still has the pipe open.
pub(crate) struct Output<'a> {
    pub child: &'a mut Child,
    pub pipe: ChildStdout,
    /// Whether to read on after the child has exited with success. It may have left the answer to
    /// another program.
    pub expects_more: bool,
}

impl Read for Output<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while !is_ready(&self.pipe, TICK_MILLISECONDS) {
            let is_over =
                self.child.try_wait()?.is_some_and(|end| !end.success() || !self.expects_more);
            if is_over && !is_ready(&self.pipe, 0) {
                return Ok(0);
            }
        }
        self.pipe.read(into)
    }
}

/// Waits a while for the pipe to hold something or to end.
#[cfg(unix)]
fn is_ready(pipe: &ChildStdout, milliseconds: i32) -> bool {
    use std::os::fd::AsRawFd;

    let mut watched = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one live `pollfd`.
    unsafe { libc::poll(&raw mut watched, 1, milliseconds) > 0 }
}

/// Here the read itself does the waiting.
#[cfg(not(unix))]
fn is_ready(_: &ChildStdout, _: i32) -> bool {
    true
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
