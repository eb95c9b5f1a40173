//! Workflow commands that make GitHub Actions show failures on the kernel's file.

use std::collections::BTreeMap;
use std::path::Path;

use crate::text::{clean, inline};
use crate::{JobRecord, Outcome, RunRecord, Verdict, lines};

/// One line for each problem, failure, warning and known failure, for a step's standard output.
///
/// GitHub shows only a step's first 10 annotations of each level. So every file gets its first
/// before any gets a second, and the run's own problems count as one file. `out` is the `--out` folder.
pub fn annotations(run: &RunRecord, out: &Path) -> String {
    let of_run =
        |level| move |text: String| (level, None, command(level, &[("title", "qconform")], &text));
    let problems = run.problems().into_iter().map(of_run("error"));
    let warnings = run.warnings().into_iter().map(of_run("warning"));
    let jobs = run.notable().into_iter().filter_map(|job| {
        let level = level(job.outcome)?;
        Some((level, Some(job.path.as_ref().unwrap_or(&job.kernel)), annotation(level, job, out)))
    });
    let mut counts = BTreeMap::<_, usize>::new();
    let mut lines = Vec::new();
    for (level, file, line) in problems.chain(jobs).chain(warnings) {
        let turn = counts.entry((level, file)).or_default();
        *turn += 1;
        lines.push(((level, *turn), line));
    }
    lines.sort_by_key(|&(place, _)| place);
    lines.into_iter().map(|(_, line)| line).collect()
}

fn level(outcome: Outcome) -> Option<&'static str> {
    match outcome {
        Outcome::Fail | Outcome::UnexpectedPass => Some("error"),
        Outcome::Known => Some("notice"),
        Outcome::Pass | Outcome::Unsupported => None,
    }
}

fn annotation(level: &str, job: &JobRecord, out: &Path) -> String {
    let title = format!("qconform: {} on {}", job.scheme, job.place());
    let line = error_line(job).map(|line| line.to_string());
    let mut properties = Vec::new();
    if let Some(path) = &job.path {
        properties.push(("file", path.trim_start_matches("./")));
        properties.extend(line.as_deref().map(|line| ("line", line)));
    }
    properties.push(("title", &title));
    command(level, &properties, &lines::failure(job, out))
}

/// The line of the kernel's own file at which the compiler first reports an error, as in `q4_0.comp:12: error`.
fn error_line(job: &JobRecord) -> Option<u32> {
    let name = Path::new(job.path.as_ref()?).file_name()?.to_str()?;
    let log = (job.verdict == Verdict::BuildFailed).then_some(&job.log)?;
    log.lines().filter(|line| !line.contains("warning:") && !line.contains("note:")).find_map(
        |line| {
            let (before, after) = line.split_once(&format!("{name}:"))?;
            // `dequant_q4_0.comp` is not `q4_0.comp`.
            let is_whole = !before.ends_with(|c: char| c.is_alphanumeric() || "_-.".contains(c));
            after.split(|c: char| !c.is_ascii_digit()).next().filter(|_| is_whole)?.parse().ok()
        },
    )
}

fn command(level: &str, properties: &[(&str, &str)], message: &str) -> String {
    let data = |text: String| text.replace('%', "%25").replace('\n', "%0A");
    let properties = properties.iter().map(|(key, value)| {
        format!("{key}={}", data(inline(value)).replace(':', "%3A").replace(',', "%2C"))
    });
    format!("::{level} {}::{}\n", properties.collect::<Vec<_>>().join(","), data(clean(message)))
}
