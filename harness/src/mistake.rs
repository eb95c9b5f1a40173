//! A user's mistake, and the place in their file that it points to.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A stretch of a manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub file: PathBuf,
    pub span: Range<usize>,
}

/// A value, with the place where a manifest gives it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Placed<T> {
    pub value: T,
    pub place: Option<Place>,
}

/// Bad input: nothing can be judged until the user mends it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mistake {
    pub message: String,
    pub place: Option<Place>,
    pub help: Option<String>,
}

impl Mistake {
    pub fn new(message: impl Into<String>, place: Option<&Place>) -> Self {
        Self { message: message.into(), place: place.cloned(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}
