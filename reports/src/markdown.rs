//! The Markdown summary, for a CI page or a pull request's comment.

use crate::text::{counted, inline};
use crate::{Outcome, RunRecord};

/// GitHub refuses a comment of over 65,536 characters, so tables and their cells are cut.
const ROWS: usize = 40;
const CELL_CHARS: usize = 240;

/// The verdict, the jobs that did not pass with their causes, and a count for each device.
pub fn markdown(run: &RunRecord) -> String {
    let mut parts = vec![
        format!("## qconform: {}", run.exit().words().to_lowercase()),
        // A run that never started has no inputs to speak of.
        match run.profile.is_empty() {
            true => escaped(&run.tally()),
            false => escaped(&format!("{} ({})", run.tally(), run.scope())),
        },
    ];
    parts.extend(list("Could not be judged", run.problems()));
    parts.extend(list("Warnings", run.warnings()));
    let jobs = run.notable().into_iter().map(|job| {
        let (outcome, gist) = (job.outcome.words().to_owned(), job.gist().unwrap_or_default());
        [outcome, job.title(), job.scheme.clone(), job.place(), job.headline(), gist]
    });
    parts.extend(table(["Outcome", "Kernel", "Scheme", "Device", "Result", "Why"], jobs));
    let disagreements = run.disagreements().into_iter().map(|jobs| {
        let places = |passes| {
            let side = jobs.iter().filter(|job| job.verdict.passes() == passes);
            side.map(|job| job.place()).collect::<Vec<_>>().join(", ")
        };
        [jobs[0].id.clone(), places(false), places(true)]
    });
    parts.extend(table(["Devices disagree on", "Fails on", "Passes on"], disagreements));
    let devices = run.devices.iter().map(|device| {
        let count = |wanted: fn(Outcome) -> bool| {
            let jobs = run.results.iter().filter(|job| job.device_key() == device.key());
            jobs.filter(|job| wanted(job.outcome)).count().to_string()
        };
        [
            device.backend.clone(),
            device.name.clone(),
            device.driver.clone(),
            count(|outcome| outcome == Outcome::Pass),
            count(Outcome::fails),
            count(|outcome| outcome == Outcome::Known),
            count(|outcome| outcome == Outcome::Unsupported),
        ]
    });
    let columns = ["Backend", "Device", "Driver", "Passed", "Failed", "Known", "Unsupported"];
    parts.extend(table(columns, devices));
    parts.extend(list("Notes", run.plain_notes()));
    parts.join("\n\n") + "\n"
}

fn list(title: &str, items: Vec<String>) -> Option<String> {
    let lines = items.iter().take(ROWS).map(|item| format!("\n- {}", escaped(&on_one_line(item))));
    let lines: String = lines.collect();
    (!items.is_empty()).then(|| format!("**{title}**\n{lines}{}", rest(items.len())))
}

/// Joins the lines that have words, and so drops the rules and carets around a manifest's excerpt.
fn on_one_line(text: &str) -> String {
    let lines = text.lines().filter(|line| line.contains(char::is_alphanumeric));
    lines.map(str::trim).collect::<Vec<_>>().join(" ")
}

fn table<const N: usize>(
    columns: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> Option<String> {
    let count = rows.len();
    let mut lines = vec![format!("| {} |", columns.join(" | ")), "|---".repeat(N) + "|"];
    let rows = rows.take(ROWS).map(|row| row.map(|cell| escaped(&cell)).join(" | "));
    lines.extend(rows.map(|row| format!("| {row} |")));
    (count > 0).then(|| lines.join("\n") + &rest(count))
}

fn rest(count: usize) -> String {
    match count.saturating_sub(ROWS) {
        0 => String::new(),
        rest => format!("\n\nThe HTML report has {}.", counted(rest, "more line")),
    }
}

/// Text that renders as itself, on one line.
fn escaped(text: &str) -> String {
    let text = inline(text);
    let mut escaped = String::new();
    for c in text.chars().take(CELL_CHARS) {
        if "\\`*_[]<>|&~#!$@".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    if text.chars().nth(CELL_CHARS).is_some() {
        escaped.push('…');
    }
    escaped
}
