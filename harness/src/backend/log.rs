//! Turns a compiler's places in the spliced text into places in the user's own files.

use crate::source::Source;

/// `file:line` for a line of the spliced text, counted from 1.
pub(super) fn place(source: &Source, line: usize) -> String {
    let (file, line) = source.origin(line);
    format!("{}:{line}", file.display())
}

/// Rewrites every `name:LINE` in a log, and every other `name` as the kernel's file.
pub(super) fn relocate(log: &str, name: &str, source: &Source) -> String {
    let mut parts = log.trim().split(name);
    let mut relocated = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let numbered = part.strip_prefix(':').and_then(|after| {
            let rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
            Some((after[..after.len() - rest.len()].parse().ok()?, rest))
        });
        relocated += &match numbered {
            Some((line, rest)) => place(source, line) + rest,
            None => format!("{}{part}", source.files[0].display()),
        };
    }
    relocated
}

/// The words of a caught panic.
pub(super) fn panic_text(payload: &(dyn std::any::Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
