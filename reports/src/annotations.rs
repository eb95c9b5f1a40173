//! Workflow commands that make GitHub Actions show failures on the kernel's file.

use std::path::Path;

use crate::text::{clean, inline};
use crate::{JobRecord, Outcome, RunRecord, Verdict, lines};

/// One line for each problem, failure and known failure, for a step's standard output.
pub fn annotations(run: &RunRecord) -> String {
    let problems = run.problems();
    let problems =
        problems.iter().map(|problem| command("error", &[("title", "qconform")], problem));
    problems.chain(run.notable().into_iter().filter_map(annotation)).collect()
}

fn annotation(job: &JobRecord) -> Option<String> {
    let level = match job.outcome {
        Outcome::Fail | Outcome::UnexpectedPass => "error",
        Outcome::Known => "notice",
        Outcome::Pass | Outcome::Unsupported => return None,
    };
    let title = format!("qconform: {} on {}", job.scheme, job.place());
    let line = error_line(job).unwrap_or(1).to_string();
    let mut properties = Vec::new();
    if let Some(path) = &job.path {
        properties.extend([("file", path.trim_start_matches("./")), ("line", &line)]);
    }
    properties.push(("title", &title));
    Some(command(level, &properties, &lines::failure(job, Path::new(""))))
}

/// The line of the kernel's own file that the compiler names first, as in `q4_0.comp:12: error`.
fn error_line(job: &JobRecord) -> Option<u32> {
    let name = Path::new(job.path.as_ref()?).file_name()?.to_str()?;
    let log = (job.verdict == Verdict::BuildFailed).then_some(&job.log)?;
    let after_name = log.split(&format!("{name}:")).nth(1)?;
    after_name.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn command(level: &str, properties: &[(&str, &str)], message: &str) -> String {
    let data = |text: String| text.replace('%', "%25").replace('\n', "%0A");
    let properties = properties.iter().map(|(key, value)| {
        format!("{key}={}", data(inline(value)).replace(':', "%3A").replace(',', "%2C"))
    });
    format!("::{level} {}::{}\n", properties.collect::<Vec<_>>().join(","), data(clean(message)))
}
