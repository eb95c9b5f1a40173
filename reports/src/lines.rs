//! Plain lines for a terminal or a CI log. No function ends its text with a line feed.

use std::collections::BTreeMap;
use std::path::Path;

use crate::describe::place;
use crate::text::{clean, counted, head, inline};
use crate::{JobRecord, Model, Outcome, RunRecord, Tensor, Verdict, grid};

const LOG_LINES: usize = 30;
const LOG_BYTES: usize = 4000;
/// How many items a list shows before it points to the report.
const LISTED: usize = 8;

/// One job on one line.
pub fn line(job: &JobRecord) -> String {
    let tag = match job.outcome {
        Outcome::Pass => "PASS",
        Outcome::Fail | Outcome::UnexpectedPass => "FAIL",
        Outcome::Known => "KNOWN",
        Outcome::Unsupported => "SKIP",
    };
    inline(&format!("{tag} {}  {}  {}   {}", job.title(), job.scheme, job.place(), job.headline()))
}

/// The job's line, and under it all that is known about the failure. `out` is the `--out` folder.
pub fn failure(job: &JobRecord, out: &Path) -> String {
    failure_of(job, out, None)
}

/// As [`failure`], with `subject` in the replay's command: what `--ggml` or `--python` was given.
pub fn failure_of(job: &JobRecord, out: &Path, subject: Option<&str>) -> String {
    let mut lines = vec![line(job)];
    lines.extend(job.findings().iter().map(|finding| item(finding.label, &finding.text)));
    let in_headline = job.verdict == Verdict::Unsupported && job.log.trim_end().lines().count() < 2;
    if !job.log.trim().is_empty() && !in_headline {
        lines.push(item("log", &head(&job.log, LOG_LINES, LOG_BYTES)));
    }
    if job.outcome == Outcome::Fail && job.known.is_some() {
        lines.extend(job.digest.as_ref().map(|digest| item("digest", digest)));
    }
    lines.extend(job.replay_command(out, subject).map(|command| item("replay", &command)));
    lines.join("\n")
}

/// The `[[known]]` entry that accepts just this failure, for the user to paste into a manifest.
pub fn known_entry(run: &RunRecord, job: &JobRecord) -> Option<String> {
    if job.outcome != Outcome::Fail {
        return None;
    }
    let has_entry = job.id.ends_with(&format!(":{}/{}", job.entry, job.scheme));
    // A race gives other wrong values each time.
    let digest = job.full_digest.clone().or(job.digest.clone());
    let digest = digest.filter(|_| job.verdict != Verdict::Flaky);
    let advice = match (&digest, job.verdict) {
        (None, Verdict::Wrong) => {
            "to let this job be wrong in any way, add this to its manifest (a run with the default \
             profile and seed adds a digest, which accepts only this failure):"
        }
        _ => "to let just this failure pass, add this to its manifest:",
    };
    let keys = [
        ("reason", Some(job.gist().unwrap_or_else(|| job.headline()))),
        ("name", Some(job.kernel.clone())),
        ("entry", has_entry.then(|| job.entry.clone())),
        ("op", Some(job.op.clone())),
        ("scheme", Some(job.scheme.clone())),
        ("device", device_to_name(run, job)),
        ("verdict", Some(job.verdict.to_string())),
        ("digest", digest),
    ];
    // A JSON string without control characters is a TOML string too.
    let pair = |(key, value): (_, Option<String>)| {
        Some(format!("\n    {key} = {}", serde_json::Value::from(inline(&value?))))
    };
    let pairs = String::from_iter(keys.into_iter().filter_map(pair));
    Some(format!("{}\n    [[known]]{pairs}", item("accept", advice)))
}

/// A part of the device's name, if the failure belongs to that device. An entry without it would
/// also expect the failure on the others. The part is short, so that it holds on other machines.
fn device_to_name(run: &RunRecord, job: &JobRecord) -> Option<String> {
    let is_unlike = |other: &&JobRecord| {
        other.id == job.id && (other.verdict, &other.digest) != (job.verdict, &job.digest)
    };
    let others = Vec::from_iter(run.results.iter().filter(is_unlike));
    if others.is_empty() && job.findings().iter().all(|finding| finding.label != "blame") {
        return None;
    }
    let is_own = |part: &&str| {
        others.iter().all(|other| !other.device.to_lowercase().contains(&part.to_lowercase()))
    };
    // `CPU (AMD EPYC)` is `CPU`, or beside `CPU REPACK (AMD EPYC)` it is `CPU (`.
    let parts = job.device.find(" (").map(|at| [&job.device[..at], &job.device[..at + 2]]);
    Some(parts.into_iter().flatten().find(is_own).unwrap_or(&job.device).to_owned())
}

fn item(label: &str, text: &str) -> String {
    format!("  {label:<7} {}", continued(text, 8))
}

/// Puts a bar before each further line: in a CI log, one that starts with `::` is a command.
fn continued(text: &str, indent: usize) -> String {
    clean(text).replace('\n', &format!("\n{:indent$}| ", ""))
}

/// The end of a run: disagreements, notes, problems, and the verdict on the last line.
pub fn summary(run: &RunRecord) -> String {
    [remarks(run), verdicts(run)].concat().join("\n")
}

/// The same for a run whose jobs have had no line each.
pub fn summary_with_matrix(run: &RunRecord) -> String {
    let mut lines = Vec::new();
    for (outcome, title) in
        [(Outcome::Unsupported, "Unsupported:"), (Outcome::Known, "Known failures:")]
    {
        let jobs = run.results.iter().filter(|job| job.outcome == outcome);
        lines
            .extend(by_reason(title, jobs.map(|job| job.gist().unwrap_or_else(|| job.headline()))));
    }
    [lines, remarks(run), vec![String::new()], grid::lines(run), verdicts(run)].concat().join("\n")
}

fn remarks(run: &RunRecord) -> Vec<String> {
    let mut lines = Vec::new();
    let disagreements = run.disagreements();
    if !disagreements.is_empty() {
        lines.push(format!("Devices disagree on {}:", counted(disagreements.len(), "job")));
        lines.extend(listed(disagreements.iter().map(|jobs| {
            let sides = jobs.iter().map(|job| format!("{} on {}", job.verdict, job.place()));
            format!("{}: {}", jobs[0].id, sides.collect::<Vec<_>>().join(", "))
        })));
    }
    lines.extend(run.model.iter().flat_map(model));
    let arithmetics = run.arithmetics();
    if !arithmetics.is_empty() {
        lines.push("Arithmetic:".to_owned());
        lines.extend(arithmetics.iter().map(|(jobs, words, schemes)| {
            format!("  - {}", inline(&format!("{words}: {schemes} ({jobs})")))
        }));
    }
    lines.extend(by_reason("Not run:", run.results.iter().flat_map(|job| job.not_run.clone())));
    let reach = run.reach();
    if !reach.is_empty() {
        lines.push("How far a pass reaches:".to_owned());
        let each =
            |(phrase, jobs): (String, Vec<_>)| format!("{phrase} ({})", counted(jobs.len(), "job"));
        lines.extend(listed(reach.into_iter().map(each)));
    }
    lines.extend(run.plain_notes().iter().map(|note| format!("note: {}", continued(note, 4))));
    lines.extend(run.warnings().iter().map(|text| format!("warning: {}", continued(text, 7))));
    lines.extend(run.problems().iter().map(|problem| format!("error: {}", continued(problem, 5))));
    lines
}

fn verdicts(run: &RunRecord) -> Vec<String> {
    let mut lines = Vec::new();
    if run.devices.len() > 1 {
        lines.extend(run.devices.iter().filter_map(|device| {
            let jobs = || run.results.iter().filter(|job| job.device_key() == device.key());
            let passed = jobs().filter(|job| job.verdict.passes()).count();
            let place = inline(&place(&device.backend, &device.name));
            jobs().next().map(|_| format!("{place}: {passed} of {} passed", jobs().count()))
        }));
    }
    let verdict = run.exit().words().to_uppercase();
    lines.push(inline(&format!("{verdict}  {} ({})", run.tally(), run.scope())));
    lines
}

fn model(model: &Model) -> Vec<String> {
    let mut lines = Vec::new();
    let mut section = |title: &str, describe: fn(&Tensor) -> Option<String>| {
        let tensors: Vec<_> = model.tensors.iter().filter_map(describe).collect();
        if !tensors.is_empty() {
            lines.push(format!("{} {title}:", counted(tensors.len(), "tensor")));
            lines.extend(listed(tensors.into_iter()));
        }
    };
    section("that no selected kernel covers", |tensor| {
        (!tensor.covered).then(|| format!("{} ({})", tensor.name, tensor.scheme))
    });
    section("with NaN or infinite scales, whose blocks are not judged", |tensor| {
        let scales = counted(tensor.non_finite, "scale");
        (tensor.non_finite > 0).then(|| format!("{} ({scales})", tensor.name))
    });
    section("with subnormal scales, which a kernel that flushes them loses", |tensor| {
        let share = crate::text::percent(tensor.subnormal, tensor.scales);
        (tensor.subnormal > 0).then(|| format!("{} ({}, {share})", tensor.name, tensor.scheme))
    });
    lines
}

/// A list under `title` that has each reason once, with the number of jobs that gave it.
fn by_reason(title: &str, reasons: impl Iterator<Item = String>) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    reasons.for_each(|reason| *counts.entry(reason).or_default() += 1);
    let title = (!counts.is_empty()).then(|| title.to_owned());
    let each = |(reason, jobs)| format!("{reason} ({})", counted(jobs, "job"));
    title.into_iter().chain(listed(counts.into_iter().map(each))).collect()
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let rest = items.len().saturating_sub(LISTED);
    let shown = items.take(LISTED).map(|item| format!("  - {}", inline(&item)));
    shown.chain((rest > 0).then(|| format!("  and {rest} more, in the report"))).collect()
}
