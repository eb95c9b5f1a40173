//! What is a pass, and what is not.

use qconform_reports::{Exit, Expectation, JobResult, Outcome, Run, Verdict};

use crate::sample;

fn run(verdicts: &[Verdict]) -> Run {
    let job = |&verdict| JobResult {
        verdict,
        outcome: Outcome::of(verdict, Expectation::Pass),
        ..JobResult::default()
    };
    sample::run(&[], verdicts.iter().map(job).collect())
}

#[test]
fn only_exact_and_permitted_pass() {
    let codes = Verdict::ALL.map(|verdict| run(&[Verdict::Exact, verdict]).exit().code());
    assert_eq!(codes, [1, 1, 1, 1, 1, 0, 0, 2]);
}

#[test]
fn a_known_failure_is_excused_only_as_recorded() {
    let of = |verdict, as_recorded| Outcome::of(verdict, Expectation::Failure { as_recorded });
    assert_eq!(of(Verdict::Wrong, true), Outcome::Known);
    assert_eq!(of(Verdict::Crashed, false), Outcome::Fail);
    assert_eq!(of(Verdict::Exact, false), Outcome::UnexpectedPass);
    assert_eq!(of(Verdict::Unsupported, true), Outcome::Unsupported);
}

#[test]
fn an_incomplete_or_empty_run_is_no_pass() {
    let passing = || run(&[Verdict::Exact]);
    for run in [
        Run::default(),
        run(&[]),
        Run { complete: false, ..passing() },
        Run { planned: 2, ..passing() },
        Run { errors: vec!["no OpenCL".into()], ..passing() },
        Run { allow_unsupported: true, ..run(&[Verdict::Unsupported]) },
        Run { unchanged: true, complete: false, ..run(&[]) },
    ] {
        assert_eq!((run.exit(), run.problems().len()), (Exit::NotJudged, 1), "{run:?}");
    }
    assert_eq!(Run { unchanged: true, ..run(&[]) }.exit(), Exit::Passed);
}

#[test]
fn unsupported_jobs_can_be_allowed_and_hide_no_failure() {
    let allowed = Run { allow_unsupported: true, ..run(&[Verdict::Exact, Verdict::Unsupported]) };
    assert_eq!(allowed.exit(), Exit::Passed);
    assert_eq!(run(&[Verdict::Wrong, Verdict::Unsupported]).exit(), Exit::Failed);
}
