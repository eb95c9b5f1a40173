//! Why a command could not do its work. Every error is exit code 2; a wrong kernel is no error.

use std::io;
use std::path::{Path, PathBuf};

use qconform_reports::FileError;

use crate::mistake::Mistake;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why nothing could be judged: bad input, or a machine that lacks something.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Kind);

#[derive(Debug, thiserror::Error)]
enum Kind {
    #[error("{0}")]
    Message(String),
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{0:?}")]
    Mistake(Box<Mistake>),
    #[error(transparent)]
    File(FileError),
}

impl Error {
    pub(crate) fn new(message: impl ToString) -> Self {
        Self(Kind::Message(message.to_string()))
    }

    /// For `map_err`: `Error::io("read", path)` reads "cannot read PATH: CAUSE".
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self(Kind::Io { action, path: path.to_owned(), cause })
    }
}

impl From<Mistake> for Error {
    fn from(mistake: Mistake) -> Self {
        Self(Kind::Mistake(Box::new(mistake)))
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self(Kind::File(error))
    }
}
