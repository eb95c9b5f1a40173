//! Why a build or a launch gave no result.

use crate::input_error::InputError;

/// Why there is no output to judge.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The shape is past a limit of the device.
    Limit(String),
    /// The shape gives a value that the kernel cannot be passed. A smaller shape may not.
    Unfit(InputError),
    Input(InputError),
    Failure(Failure),
}

/// What went wrong in a compiler, a driver or the code under test.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The compiler's words, with places in the user's own files.
    #[error("{0}")]
    Build(String),
    /// The device or its compiler lacks the named feature or limit.
    #[error("{0}")]
    Unsupported(String),
    /// The driver reported an error, the device was lost, or the program failed.
    #[error("{0}")]
    Crashed(String),
    /// The device or the host has no memory for a launch's buffers. A smaller launch may still run.
    #[error("{0}")]
    Memory(String),
    /// A program's answer has the wrong length.
    #[error("{0}")]
    Answer(String),
    /// A program that stays gave a bad reply, or a result that cannot be the output.
    #[error("{0}")]
    Reply(String),
    /// The user's error, or the machine's, and not the kernel's: no such entry point, no `glslc`.
    #[error("{0}")]
    Usage(String),
}

impl Stop {
    /// The reason alone, without its place.
    pub fn words(&self) -> String {
        match self {
            Self::Limit(why) => why.clone(),
            Self::Unfit(error) | Self::Input(error) => error.message.clone(),
            Self::Failure(failure) => failure.to_string(),
        }
    }
}

impl From<InputError> for Stop {
    fn from(error: InputError) -> Self {
        Self::Input(error)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl Failure {
    /// For an allocation of our own that failed, with the words of whoever refused it.
    pub fn no_memory(why: impl std::fmt::Display) -> Self {
        Self::Memory(format!(
            "there is no memory for qconform's buffers: {why}; close other programs, lower --jobs, \
             or use --profile quick"
        ))
    }
}
