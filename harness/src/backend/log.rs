//! Turns a compiler's places in the spliced text into places in the user's own files.

use crate::source::Source;

/// `file:line` for a line of the spliced text, counted from 1.
pub(super) fn place(source: &Source, line: usize) -> String {
    let (file, line) = source.origin(line);
    format!("{}:{line}", file.display())
}

/// Rewrites every `name:LINE` in a log, and every other `name` as the kernel's file.
pub(super) fn relocate(log: &str, name: &str, source: &Source) -> String {
    let placed = |line, rest: &str| Some(place(source, line) + rest);
    let log = renumber(log.trim(), &format!("{name}:"), placed);
    log.replace(name, &source.files[0].display().to_string())
}

/// Rewrites each `before` that a number follows. `write` gets the number and the text up to the next
/// `before`, and gives what stands for all three, or `None` to leave them.
pub(super) fn renumber(
    log: &str,
    before: &str,
    write: impl Fn(usize, &str) -> Option<String>,
) -> String {
    let mut parts = log.split(before);
    let mut renumbered = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
        let written =
            part[..part.len() - rest.len()].parse().ok().and_then(|line| write(line, rest));
        renumbered += &written.unwrap_or_else(|| format!("{before}{part}"));
    }
    renumbered
}

/// The words of a caught panic.
pub(super) fn panic_text(payload: &(dyn std::any::Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
