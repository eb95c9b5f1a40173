//! Known failures: from a verdict and a manifest's `[[known]]` entries to an outcome.

use qconform_reports::internal::{JobRecord, WARNING};
use qconform_reports::{Expectation, Outcome, Verdict};

use crate::job::Known;

/// A run with a known failure passes, so it must say where a second fault could hide.
const AFTER_FAILURE: &str = "what comes after a known failure: a job that has failed gets no further \
                             real sizes or views of an engine, and a crash ends it";

/// Sets a result's outcome, and the reason of the entry that covers it.
///
/// A model need not hold the values that show a known fault, and gives no digest, so `on_model` a
/// pass stays a pass and only verdicts are compared.
pub(super) fn apply(entries: &[Known], on_model: bool, result: &mut JobRecord) {
    let entries = if on_model && result.verdict.passes() { &[] } else { entries };
    let device = result.device.to_lowercase();
    let covering: Vec<&Known> = entries
        .iter()
        .filter(|entry| !is_missed(entry, result))
        .filter(|entry| {
            entry.device.as_ref().is_none_or(|part| device.contains(&part.to_lowercase()))
        })
        .collect();
    let recorded = covering.iter().find(|entry| difference(entry, on_model, result).is_none());
    let Some(entry) = recorded.or(covering.first()) else {
        result.outcome = Outcome::of(result.verdict, Expectation::Pass);
        return;
    };
    let expectation = Expectation::Failure { as_recorded: recorded.is_some() };
    result.outcome = Outcome::of(result.verdict, expectation);
    result.known = Some(entry.reason.clone());
    if result.outcome == Outcome::Fail {
        let difference = difference(entry, on_model, result);
        result.notes.extend(difference);
    }
    if result.outcome == Outcome::Known && !on_model {
        result.not_run.push(AFTER_FAILURE.to_owned());
    }
    let is_expected = covering.iter().any(|entry| entry.verdict == Some(result.verdict));
    if result.outcome == Outcome::Known && !is_expected {
        let warning = unstated_verdict(result.verdict);
        result.notes.extend(warning);
    }
}

/// Whether a run has passed although the default profile still fails as the entry records.
fn is_missed(entry: &Known, result: &JobRecord) -> bool {
    let mut found = result.digest.iter().chain(&result.full_digest);
    result.verdict.passes()
        && entry
            .digest
            .as_ref()
            .is_some_and(|digest| found.any(|found| found.eq_ignore_ascii_case(digest)))
}

/// An entry with no `verdict` is usually written for wrong values. It then also accepts a later
/// syntax error or crash, after which nothing of the kernel is checked.
fn unstated_verdict(verdict: Verdict) -> Option<String> {
    let event = match verdict {
        Verdict::BuildFailed => "did not build",
        Verdict::Crashed => "crashed",
        Verdict::TimedOut => "timed out",
        _ => return None,
    };
    Some(format!(
        "{WARNING}{event}, which passes only because its [[known]] entry has no `verdict`; \
         add `verdict = \"wrong\"` to fail on this, or `verdict = \"{verdict}\"` to expect it"
    ))
}

/// How a result differs from the failure that an entry records.
fn difference(entry: &Known, on_model: bool, result: &JobRecord) -> Option<String> {
    let found = result.digest.as_deref().unwrap_or("none");
    let full = result.full_digest.as_deref().unwrap_or(found);
    match (entry.verdict, &entry.digest) {
        (Some(verdict), _) if verdict != result.verdict => {
            Some(format!("[[known]] records the verdict {verdict}, but it is {}", result.verdict))
        }
        (_, Some(digest))
            if !on_model
                && !digest.eq_ignore_ascii_case(found)
                && !digest.eq_ignore_ascii_case(full) =>
        {
            let also = result.full_digest.iter().map(|full| format!(", or in full {full}"));
            Some(format!(
                "[[known]] records the digest {digest}, but it is {found}{}",
                String::from_iter(also)
            ))
        }
        _ => None,
    }
}
