//! JUnit XML: a suite for each device, and a case for each job.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::text::{clean, inline};
use crate::{JobRecord, Outcome, RunRecord, lines};

/// The run as JUnit XML. A run that could not be judged has an error case for each reason.
pub fn junit(run: &RunRecord) -> String {
    let mut suites = BTreeMap::new();
    for job in &run.results {
        let suite = suites.entry(job.device_key()).or_insert_with(|| {
            TestSuite::new(inline(&format!("{} on {}", job.backend, job.device)))
        });
        suite.add_test_case(case(job));
    }
    for device in &run.devices {
        if let Some(suite) = suites.get_mut(&device.key()) {
            suite.add_property(("driver", inline(&device.driver).as_str()));
            suite.add_property(("compiler", inline(&device.compiler).as_str()));
            suite.add_property(("inputs", inline(&run.inputs()).as_str()));
        }
    }
    let mut report = Report::new("qconform");
    report.set_time(duration(run.seconds)).add_test_suites(suites.into_values());
    let problems = run.problems();
    if !problems.is_empty() {
        let mut suite = TestSuite::new("qconform");
        for (index, problem) in problems.iter().enumerate() {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_type("not-judged").set_message(clean(problem));
            let mut case = TestCase::new(format!("problem {}", index + 1), status);
            case.set_classname("qconform");
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    report.to_string().expect("writing XML to memory cannot fail")
}

fn case(job: &JobRecord) -> TestCase {
    let mut status = match job.outcome {
        Outcome::Pass => TestCaseStatus::success(),
        Outcome::Known | Outcome::Unsupported => TestCaseStatus::skipped(),
        Outcome::Fail | Outcome::UnexpectedPass => {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        }
    };
    let message = match (&job.known, job.outcome) {
        (Some(reason), Outcome::Known) => format!("known failure: {reason}"),
        _ => job.headline(),
    };
    status.set_message(inline(&message)).set_description(lines::failure(job, Path::new("")));
    if job.outcome.fails() {
        status.set_type(job.verdict.name());
    }
    let mut case = TestCase::new(inline(&job.id), status);
    // Many viewers drop suites and key on class and name, so the class carries the device.
    case.set_classname(inline(&job.place())).set_time(duration(job.seconds));
    case
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
