//! Why a command could not do its work. Every error is exit code 2; a wrong kernel is no error.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use qconform_reports::FileError;

use crate::input_error::InputError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why nothing could be judged: bad input, or a machine that lacks something.
#[derive(thiserror::Error)]
#[error(transparent)]
pub struct Error(Kind);

/// `unwrap` in a test shows this, so it is the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Debug, thiserror::Error)]
enum Kind {
    #[error("{0}")]
    Message(String),
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{0}")]
    InputError(Box<InputError>),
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

    /// The file that has to be fixed, where one is known.
    pub(crate) fn file(&self) -> Option<&Path> {
        match &self.0 {
            Kind::Io { path, .. } => Some(path),
            Kind::InputError(error) => Some(&error.place.as_ref()?.file),
            Kind::Message(_) | Kind::File(_) => None,
        }
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self(Kind::InputError(Box::new(error)))
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self(Kind::File(error))
    }
}

/// Paths reach a worker as JSON, which holds only text.
pub(crate) fn require_utf8(path: &Path) -> Result<()> {
    match path.to_str() {
        Some(_) => Ok(()),
        None => {
            Err(Error::new(format!("the path {path:?} is not UTF-8; rename it, or use another")))
        }
    }
}

/// A list for a message, which stays short: `a, b, c, d, e and 7 more`.
pub(crate) fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}
