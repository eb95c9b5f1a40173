//! The ways in which a request can end without an answer.

use std::fmt;
use std::process::ExitStatus;
use std::time::Duration;

use qconform_reports::Verdict;

use super::{os, serve};
use crate::check::Phase;
use crate::error::Error;
use crate::mistake::Mistake;

/// Why a request got no answer.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The worker says why it cannot be done, and lives on.
    Refused(Mistake),
    Died(Death),
    /// The run is being given up.
    Cancelled,
}

/// The end of a worker in the middle of a request.
#[derive(Debug)]
pub(crate) struct Death {
    pub cause: Cause,
    pub phase: Phase,
    /// What it printed during the request.
    pub log: String,
}

#[derive(Debug)]
pub(crate) enum Cause {
    Ended(Option<ExitStatus>),
    /// It sent something that is not a message.
    Garbled(String),
    TimeLimit(Duration),
    MemoryLimit(u64),
}

impl Death {
    /// The verdict on the job, or `None` if this says nothing about its kernel.
    pub fn verdict(&self) -> Option<Verdict> {
        match self.cause {
            Cause::Ended(Some(status)) if os::was_killed(status) || self.is_our_bug() => None,
            Cause::TimeLimit(_) => Some(Verdict::TimedOut),
            Cause::Ended(_) | Cause::Garbled(_) | Cause::MemoryLimit(_) => Some(Verdict::Crashed),
        }
    }

    fn is_our_bug(&self) -> bool {
        self.phase == Phase::Host
            && matches!(self.cause, Cause::Ended(Some(status)) if status.code() == Some(serve::PANICKED))
    }

    /// One sentence, without the log.
    pub fn summary(&self) -> String {
        let (during, flag) = match self.phase {
            Phase::Build => (" during the build", " (--build-timeout)"),
            Phase::Launch => (" during a launch", " (--timeout)"),
            Phase::Host => ("", ""),
        };
        match &self.cause {
            Cause::Ended(Some(status)) if os::was_killed(*status) => {
                format!("the worker was killed from outside, or for lack of memory, with {status}")
            }
            Cause::Ended(_) if self.is_our_bug() => "the worker met a bug in qconform".to_owned(),
            Cause::Ended(Some(status)) => format!("the worker died{during}, with {status}"),
            Cause::Ended(None) => format!("the worker died{during}"),
            Cause::Garbled(why) => format!("the worker's reply was damaged{during}: {why}"),
            Cause::TimeLimit(limit) => format!("the time limit of {limit:?}{flag} ran out{during}"),
            Cause::MemoryLimit(bytes) => {
                format!("the worker took over {} MiB (--memory-limit){during}", bytes >> 20)
            }
        }
    }
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{}\n{}", self.summary(), self.log).trim_end())
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Refused(mistake) => mistake.into(),
            Stop::Died(death) => Self::new(death),
            Stop::Cancelled => Self::new("interrupted"),
        }
    }
}
