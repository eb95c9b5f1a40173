//! The reasons for which a GGUF file is refused.

use std::path::{Path, PathBuf};

/// A GGUF file that cannot be used. The message names the file, the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct GgufError {
    path: PathBuf,
    problem: Problem,
}

impl GgufError {
    pub(super) fn new(path: &Path, problem: Problem) -> Self {
        Self { path: path.to_owned(), problem }
    }
}

/// Names from the file are printed with `{:?}`, so that control characters stay text.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("not a regular file")]
    NotAFile,
    #[error("not a GGUF file: it starts with \"{}\", not \"GGUF\"", .0.escape_ascii())]
    Magic([u8; 4]),
    #[error("the file is big-endian; only little-endian GGUF files are supported")]
    BigEndian,
    #[error("GGUF version {0} is not supported, only versions 2 and 3")]
    Version(u32),
    #[error(
        "truncated or damaged: {place} needs {needed} bytes at byte {at}, but the file ends at byte {len}"
    )]
    Truncated { place: String, at: u64, needed: u128, len: u64 },
    #[error("{place}, before byte {at}: {what} is {found}, over the limit of {limit}")]
    Limit { place: String, at: u64, what: &'static str, found: u64, limit: u64 },
    #[error("{place}, before byte {at}: {cause}")]
    Invalid { place: String, at: u64, cause: String },
    #[error("tensor {name:?}: offset {offset} is not a multiple of the alignment, {alignment}")]
    Misaligned { name: String, offset: u64, alignment: u64 },
    #[error(
        "cannot tell where the data starts: this part states no alignment, and its length fits neither the first part's, {0}, nor the default, {1}; it may be truncated"
    )]
    UnknownAlignment(u64, u64),
    #[error("the data of tensors {0:?} and {1:?} overlap: a shape, type or offset is wrong")]
    Overlap(String, String),
    #[error("there are two tensors named {0:?}")]
    Duplicate(String),
    #[error("{0}")]
    Split(String),
    #[error("the file has been truncated since it was opened")]
    Shrunk,
}
