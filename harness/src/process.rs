//! Starting other programs, and reading how they ended.

pub(crate) mod child;

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::Mutex;

use crate::sync::lock;

/// Starts a program while no other thread does.
///
/// macOS makes a pipe in one call and marks it as not to be inherited in another. A program that
/// started in between would keep the pipe open, and its reader would never see it end.
pub(crate) fn spawn(command: &mut Command) -> io::Result<Child> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = lock(&STARTING);
    command.spawn()
}

/// Whether a signal that no fault raises ended the process.
#[cfg(unix)]
pub(crate) fn was_killed(status: ExitStatus) -> bool {
    use std::os::unix::process::ExitStatusExt;

    matches!(status.signal(), Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP))
}

/// An exit code does not tell.
#[cfg(not(unix))]
pub(crate) fn was_killed(_: ExitStatus) -> bool {
    false
}
