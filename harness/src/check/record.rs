//! Fills in a job's result, stage by stage.

use qconform_reference::Deviation;
use qconform_reports::internal::{JobRecord, Reach};
use qconform_reports::{Device, FamilyCoverage, JobResult, Snapshot, Verdict};

use super::Settings;
use super::loops::LoopCap;
use super::omissions::Omissions;
use super::plan::Plan;
use super::reach;
use super::rig::{Rig, Stop};
use super::sweep::Swept;
use crate::backend::{Backend, Failure};
use crate::input_error::InputError;
use crate::job::{Item, Job, SubjectSpec};

/// A result that names its job and device, and judges nothing.
pub(crate) fn blank_result(job: &Job, device: &Device) -> JobRecord {
    let (entry, path) = match &job.subject {
        SubjectSpec::Kernel(kernel) => (kernel.entry.clone(), Some(&kernel.path)),
        SubjectSpec::Exec { .. } => (None, None),
        SubjectSpec::Library { symbol, .. } => (Some(symbol.clone()), None),
    };
    let here = std::env::current_dir().unwrap_or_default();
    JobRecord::from(JobResult {
        id: job.id.clone(),
        kernel: job.name.clone(),
        entry: entry.unwrap_or_default(),
        op: job.op.name().to_owned(),
        scheme: job.scheme.name.to_owned(),
        backend: job.backend().name().to_owned(),
        device: device.name.clone(),
        path: path.map(|path| path.strip_prefix(&here).unwrap_or(path).display().to_string()),
        ..JobResult::default()
    })
}

/// What is known once the kernel is built.
pub(super) fn built(rig: &Rig<'_>, result: &mut JobRecord) {
    result.entry.clone_from(&rig.interface.entry);
    result.source = rig.source_digest.map(|digest| format!("{digest:016x}"));
    result.log = rig.program.log().to_owned();
    result.notes = rig.program.notes().to_vec();
    if let Some(Err(why)) = &rig.scrubber {
        result.not_run.push(format!("poisoning of workgroup memory: {why}"));
    }
    if let Some(LoopCap { witness: Err(why), .. }) = &rig.loop_cap {
        result.not_run.push(format!("the check for endless loops, which this driver ends: {why}"));
    }
    if rig.call.f16_precision {
        result
            .notes
            .push("the kernel computes in f16, so exact inputs were reduced to suit it".into());
    }
    for binding in rig.interface.bindings.iter().filter(|binding| binding.length_queried) {
        let last = rig.call.bind.value[binding.index].last().filter(|item| item.tensor().is_some());
        if let Some(item) = last.filter(|_| rig.job.backend() != Backend::Exec) {
            let (label, what) =
                (item.label(rig.job), if Item::is_output(item) { "writes" } else { "reads" });
            result.not_run.push(format!(
                "overruns of {label} went unchecked: the kernel queries the buffer's length, so no guard can catch {what} behind it"
            ));
        }
    }
}

/// What the cases came to.
pub(super) fn swept(
    rig: &Rig<'_>,
    plan: &Plan,
    swept: &Swept,
    settings: &Settings,
    result: &mut JobRecord,
) {
    let tally = &swept.tally;
    let counted = Deviation::ALL.into_iter().zip(tally.deviations).filter(|(_, count)| *count > 0);
    result.deviations =
        counted.map(|(deviation, count)| (deviation.name().to_owned(), count)).collect();
    result.elements = tally.elements;
    result.mismatches = tally.mismatches;
    result.unjudged = tally.unjudged;
    result.ordinary = tally.ordinary;
    if tally.needs_spare_bits && !tally.has_failed() {
        let note = "sums that left no spare bit were rounded, as biased or packed codes cause; sent in parts, they were exact";
        result.notes.push(note.to_owned());
    }
    result.first = tally.first.iter().map(|(_, mismatch)| mismatch.clone()).collect();
    let strays = tally.strays.values();
    result.violations =
        strays.map(|(id, stray)| format!("{stray}, with {}", plan.series[id.0].name)).collect();
    let omissions = Omissions::of(rig, plan, swept);
    result.not_run.extend(omissions.not_run.iter().chain(&omissions.too_large).cloned());
    result.reach = Some(Reach {
        largest: tally.largest.iter().map(|(name, count)| ((*name).to_owned(), *count)).collect(),
        left_out: reach::left_out(rig),
        too_large: omissions.too_large.clone(),
    });
    result.snapshot = tally.snapshot.map(|(input, output)| Snapshot {
        input: format!("{input:016x}"),
        output: format!("{output:016x}"),
    });
    if settings.model.is_none() {
        let families = swept.coverage.summary().into_iter();
        let families = families.map(|of| FamilyCoverage {
            family: of.family.to_string(),
            seen: of.seen,
            total: of.total,
        });
        result.coverage = Some(families.collect());
    }
    let (errors, weights) = tally.squares;
    // JSON has no NaN or infinity.
    result.squared_error = (weights > 0.0).then(|| (errors / weights).min(f64::MAX));

    result.verdict = if tally.flaky.is_some() {
        Verdict::Flaky
    } else if tally.has_failed() {
        Verdict::Wrong
    } else if tally.elements == tally.unjudged || omissions.lacks_values {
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
    if tally.has_failed() && settings.fail_fast {
        result
            .not_run
            .push("the cases after the first that failed: --fail-fast was given".to_owned());
    }
}

/// Records what ended a job early, unless that was the user's mistake.
pub(super) fn stopped(stop: Stop, result: &mut JobRecord) -> Result<(), InputError> {
    let (verdict, words) = match stop {
        Stop::InputError(mistake) | Stop::Unfit(mistake) => return Err(mistake),
        Stop::Failure(Failure::Usage(message) | Failure::Memory(message)) => {
            return Err(InputError::new(message, None));
        }
        Stop::Failure(Failure::Build(log)) => (Verdict::BuildFailed, log),
        Stop::Failure(Failure::Crashed(log)) => (Verdict::Crashed, log),
        Stop::Failure(Failure::Answer(words)) => {
            if result.verdict == Verdict::Unsupported {
                result.log.clear();
            }
            result.diagnosis.push(format!("cause: {words}"));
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
