//! How much memory a worker holds, from Linux's `/proc`.
//!
//! The parent watches this figure instead of setting a limit on address space, which GPU drivers
//! reserve by the terabyte.

use std::fs;

use super::os;

/// Bytes in use by a worker and the programs that it started, without mapped files such as a model.
pub(super) fn of_group(leader: u32) -> u64 {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.filter(|&pid| os::is_in_group(pid, leader)).map(of_process).sum()
}

fn of_process(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kibibytes = |line: &str| {
        let figure = line.strip_prefix("RssAnon:").or(line.strip_prefix("VmSwap:"))?;
        figure.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    };
    status.lines().filter_map(kibibytes).sum::<u64>() << 10
}
