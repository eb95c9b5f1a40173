//! The built-in kernels, unpacked so that they load like anyone's.

use std::fs;
use std::path::{Path, PathBuf};

use qconform_reports::{FileError, write_atomic};
use tempfile::TempDir;
use xxhash_rust::xxh3::Xxh3;

use crate::cache;
use crate::error::{Error, Result};

/// A folder that holds the built-in kernels and their manifests.
pub(super) enum BuiltIn {
    Cached(PathBuf),
    /// For a machine whose cache cannot be written.
    Temporary(TempDir),
}

impl BuiltIn {
    pub fn unpack() -> Result<Self> {
        let mut digest = Xxh3::new();
        for (name, text) in qconform_kernels::files() {
            digest.update(format!("{name}\0{text}\0").as_bytes());
        }
        let cached =
            cache::folder("kernels").map(|all| all.join(format!("{:016x}", digest.digest())));
        if let Some(folder) = cached.filter(|folder| fill(folder).is_ok()) {
            return Ok(Self::Cached(folder));
        }
        let folder = TempDir::with_prefix("qconform-kernels-")
            .map_err(Error::io("unpack the built-in kernels in", &std::env::temp_dir()))?;
        fill(folder.path())?;
        Ok(Self::Temporary(folder))
    }

    pub fn folder(&self) -> &Path {
        match self {
            Self::Cached(folder) => folder,
            Self::Temporary(folder) => folder.path(),
        }
    }
}

/// Every run checks every file. That fixes a cache that was edited or half cleaned, and lets runs
/// that start together each see the whole set.
fn fill(folder: &Path) -> Result<(), FileError> {
    for (name, text) in qconform_kernels::files() {
        let path = folder.join(name);
        if !fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
            write_atomic(&path, text.as_bytes())?;
        }
    }
    Ok(())
}
