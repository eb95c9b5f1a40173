//! Fills in a job's result, stage by stage.

use std::collections::BTreeMap;

use qconform_reference::Deviation;
use qconform_reference::internal::Further;
use qconform_reports::internal::{JobRecord, Reach, ShapeCounts, Wording};
use qconform_reports::{Device, FamilyCoverage, JobResult, Snapshot, Verdict};

use super::omissions::Omissions;
use super::sweep::Swept;
use super::{Settings, Totals};
use crate::case::{Holds, Slack, Var};
use crate::input_error::InputError;
use crate::job::Job;
use crate::op::{Op, Paths, Plan, Yields};
use crate::stop::{Failure, Stop};
use crate::subject::BuiltSubject;

/// A result that names its job and device, and judges nothing.
pub(crate) fn blank(job: &Job, device: &Device) -> JobRecord {
    let path = job.kernel().map(|kernel| &kernel.path);
    let here = std::env::current_dir().unwrap_or_default();
    let facts = job.op.facts();
    let wording = Wording {
        counts_bytes: facts.yields == Yields::Bytes,
        reorders_rows: job.op.holding(Holds::Indices).is_some(),
        is_implied: job.op == Op::DEFAULT,
    };
    let result = JobResult {
        id: job.id.clone(),
        kernel: job.name.clone(),
        entry: job.entry().unwrap_or_default().to_owned(),
        op: job.op.name().to_owned(),
        scheme: job.scheme.name.to_owned(),
        backend: job.kind().name().to_owned(),
        device: device.name.clone(),
        path: path.map(|path| path.strip_prefix(&here).unwrap_or(path).display().to_string()),
        ..JobResult::default()
    };
    JobRecord { wording: Some(wording), ..result.into() }
}

/// What is known once the subject is built.
pub(crate) fn built(subject: &BuiltSubject<'_>, result: &mut JobRecord) {
    subject.code.describe(result);
    if subject.f16_precision && subject.op.decodes() {
        result
            .notes
            .push("the kernel computes in f16, so exact inputs were reduced to suit it".into());
    }
}

/// What the job's operation and manifest keep from being tried.
fn left_out(subject: &BuiltSubject<'_>) -> Vec<String> {
    let is_reduced =
        subject.f16_precision && subject.op.decodes() && subject.yields() != Yields::Bytes;
    let reduced =
        is_reduced.then_some("exact inputs were reduced to what f16 arithmetic keeps exact");
    let source = subject.op.source();
    let is_placed = [Var::Offset(source), Var::Stride(source, 1)]
        .into_iter()
        .any(|var| subject.constraints.mentions(var));
    let whole = (is_placed && subject.op.decodes() && subject.scheme.block_len > 1)
        .then_some("the weights' offset and strides were whole numbers of blocks");
    reduced
        .into_iter()
        .chain(whole)
        .chain(subject.op.left_out(subject))
        .map(str::to_owned)
        .chain(subject.code.left_out(subject))
        .collect()
}

/// The positions in a block that no output stood for alone.
fn unprobed(subject: &BuiltSubject<'_>, totals: &Totals) -> Vec<u32> {
    let is_probed = |at: usize| match subject.yields() {
        Yields::Elements => true,
        Yields::Sums | Yields::Means => totals.probed.contains(&at),
        Yields::Groups => subject.parts.iter().any(|(_, per)| at.is_multiple_of(*per)),
        Yields::Bytes => subject
            .carried_fields
            .iter()
            .any(|&field| subject.scheme.fields[field].bytes().contains(&at)),
    };
    (0..subject.positions()).filter(|&at| !is_probed(at)).map(|at| at as u32).collect()
}

/// How the shapes fared by each of their counts, for the operations whose shapes choose a path.
fn shape_counts(subject: &BuiltSubject<'_>, totals: &Totals) -> Vec<ShapeCounts> {
    let mut all = BTreeMap::<_, BTreeMap<_, [u64; 2]>>::new();
    for (shape, &has_failed) in
        totals.shapes.iter().filter(|_| matches!(subject.yields(), Yields::Sums | Yields::Means))
    {
        let views = (
            "operands that are views",
            shape.slack.iter().filter(|slack| **slack != Slack::default()).count(),
        );
        for (name, count) in subject.op.counts(subject, shape).into_iter().chain([views]) {
            all.entry(name).or_default().entry(count as u64).or_default()
                [usize::from(has_failed)] += 1;
        }
    }
    // The size of a launch follows from the rest.
    all.retain(|name, counts| *name != "elements" && counts.len() > 1);
    let of = |(name, counts): (&str, BTreeMap<_, [u64; 2]>)| ShapeCounts {
        name: name.to_owned(),
        counts: counts
            .into_iter()
            .map(|(count, [passed, failed])| [count, passed, failed])
            .collect(),
    };
    all.into_iter().map(of).collect()
}

/// What the cases came to.
pub(crate) fn swept(
    subject: &BuiltSubject<'_>,
    plan: &Plan,
    swept: &Swept,
    settings: &Settings,
    result: &mut JobRecord,
) {
    let totals = &swept.totals;
    let counts = Deviation::ALL.map(Deviation::name).into_iter().zip(totals.deviations);
    let counted = counts
        .chain(Further::ALL.map(Further::name).into_iter().zip(totals.further))
        .filter(|(_, count)| *count > 0);
    result.deviations = counted.map(|(name, count)| (name.to_owned(), count)).collect();
    result.elements = totals.elements;
    result.mismatches = totals.mismatches;
    result.unjudged = totals.unjudged;
    result.ordinary = totals.ordinary;
    result.arithmetic = subject.paths.as_ref().and_then(Paths::words);
    let mut by_columns = subject.paths.as_ref().map(Paths::by_columns).unwrap_or_default();
    by_columns.dedup_by_key(|(_, arithmetic)| *arithmetic);
    result.arithmetic_by_columns =
        by_columns.into_iter().map(|(first, one)| (first as u64, one.to_string())).collect();
    if totals.has_failed() {
        (result.unprobed, result.shapes) =
            (Some(unprobed(subject, totals)), shape_counts(subject, totals));
    }
    if totals.needs_spare_bits && !totals.has_failed() {
        let note = "sums that left no spare bit were rounded, as biased or packed codes cause; sent in parts, they were exact";
        result.notes.push(note.to_owned());
    }
    result.first = totals.first.iter().map(|(_, mismatch)| mismatch.clone()).collect();
    let strays = totals.strays.values();
    result.violations =
        strays.map(|(id, stray)| format!("{stray}, with {}", plan.series[id.0].name)).collect();
    let omissions = Omissions::of(subject, plan, swept);
    result.not_run.extend(omissions.not_run.iter().chain(&omissions.too_large).cloned());
    result.reach = Some(Reach {
        largest: totals.largest.iter().map(|(name, count)| ((*name).to_owned(), *count)).collect(),
        left_out: left_out(subject),
        too_large: omissions.too_large.clone(),
    });
    result.snapshot = totals.snapshot.map(|(input, output)| Snapshot {
        input: format!("{input:016x}"),
        output: format!("{output:016x}"),
    });
    if settings.model.is_none() && subject.op.decodes() {
        let families = swept.coverage.summary().into_iter();
        let families = families.map(|of| FamilyCoverage {
            family: of.family.to_string(),
            seen: of.seen,
            total: of.total,
        });
        result.coverage = Some(families.collect());
    }
    let (errors, weights) = totals.squares;
    // JSON has no NaN or infinity.
    result.squared_error = (weights > 0.0).then(|| (errors / weights).min(f64::MAX));

    result.verdict = if totals.flaky.is_some() {
        Verdict::Flaky
    } else if totals.has_failed() {
        Verdict::Wrong
    } else if totals.elements == totals.unjudged || omissions.lacks_values {
        result.log = match [omissions.not_run, omissions.too_large].concat().as_slice() {
            [] => "no element could be judged".to_owned(),
            reasons => format!("too little could be run: {}", reasons.join("\n")),
        };
        Verdict::Unsupported
    } else if result.deviations.is_empty() {
        Verdict::Exact
    } else {
        Verdict::Permitted
    };
    if totals.has_failed() && settings.fail_fast {
        result
            .not_run
            .push("the cases after the first that failed: --fail-fast was given".to_owned());
    }
}

/// Records what ended a job early, unless that was the user's error.
pub(crate) fn stopped(stop: Stop, result: &mut JobRecord) -> Result<(), InputError> {
    if matches!(stop, Stop::Failure(Failure::Reply(_))) {
        // Probes have found only part of it, and it is not what failed.
        (result.arithmetic, result.arithmetic_by_columns) = (None, Vec::new());
    }
    let (verdict, words) = match stop {
        Stop::Input(error) | Stop::Unfit(error) => return Err(error),
        Stop::Failure(Failure::Usage(message) | Failure::Memory(message)) => {
            return Err(InputError::new(message, None));
        }
        Stop::Failure(Failure::Build(log)) => (Verdict::BuildFailed, log),
        Stop::Failure(Failure::Crashed(log)) => (Verdict::Crashed, log),
        Stop::Failure(Failure::Answer(words) | Failure::Reply(words)) => {
            if result.verdict == Verdict::Unsupported {
                result.log.clear();
            }
            result.diagnosis.push(format!("how: {words}"));
            result.verdict = Verdict::Wrong;
            return Ok(());
        }
        Stop::Failure(Failure::Unsupported(why)) | Stop::Limit(why) => (Verdict::Unsupported, why),
    };
    // A fault that was seen stays a fault, though the device could not finish.
    if verdict == Verdict::Unsupported && result.verdict.fails() {
        result.not_run.push(format!("the remaining cases: {words}"));
    } else {
        (result.verdict, result.log) = (verdict, words);
    }
    Ok(())
}
