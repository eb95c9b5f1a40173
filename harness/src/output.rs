//! The guard through which every command writes, so that no file of the user's is replaced.
//!
//! A command claims all its outputs before it does any work. A claim is refused if the path is also
//! an input or another output, or if a file is there that an earlier command of ours did not write.

mod content;
mod destination;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use qconform_reports::write_atomic_with;

pub(crate) use self::content::Content;
use self::destination::Destination;
use crate::error::{Error, Result};

/// The files that one command reads and writes, each by its one real name.
pub(crate) struct Guard {
    inputs: Vec<PathBuf>,
    outputs: Vec<Output>,
}

/// A path that may be written.
#[derive(Clone)]
pub(crate) struct Output {
    /// As the user gave it.
    path: PathBuf,
    destination: Destination,
    content: Content,
}

impl Guard {
    pub fn new(inputs: impl IntoIterator<Item = PathBuf>) -> Self {
        let inputs = inputs.into_iter().filter_map(|input| input.canonicalize().ok());
        Self { inputs: inputs.filter(|input| input.is_file()).collect(), outputs: Vec::new() }
    }

    pub fn claim(&mut self, path: &Path, content: Content) -> Result<Output> {
        let destination = Destination::of(path).map_err(Error::io("write", path))?;
        let output = Output { path: path.to_owned(), destination, content };
        let (flag, shown, real) = (content.flag(), path.display(), output.destination.real_name());
        if self.inputs.contains(&real) {
            return Err(Error::new(format!("{flag} would replace the input {shown}")));
        }
        let clashes = |other: &&Output| {
            other.destination.real_name() == real && !(other.is_stream() && output.is_stream())
        };
        if let Some(other) = self.outputs.iter().find(clashes) {
            let other = other.content.flag();
            return Err(Error::new(format!("{other} and {flag} would both write {shown}")));
        }
        self.outputs.push(output.clone());
        // Elements get a second chance once they are written: see `replace`.
        if !matches!(content, Content::Elements) && !output.is_free()? {
            return Err(content.refusal(path));
        }
        Ok(output)
    }
}

impl Output {
    /// Whether each write adds to what is there, so that only a last version should be written.
    pub fn is_stream(&self) -> bool {
        !matches!(self.destination, Destination::File(_))
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.write_with(|file| file.write_all(bytes).map_err(Error::io("write", &self.path)))
    }

    /// Adds what `fill` writes to a stream, or replaces a file with it atomically.
    pub fn write_with<T>(&self, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        let failed = Error::io("write", &self.path);
        let mut stream: Box<dyn Write> = match &self.destination {
            Destination::File(real) => return self.replace(real, fill),
            Destination::Stdout(_) => Box::new(io::stdout()),
            Destination::Stderr(_) => Box::new(io::stderr()),
            Destination::Stream(real) => {
                let opened = File::options().append(true).create(true).open(real);
                Box::new(opened.map_err(Error::io("write", &self.path))?)
            }
        };
        let filled = fill(&mut stream)?;
        stream.flush().map_err(failed)?;
        Ok(filled)
    }

    /// The new file gets the old one's name, so a link to it stays a link, and its other hard links
    /// keep what they held.
    fn replace<T>(&self, real: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        write_atomic_with(if self.path.is_symlink() { real } else { &self.path }, |new| {
            let filled = fill(new)?;
            // Asked again, because a run is long and the user may have saved a file here since.
            // One that has the very bytes of the new file loses nothing, whoever wrote it.
            if self.is_free()? || content::is_same(new, real).is_ok_and(|same| same) {
                Ok(filled)
            } else {
                Err(self.content.refusal(&self.path))
            }
        })
    }

    /// Removes an earlier command's file, where that is better than to leave it out of date.
    pub fn remove(&self) -> Result<()> {
        match &self.destination {
            Destination::File(real) if real.exists() && self.is_free()? => {
                fs::remove_file(real).map_err(Error::io("remove", &self.path))
            }
            _ => Ok(()),
        }
    }

    /// Whether writing here loses nothing of the user's.
    fn is_free(&self) -> Result<bool> {
        match &self.destination {
            Destination::File(real) if real.exists() => {
                self.content.may_replace(real).map_err(Error::io("read", &self.path))
            }
            _ => Ok(true),
        }
    }
}
