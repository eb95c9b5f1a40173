//! A job and a run in words, shared by the views so that they all say the same.
//!
//! The text here is raw: each view makes it safe for its own medium.

use std::collections::BTreeMap;
use std::path::Path;

use crate::record::Reach;
use crate::text::{counted, grouped, quoted};
use crate::{Exit, JobRecord, Mismatch, Outcome, RunRecord, Verdict};

/// A labelled line under a job's headline, such as `cause` or `first`.
pub(crate) struct Finding<'a> {
    pub label: &'a str,
    pub text: String,
}

impl JobRecord {
    /// `wgpu (llvmpipe)`.
    pub(crate) fn place(&self) -> String {
        place(&self.backend, &self.device)
    }

    /// The kernel's file, with the entry point and the operation where they are not the usual ones.
    pub(crate) fn title(&self) -> String {
        let mut title = self.kernel.clone();
        let stem = self.kernel.split('.').next().unwrap_or_default();
        if !["", "main", stem].contains(&self.entry.as_str()) {
            title = format!("{title}:{}", self.entry);
        }
        if title == self.backend {
            // A whole engine has no file of its own to name.
            return self.op.clone();
        }
        if !self.wording().is_implied && !title.contains(&self.op) {
            title = format!("{title} ({})", self.op);
        }
        title
    }

    /// What the job's counts and positions are of.
    pub(crate) fn unit(&self) -> &'static str {
        if self.wording().counts_bytes { "byte" } else { "element" }
    }

    /// The result in a few words.
    pub(crate) fn headline(&self) -> String {
        let elements = counted(self.elements, self.unit());
        let share = format!("{} of {elements}", grouped(self.mismatches));
        let apart = [(self.ordinary, "within the rounding bound"), (self.unjudged, "unjudged")];
        let judged =
            apart.iter().fold(self.elements, |rest, (count, _)| rest.saturating_sub(*count));
        let judged = counted(judged, self.unit());
        let apart = apart.iter().filter(|(count, _)| *count > 0);
        let apart: String =
            apart.map(|(count, words)| format!("; {} {words}", grouped(*count))).collect();
        let result = match self.verdict {
            Verdict::BuildFailed => "did not build".to_owned(),
            Verdict::Crashed => "crashed".to_owned(),
            Verdict::TimedOut => "timed out".to_owned(),
            Verdict::Flaky => format!("flaky: {share} wrong"),
            Verdict::Wrong if self.mismatches == 0 && !self.violations.is_empty() => {
                format!("{elements} right, but other memory was changed")
            }
            Verdict::Wrong if self.mismatches == 0 && self.arithmetic.is_some() => {
                "narrows more than its manifest allows".to_owned()
            }
            Verdict::Wrong if self.mismatches == 0 => "gave no usable answer".to_owned(),
            Verdict::Wrong => format!("{share} wrong"),
            Verdict::Permitted => {
                format!("{judged}, permitted: {}{apart}", self.deviation_list())
            }
            Verdict::Exact if self.ordinary > 0 && self.ordinary == self.elements => {
                format!("{elements} within the rounding bound")
            }
            Verdict::Exact => format!("{judged} exact{apart}"),
            Verdict::Unsupported => match self.log.lines().next() {
                Some(lack) => format!("unsupported: {lack}"),
                None => "unsupported".to_owned(),
            },
        };
        match self.outcome {
            Outcome::UnexpectedPass => format!("passes, but is recorded as failing: {result}"),
            _ => result,
        }
    }

    /// `12 zero-sign, 3 f32-flush`.
    pub(crate) fn deviation_list(&self) -> String {
        let counts = self.deviations.iter().map(|(name, &n)| format!("{} {name}", grouped(n)));
        counts.collect::<Vec<_>>().join(", ")
    }

    /// What is known about the failure, most telling first.
    pub(crate) fn findings(&self) -> Vec<Finding<'_>> {
        let mut findings: Vec<_> = self.diagnosis.iter().map(|text| labelled(text)).collect();
        let mut add = |label, text| findings.push(Finding { label, text });
        self.violations.iter().for_each(|text| add("memory", text.clone()));
        if let Some(reason) = &self.known {
            let text = match self.outcome {
                Outcome::UnexpectedPass => format!("remove the [[known]] entry: {reason}"),
                Outcome::Fail => format!("fails in another way than is recorded: {reason}"),
                _ => reason.clone(),
            };
            add("known", text);
        }
        if let Some(first) = self.first.first() {
            // The diagnosis speaks of shapes of its own, in which other rows may be wrong.
            let has_case = first.row.is_some() && first.tensor.is_none() && !first.case.is_empty();
            let case = if has_case { format!(" (case: {})", first.case) } else { String::new() };
            add("first", format!("{}{}{case}", self.side(first), first.sentence(self.unit())));
        }
        self.notes.iter().for_each(|text| add("note", text.clone()));
        findings
    }

    /// The one sentence to show where there is room for only one.
    pub(crate) fn gist(&self) -> Option<String> {
        if self.outcome == Outcome::Known {
            return self.known.clone();
        }
        let findings = self.findings();
        let wanted = ["cause", "how", "when", "where", "memory", "known", "first"];
        let finding = wanted.iter().find_map(|&label| findings.iter().find(|f| f.label == label));
        let logged = || {
            let mut lines = self.log.lines().filter(|line| !line.trim().is_empty());
            lines.clone().find(|line| line.contains("error")).or(lines.next()).map(str::to_owned)
        };
        let Some(Finding { label, text }) = finding else { return logged() };
        // "d is read as zero" misleads without "only where d is subnormal".
        Some(match findings.iter().find(|finding| finding.label == "when" && *label != "when") {
            Some(when) => format!("{text} ({})", when.text),
            None => text.clone(),
        })
    }

    /// The command that runs the saved failure again, for a `results.json` that lies in `out`.
    /// `subject` is the word that named an engine or a Python function, if that is known.
    pub(crate) fn replay_command(&self, out: &Path, subject: Option<&str>) -> Option<String> {
        let folder = out.join(self.replay.as_ref()?);
        // Windows takes `/` too, and no shell needs quotes for it.
        let folder = folder.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        let dashes = if folder.starts_with('-') { "-- " } else { "" };
        // A folder never starts a program or loads a library by itself.
        let named = |flag, placeholder: &'static str| {
            format!("{flag} {} ", subject.map_or(placeholder.into(), quoted))
        };
        let decoder = match self.backend.as_str() {
            "ggml" => named("--ggml", "DIR"),
            "python" => named("--python", "MODULE:FUNCTION"),
            "exec" => "--exec PROGRAM ".to_owned(),
            "serve" => "--serve PROGRAM ".to_owned(),
            "library" => "--library FILE --symbol NAME ".to_owned(),
            _ => String::new(),
        };
        Some(format!("qconform replay {decoder}{dashes}{}", quoted(&folder)))
    }

    /// What goes before a position. It names the source where the output has other rows.
    pub(crate) fn side(&self, mismatch: &Mismatch) -> &'static str {
        if self.wording().reorders_rows && mismatch.tensor.is_none() { "source " } else { "" }
    }
}

/// `largest sizes tried, not all at once: 53,248 columns; 16,883,712 to 67,109,632 elements`, over these jobs.
pub(crate) fn largest_sizes<'a>(reaches: impl Iterator<Item = &'a Reach>) -> Option<String> {
    let mut ranges = BTreeMap::<_, (u64, u64)>::new();
    for (name, &count) in reaches.flat_map(|reach| &reach.largest) {
        let range = ranges.entry(name).or_insert((count, count));
        *range = (range.0.min(count), range.1.max(count));
    }
    let words = ranges.iter().map(|(name, &(least, most))| match least == most {
        true => format!("{} {name}", grouped(most)),
        false => format!("{} to {} {name}", grouped(least), grouped(most)),
    });
    (!ranges.is_empty()).then(|| {
        format!("largest sizes tried, not all at once: {}", words.collect::<Vec<_>>().join("; "))
    })
}

/// Splits `cause: text`. A sentence without a short label is a note.
fn labelled(sentence: &str) -> Finding<'_> {
    let is_label = |word: &str| word.len() <= 7 && word.bytes().all(|b| b.is_ascii_lowercase());
    let split = sentence.split_once(": ").filter(|(label, _)| is_label(label));
    let (label, text) = split.unwrap_or(("note", sentence));
    Finding { label, text: text.to_owned() }
}

/// `wgpu (llvmpipe)`: the device's name without the details that drivers put in brackets.
pub(crate) fn place(backend: &str, device: &str) -> String {
    match short_name(device) {
        name if name.is_empty() || name == backend => backend.to_owned(),
        name => format!("{backend} ({name})"),
    }
}

pub(crate) fn short_name(device: &str) -> String {
    match device.split_once(" (").and_then(|(name, rest)| Some((name, rest.split_once(')')?.1))) {
        // What follows the brackets tells twins apart.
        Some((name, suffix)) => format!("{name}{suffix}"),
        None => device.to_owned(),
    }
}

impl Mismatch {
    /// `block 0, element 128`, or the tensor, row and column.
    pub(crate) fn position(&self, unit: &str) -> String {
        let mut parts = Vec::from_iter(self.tensor.clone());
        parts.extend(self.row.map(|row| format!("row {row}")));
        parts.extend(self.column.map(|column| format!("column {column}")));
        if self.row.is_none() || self.column.is_some() {
            parts.push(format!("block {}, {unit} {}", self.block, self.element));
        }
        parts.join(", ")
    }

    fn sentence(&self, unit: &str) -> String {
        let expected = self.hex(self.expected, unit);
        let Self { expected_value, actual_value, formula, .. } = self;
        let formula = if formula.is_empty() { String::new() } else { format!(" = {formula}") };
        let position = self.position(unit);
        format!("{position}: expected {expected_value} ({expected}){formula}, got {actual_value}")
    }

    /// As many digits as an output has.
    pub(crate) fn hex(&self, bits: u32, unit: &str) -> String {
        match unit {
            "byte" => format!("{bits:#04x}"),
            _ if self.is_half => format!("{bits:#06x}"),
            _ => format!("{bits:#010x}"),
        }
    }
}

impl Outcome {
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Fail => "failed",
            Self::UnexpectedPass => "passed unexpectedly",
            Self::Unsupported => "unsupported",
            Self::Known => "failed as known",
            Self::Pass => "passed",
        }
    }
}

impl Exit {
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Passed => "Passed",
            Self::Failed => "Failed",
            Self::NotJudged => "Not judged",
        }
    }
}

impl RunRecord {
    /// `93 jobs: 4 failed, 89 passed`.
    pub(crate) fn tally(&self) -> String {
        if self.results.is_empty() {
            let unchanged = self.unchanged && self.complete;
            return if unchanged { "no job is affected by the change" } else { "no jobs" }.into();
        }
        let counts = Outcome::ALL.into_iter().map(|outcome| (self.count(outcome), outcome.words()));
        let counts: Vec<_> = counts
            .filter(|&(count, _)| count > 0)
            .map(|(count, words)| format!("{} {words}", grouped(count as u64)))
            .collect();
        format!("{}: {}", counted(self.results.len(), "job"), counts.join(", "))
    }

    /// `17,104,896 elements, profile default, seed 1`.
    pub(crate) fn scope(&self) -> String {
        let elements: u128 = self.results.iter().map(|job| u128::from(job.elements)).sum();
        let mut inputs = Vec::from_iter(self.parts.iter().map(|part| part.inputs.clone()));
        inputs.sort();
        inputs.dedup();
        let inputs = if inputs.len() > 1 { inputs.join(" and ") } else { self.inputs() };
        let mut parts = vec![counted(elements, "element"), inputs];
        parts.extend(self.shard.as_ref().map(|s| format!("shard {}/{}", s.index, s.count)));
        parts.join(", ")
    }

    /// Everything that decides which blocks a job gets and how they are judged.
    pub(crate) fn inputs(&self) -> String {
        let strict = if self.strict { ", strict" } else { "" };
        match &self.model {
            Some(model) => format!("model {}{strict}", model.path),
            None => format!("profile {}, seed {}{strict}", self.profile, self.seed),
        }
    }

    /// What the products narrow: each operation and device with each of its arithmetics, and the
    /// schemes that have it.
    pub(crate) fn arithmetics(&self) -> Vec<(String, &str, String)> {
        let mut schemes = BTreeMap::<_, Vec<_>>::new();
        for job in &self.results {
            let key = |words| (job.place(), job.title(), words);
            job.arithmetic
                .as_deref()
                .into_iter()
                .for_each(|words| schemes.entry(key(words)).or_default().push(&job.scheme[..]));
        }
        // Operations that agree on all of it share a line.
        let mut titles = BTreeMap::<_, Vec<_>>::new();
        for ((place, title, words), schemes) in schemes {
            titles.entry((place, words, schemes.join(", "))).or_default().push(title);
        }
        titles
            .into_iter()
            .map(|((place, words, schemes), titles)| {
                (format!("{} on {place}", titles.join(", ")), words, schemes)
            })
            .collect()
    }

    /// How far the passing jobs reach: their largest sizes, then what they left out, each with its jobs.
    pub(crate) fn reach(&self) -> Vec<(String, Vec<&JobRecord>)> {
        let passed = self.results.iter().filter(|job| job.outcome == Outcome::Pass);
        let passed: Vec<_> = passed.filter_map(|job| Some((job, job.reach.as_ref()?))).collect();
        let mut left_out = BTreeMap::<_, Vec<_>>::new();
        for (job, reach) in &passed {
            reach
                .left_out
                .iter()
                .for_each(|phrase| left_out.entry(phrase.clone()).or_default().push(*job));
        }
        let sizes = largest_sizes(passed.iter().map(|(_, reach)| *reach));
        let sizes = sizes.map(|sizes| (sizes, passed.iter().map(|(job, _)| *job).collect()));
        let mut left_out = Vec::from_iter(left_out);
        left_out.sort_by_key(|(phrase, _)| phrase.len());
        sizes.into_iter().chain(left_out).collect()
    }

    /// The jobs that did not simply pass, most urgent first.
    pub(crate) fn notable(&self) -> Vec<&JobRecord> {
        let mut jobs: Vec<_> = self.results.iter().filter(|j| j.outcome != Outcome::Pass).collect();
        jobs.sort_by_key(|job| job.outcome);
        jobs
    }
}
