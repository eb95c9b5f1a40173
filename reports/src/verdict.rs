//! What a job came to, before and after known failures, and what a run exits with.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the harness found, worst first: the `min` of two verdicts is the one to report.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The kernel did not compile or link.
    BuildFailed,
    /// The driver or the decoder died.
    Crashed,
    /// A build or a launch passed its time limit.
    TimedOut,
    /// An element was right in one run of a launch and wrong in another.
    Flaky,
    /// A wrong or missing value, a write outside the output, or a changed input.
    Wrong,
    /// Differs only by allowed deviations.
    Permitted,
    /// Every bit equal.
    Exact,
    /// The device lacks a feature or limit. The default, so that a blank record is no pass.
    #[default]
    Unsupported,
}

impl Verdict {
    /// Every verdict, worst first.
    pub const ALL: [Self; 8] = [
        Self::BuildFailed,
        Self::Crashed,
        Self::TimedOut,
        Self::Flaky,
        Self::Wrong,
        Self::Permitted,
        Self::Exact,
        Self::Unsupported,
    ];

    /// The name in `results.json` and in manifests.
    pub fn name(self) -> &'static str {
        match self {
            Self::BuildFailed => "build-failed",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed-out",
            Self::Flaky => "flaky",
            Self::Wrong => "wrong",
            Self::Permitted => "permitted",
            Self::Exact => "exact",
            Self::Unsupported => "unsupported",
        }
    }

    /// The verdict of that name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|verdict| verdict.name() == name)
    }

    /// Whether the kernel was judged and found right.
    pub fn passes(self) -> bool {
        matches!(self, Self::Exact | Self::Permitted)
    }

    /// Whether the kernel was judged and not found right.
    pub fn fails(self) -> bool {
        !self.passes() && self != Self::Unsupported
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What a manifest's `[[known]]` entries say about a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expectation {
    /// No entry covers the job.
    Pass,
    /// An entry covers the job.
    Failure {
        /// Whether the job's result is the failure that the entry records.
        as_recorded: bool,
    },
}

/// A verdict after known failures, most urgent first.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Failed, and not in a way that is recorded as known.
    Fail,
    /// Recorded as a known failure, but passed.
    UnexpectedPass,
    /// Not judged. The default, so that a blank record is no pass.
    #[default]
    Unsupported,
    /// Failed as recorded.
    Known,
    /// Passed.
    Pass,
}

impl Outcome {
    /// Every outcome, most urgent first.
    pub const ALL: [Self; 5] =
        [Self::Fail, Self::UnexpectedPass, Self::Unsupported, Self::Known, Self::Pass];

    /// Joins a verdict with what was expected of the job.
    pub fn of(verdict: Verdict, expectation: Expectation) -> Self {
        match (verdict, expectation) {
            (Verdict::Unsupported, _) => Self::Unsupported,
            (Verdict::Exact | Verdict::Permitted, Expectation::Pass) => Self::Pass,
            (Verdict::Exact | Verdict::Permitted, Expectation::Failure { .. }) => {
                Self::UnexpectedPass
            }
            (_, Expectation::Failure { as_recorded: true }) => Self::Known,
            (_, Expectation::Failure { as_recorded: false } | Expectation::Pass) => Self::Fail,
        }
    }

    /// The name in `results.json`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::UnexpectedPass => "unexpected-pass",
            Self::Unsupported => "unsupported",
            Self::Known => "known",
            Self::Pass => "pass",
        }
    }

    /// Whether this outcome makes a run exit with 1.
    pub fn fails(self) -> bool {
        matches!(self, Self::Fail | Self::UnexpectedPass)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The exit codes of `qconform`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// Every job passed, or failed as recorded.
    Passed = 0,
    /// A kernel failed, or a known failure passed.
    Failed = 1,
    /// Something could not be judged.
    NotJudged = 2,
}

impl Exit {
    /// The process's exit code.
    pub fn code(self) -> u8 {
        self as u8
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}
