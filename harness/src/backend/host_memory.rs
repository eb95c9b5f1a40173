//! How much more memory this process can use, from Linux's `/proc` and `/sys`.
//!
//! Linux grants an allocation that it cannot back, and kills a process once the pages are touched.
//! So a very large one is held against these figures first.

use std::fs;

/// The bytes that are left on the machine and in the container. `None` where that cannot be read.
pub(super) fn available() -> Option<u64> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let [machine, limit, usage] =
        ["/proc/meminfo", "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.stat"].map(read);
    least(&machine, &limit, &usage)
}

fn least(machine: &str, limit: &str, usage: &str) -> Option<u64> {
    let on_machine = figure(machine, "MemAvailable:").map(|kibibytes| kibibytes << 10);
    // Cached files count against a container too, but make way.
    let used = figure(usage, "anon").unwrap_or(0);
    let in_container = limit.trim().parse::<u64>().ok().map(|limit| limit.saturating_sub(used));
    on_machine.into_iter().chain(in_container).min()
}

fn figure(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tighter_of_machine_and_container_counts() {
        let (machine, usage) = ("MemFree: 1 kB\nMemAvailable:  8 kB\n", "anon_thp 7\nanon 1000\n");
        assert_eq!(least(machine, "max\n", usage), Some(8192));
        assert_eq!(least(machine, "5000\n", usage), Some(4000));
        assert_eq!(least("", "", ""), None);
    }
}
