//! Runs a command, and measures its time and the memory of all its processes.

use std::collections::HashMap;
use std::fs;
use std::process::{Command, Output};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

const SAMPLE_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Measured {
    pub output: Output,
    pub seconds: f64,
    /// The processor time of the command and all that it waited for. There is none without Linux's `/proc`.
    pub processor_seconds: Option<f64>,
    /// The largest sum of resident memory seen, in KiB. Pages that processes share count in each.
    /// There is none without Linux's `/proc`.
    pub peak: Option<u64>,
}

pub(super) fn measure(command: &mut Command) -> Result<Measured> {
    let (running, ended) = mpsc::channel::<()>();
    let sampler = thread::spawn(move || {
        let mut peak = None;
        while ended.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
            peak = peak.max(resident_below(std::process::id()));
        }
        peak
    });
    let (started, used_before) = (Instant::now(), used_by_children());
    let output = command.output();
    let seconds = started.elapsed().as_secs_f64();
    let processor_seconds = used_by_children().zip(used_before).map(|(now, before)| now - before);
    drop(running);
    let peak = sampler.join().expect("the sampler does not panic");
    let output =
        output.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    Ok(Measured { output, seconds, processor_seconds, peak })
}

/// The processor seconds of all children that have ended, in user and in system mode.
fn used_by_children() -> Option<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // They are fields 16 and 17. The second field is a name in brackets, which may hold spaces.
    let ticks = stat.rsplit_once(") ")?.1.split(' ').skip(13).take(2);
    ticks.map(|ticks| Some(ticks.parse::<f64>().ok()? / TICKS_PER_SECOND)).sum()
}

/// The resident KiB of all descendants of `root`. A process may end while it is being read.
fn resident_below(root: u32) -> Option<u64> {
    let mut children = HashMap::<u64, Vec<u64>>::new();
    for entry in fs::read_dir("/proc").ok()?.flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else {
            continue;
        };
        children.entry(status_number(pid, "PPid").unwrap_or(0)).or_default().push(pid);
    }
    let mut waiting = children.remove(&root.into())?;
    let mut total = 0;
    while let Some(pid) = waiting.pop() {
        total += status_number(pid, "VmRSS").unwrap_or(0);
        waiting.extend(children.remove(&pid).into_iter().flatten());
    }
    Some(total)
}

/// The first number after `key` in a process's status file.
pub(super) fn status_number(pid: u64, key: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    value.trim_start().split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn memory_is_summed_over_grandchildren() {
        // Each `dd` holds its 40 MiB until `sleep`, which reads none of it, ends.
        let holder = "dd if=/dev/zero bs=40M count=1 | sleep 2";
        let script = format!("({holder}) & ({holder}); wait");
        let measured = measure(Command::new("sh").args(["-c", &script])).unwrap();
        assert!(measured.peak.unwrap() >= 80 << 10, "{:?}", measured.peak);
    }
}
