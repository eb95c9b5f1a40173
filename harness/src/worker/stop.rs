//! The ways in which a request can end without an answer.

use std::fmt;
use std::process::ExitStatus;
use std::time::Duration;

use qconform_reports::Verdict;

use crate::case::Shape;
use crate::clock::Phase;
use crate::error::Error;
use crate::input_error::InputError;
use crate::job::SubjectKind;
use crate::process::was_killed;

/// About what a worker holds without any buffers.
const IDLE_BYTES: u64 = 32 << 20;

/// Why a request got no answer.
#[derive(Debug)]
pub(crate) enum NoAnswer {
    /// The worker says why it cannot be done, and lives on.
    Refused(InputError),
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
    /// The shape of the last launch.
    pub shape: Option<Box<Shape>>,
}

#[derive(Debug)]
pub(crate) enum Cause {
    Ended(Option<ExitStatus>),
    /// It sent something that is not a message.
    Garbled(String),
    TimeLimit(Duration),
    /// `buffers` is the size of the largest launch so far.
    MemoryLimit {
        limit: u64,
        buffers: u64,
    },
    /// Our own code panicked.
    Panicked,
}

impl Death {
    /// The verdict on the job, or `None` if this says nothing about the code under test.
    ///
    /// `on_cpu` says whether a kernel runs on the host's cores, and so inside the worker.
    pub fn verdict(&self, kind: SubjectKind, on_cpu: bool) -> Option<Verdict> {
        // Between calls only our own code runs. Other code can have harmed it only from inside.
        if self.phase == Phase::Host && (kind.runs_apart() || !on_cpu) {
            return None;
        }
        match self.cause {
            Cause::Panicked => None,
            Cause::Ended(_) if self.came_from_outside() || self.lacked_memory() => None,
            // A right function may well take many times the size of its arrays.
            Cause::MemoryLimit { .. } if kind.is_served() => None,
            Cause::MemoryLimit { limit, buffers } => {
                // A kernel cannot allocate, though its compiler can. A decoder can, and is blamed
                // if the limit had room for the buffers and the case that they were filled from.
                let is_to_blame = match kind.backend().is_some() {
                    true => self.phase == Phase::Build,
                    false => {
                        self.phase != Phase::Host && limit / 2 > buffers.saturating_add(IDLE_BYTES)
                    }
                };
                is_to_blame.then_some(Verdict::Crashed)
            }
            Cause::TimeLimit(_) => Some(Verdict::TimedOut),
            Cause::Ended(_) | Cause::Garbled(_) => Some(Verdict::Crashed),
        }
    }

    pub fn came_from_outside(&self) -> bool {
        matches!(self.cause, Cause::Ended(Some(status)) if was_killed(status))
    }

    /// Rust and C++ abort with these words when the system refuses an allocation.
    fn lacked_memory(&self) -> bool {
        let words = ["memory allocation of ", "std::bad_alloc", "LLVM ERROR: out of memory"];
        words.iter().any(|words| self.log.contains(words))
    }

    /// One sentence, without the log.
    pub fn summary(&self) -> String {
        let (during, flag) = match self.phase {
            Phase::Build => (" during the build", " (--build-timeout)"),
            Phase::Launch => (" during a launch", " (--timeout)"),
            Phase::Host => ("", ""),
        };
        match &self.cause {
            Cause::Ended(Some(status)) if was_killed(*status) => {
                format!("the worker was killed from outside, or for lack of memory, with {status}")
            }
            Cause::Ended(_) if self.lacked_memory() => format!(
                "the system refused the worker memory{during}; close other programs, or lower --jobs"
            ),
            Cause::Panicked => {
                format!("the worker met a bug in qconform{during}; please report it")
            }
            Cause::Ended(Some(status)) => format!("the worker died{during}, with {status}"),
            Cause::Ended(None) => format!("the worker died{during}"),
            Cause::Garbled(why) => format!("the worker's reply was damaged{during}: {why}"),
            Cause::TimeLimit(limit) => format!("the time limit of {limit:?}{flag} ran out{during}"),
            Cause::MemoryLimit { limit, .. } => {
                format!("the worker took over {} MiB (--memory-limit){during}", limit >> 20)
            }
        }
    }
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{}\n{}", self.summary(), self.log).trim_end())
    }
}

impl From<NoAnswer> for Error {
    fn from(stop: NoAnswer) -> Self {
        match stop {
            NoAnswer::Refused(error) => error.into(),
            NoAnswer::Died(death) => Self::new(death),
            NoAnswer::Cancelled => Self::new("interrupted"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_death_is_blamed_only_on_code_that_can_have_caused_it() {
        use crate::backend::Backend::{Opencl, Vulkan};
        use Phase::{Build, Host, Launch};
        use SubjectKind::{Kernel, Library, Program};

        let over = |limit: u64| Cause::MemoryLimit { limit: limit << 20, buffers: 100 << 20 };
        for (cause, phase, kind, on_cpu, log, is_blamed) in [
            (Cause::Ended(None), Launch, Kernel(Vulkan), false, "", true),
            (Cause::Ended(None), Host, Kernel(Vulkan), false, "", false),
            (Cause::Ended(None), Host, Program, true, "", false),
            (Cause::Ended(None), Host, Kernel(Opencl), true, "", true),
            (
                Cause::Ended(None),
                Launch,
                Kernel(Opencl),
                true,
                "memory allocation of 9 bytes failed",
                false,
            ),
            (over(1536), Build, Kernel(Vulkan), true, "", true),
            (over(1536), Launch, Kernel(Vulkan), true, "", false),
            (over(1536), Launch, Library, true, "", true),
            (over(200), Launch, Library, true, "", false),
        ] {
            let death = Death { cause, phase, log: log.into(), shape: None };
            assert_eq!(death.verdict(kind, on_cpu).is_some(), is_blamed, "{kind:?} {death:?}");
        }
    }
}
