//! What workers need of the operating system beyond the standard library.

#![expect(unsafe_code, reason = "process groups and descriptors have no safe interface")]

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{self, Child, Command};
use std::{env, ptr};

/// This program's file, even after a build or an upgrade has replaced it.
pub(super) fn own_program() -> io::Result<PathBuf> {
    let path = env::current_exe()?;
    Ok(if cfg!(target_os = "linux") && !path.exists() { "/proc/self/exe".into() } else { path })
}

/// Takes standard input and output for the protocol. Code under test then reads nothing, and what
/// it prints goes to standard error.
pub(super) fn take_standard_streams() -> io::Result<(File, File)> {
    io::stdout().flush()?;
    let streams = duplicate_streams()?;
    let nothing = if cfg!(windows) { c"NUL" } else { c"/dev/null" };
    // SAFETY: the path is a C string, and descriptors 0 and 1 are replaced but never left closed.
    let failed = unsafe {
        let empty = libc::open(nothing.as_ptr(), libc::O_RDONLY);
        empty < 0 || libc::dup2(empty, 0) < 0 || libc::close(empty) < 0 || libc::dup2(2, 1) < 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(streams) }
}

/// Writes out what Rust and C have buffered, so that it is kept with the job that printed it.
pub(super) fn flush_streams() {
    let _ = io::stdout().flush();
    // SAFETY: a null stream is C's way to name all of them.
    unsafe { libc::fflush(ptr::null_mut()) };
}

#[cfg(unix)]
pub(super) use unix::*;
#[cfg(windows)]
pub(super) use windows::*;

#[cfg(unix)]
mod unix {
    use std::os::fd::AsFd;
    use std::os::unix::process::CommandExt;

    use super::{Child, Command, File, io, process};

    pub fn duplicate_streams() -> io::Result<(File, File)> {
        let input = io::stdin().as_fd().try_clone_to_owned()?;
        Ok((input.into(), io::stdout().as_fd().try_clone_to_owned()?.into()))
    }

    /// Keeps Ctrl-C from the worker, and lets one signal reach all that it starts.
    pub fn own_group(command: &mut Command) {
        command.process_group(0);
    }

    pub fn is_in_group(pid: u32, leader: u32) -> bool {
        // SAFETY: the call takes and returns plain numbers.
        unsafe { libc::getpgid(pid.cast_signed()) == leader.cast_signed() }
    }

    pub fn kill_group(leader: &mut Child) {
        kill_group_of(leader.id());
    }

    pub fn kill_own_group() -> ! {
        kill_group_of(process::id());
        process::exit(1)
    }

    fn kill_group_of(leader: u32) {
        // SAFETY: sending a signal touches no memory of ours.
        unsafe { libc::killpg(leader.cast_signed(), libc::SIGKILL) };
    }

    /// Runs `handle_signals`, and then ignores hangups again if `nohup` had them ignored.
    pub fn keeping_nohup(handle_signals: impl FnOnce()) {
        // SAFETY: ignoring a signal installs no code.
        let ignore = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
        let before = ignore();
        handle_signals();
        if before == libc::SIG_IGN {
            ignore();
        }
    }

    /// Crashes are expected here, and each would leave a large file.
    pub fn forbid_core_dumps() {
        // SAFETY: the pointer is to a live `rlimit`.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
    }

    /// Whether the process has ended. It is not reaped, so its number stays its own.
    pub fn has_exited(child: &mut Child) -> bool {
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: zeros are a valid `siginfo_t`, which the call fills in only for an ended process.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, child.id(), &raw mut info, options) == 0 && info.si_signo != 0
        }
    }
}

#[cfg(windows)]
mod windows {
    use std::os::windows::io::AsHandle;
    use std::os::windows::process::CommandExt;

    use super::{Child, Command, File, io, process};

    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

    pub fn duplicate_streams() -> io::Result<(File, File)> {
        let input = io::stdin().as_handle().try_clone_to_owned()?;
        Ok((input.into(), io::stdout().as_handle().try_clone_to_owned()?.into()))
    }

    /// Keeps Ctrl-C from the worker.
    pub fn own_group(command: &mut Command) {
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    }

    pub fn is_in_group(pid: u32, leader: u32) -> bool {
        pid == leader
    }

    pub fn kill_group(leader: &mut Child) {
        let _ = leader.kill();
    }

    pub fn kill_own_group() -> ! {
        process::exit(1)
    }

    pub fn keeping_nohup(handle_signals: impl FnOnce()) {
        handle_signals();
    }

    /// Windows writes none unless it is asked to.
    pub fn forbid_core_dumps() {}

    pub fn has_exited(child: &mut Child) -> bool {
        matches!(child.try_wait(), Ok(Some(_)))
    }
}
