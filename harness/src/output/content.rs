//! Tells the files that qconform wrote from the user's, by what they hold.
//!
//! No list of our files is kept, so one that was copied, or comes from an earlier release, is known too.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use qconform_reference::Scheme;
use qconform_reports::internal::RunRecord;
use qconform_vectors::export;

use crate::error::Error;

/// How much of a file's start is looked at.
const HEAD_BYTES: usize = 4096;

/// What an output holds.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    Page,
    Results,
    Junit,
    Summary,
    /// The `index.json` of exported vectors.
    Index,
    /// One of a scheme's two files of exported vectors.
    Vectors(&'static Scheme),
    /// Decoded f32 values.
    Elements,
    /// A first manifest. It is the user's as soon as it is written.
    Manifest,
}

impl Content {
    /// What chose the output's path, for messages.
    pub(super) fn flag(self) -> &'static str {
        match self {
            Self::Junit => "--junit",
            Self::Summary => "--summary",
            Self::Manifest => "init",
            Self::Page | Self::Results | Self::Index | Self::Vectors(_) | Self::Elements => "--out",
        }
    }

    pub(super) fn refusal(self, path: &Path) -> Error {
        let problem = match self {
            Self::Manifest => {
                return Error::new(format!(
                    "{} exists already, and is left as it is",
                    path.display()
                ));
            }
            Self::Page | Self::Results | Self::Index => "is not from qconform",
            Self::Junit => "is not a JUnit file from qconform",
            Self::Summary => "is not a summary from qconform",
            Self::Vectors(_) => "is not from qconform, or has been changed",
            Self::Elements => "does not look like decoded f32 values",
        };
        Error::new(format!(
            "{} {problem}; move it, or choose another {}",
            path.display(),
            self.flag()
        ))
    }

    /// Whether an existing file is blank, as from `mktemp`, or an earlier output of this kind.
    pub(super) fn may_replace(self, path: &Path) -> io::Result<bool> {
        let mut head = Vec::new();
        File::open(path)?.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        if head.len() < HEAD_BYTES && head.trim_ascii().is_empty() {
            return Ok(true);
        }
        let text = String::from_utf8_lossy(&head);
        let text = text.trim_start_matches('\u{feff}');
        Ok(match self {
            Self::Page => text.starts_with("<!DOCTYPE html>") && text.contains("<title>qconform: "),
            // The start is enough for one that is cut short, or from a newer release.
            Self::Results => {
                let keys = [",\"version\":\"", ",\"generator\":", ",\"allow_unsupported\":"];
                text.starts_with("{\"format\":") && keys.iter().all(|key| text.contains(key))
                    || RunRecord::read(path).is_ok()
            }
            Self::Junit => text.split_once("?>").is_some_and(|(declaration, rest)| {
                declaration.starts_with("<?xml")
                    && rest.trim_start().starts_with("<testsuites name=\"qconform\"")
            }),
            Self::Summary => matches!(
                text.lines().next().and_then(|line| line.strip_prefix("## qconform: ")),
                Some("passed" | "failed" | "not judged")
            ),
            Self::Index => export::internal::is_index(path),
            Self::Vectors(scheme) => export::internal::is_exported(path, scheme),
            Self::Elements => path.metadata()?.len() % 4 == 0 && are_elements(&head),
            Self::Manifest => false,
        })
    }
}

/// Raw floats have no signature, but they are not text, and their magnitudes are those of weights.
/// Within a few words, a header or a quantised block has one that is not: GGUF's version is 4e-45.
fn are_elements(head: &[u8]) -> bool {
    let is_text = !head.contains(&0)
        && str::from_utf8(head).map_or_else(|error| error.error_len().is_none(), |_| true);
    let is_element = |word: &[u8; 4]| {
        let value = f32::from_le_bytes(*word);
        // BF16 and MXFP4 have every magnitude, but nothing in the low 16 bits.
        word[..2] == [0, 0] || !value.is_finite() || (1e-20..1e13).contains(&value.abs())
    };
    !is_text && head.as_chunks().0.iter().all(is_element)
        || export::internal::starts_as_f32_vectors(head)
}

/// Whether the file at `path` has the bytes of `new`.
pub(super) fn is_same(new: &mut File, path: &Path) -> io::Result<bool> {
    let old = File::open(path)?;
    if old.metadata()?.len() != new.metadata()?.len() {
        return Ok(false);
    }
    new.rewind()?;
    let (mut old, mut new, mut other) = (BufReader::new(old), BufReader::new(new), Vec::new());
    loop {
        let chunk = old.fill_buf()?;
        other.resize(chunk.len(), 0);
        new.read_exact(&mut other)?;
        if chunk.is_empty() || chunk != other {
            return Ok(chunk.is_empty());
        }
        old.consume(other.len());
    }
}
