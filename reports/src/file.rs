//! Reading and writing `results.json`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::{Expectation, FORMAT, Outcome, Run, RunRecord};

/// The largest `results.json` that is read. 2,000 jobs with 200 failures take under 20 MiB.
const MAX_BYTES: u64 = 256 << 20;

/// Why a file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum FileError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} is damaged, or not a qconform results file: {cause}", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "{} has format {format}, from a newer qconform; this one reads format {FORMAT}",
        path.display()
    )]
    Newer { path: PathBuf, format: u64 },
    #[error("{} is over the limit of {} MiB", path.display(), MAX_BYTES >> 20)]
    TooLarge { path: PathBuf },
}

impl RunRecord {
    /// Reads a `results.json` of this or any earlier format.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| FileError::Read { path: path.into(), cause })?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(FileError::TooLarge { path: path.into() });
        }
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let damaged = |cause: String| FileError::Damaged { path: path.into(), cause };

        // The version is read alone first: a newer file need not have the rest of our shape.
        #[derive(Deserialize)]
        #[serde(expecting = "an object with a `format` key")]
        struct Header {
            format: u64,
        }
        let Header { format } =
            serde_json::from_slice(json).map_err(|error| damaged(error.to_string()))?;
        if format > FORMAT.into() {
            return Err(FileError::Newer { path: path.into(), format });
        }
        // `Run` flattens nothing, so its complaint has the more exact place.
        let run: Self = serde_json::from_slice(json).map_err(|error| {
            damaged(serde_json::from_slice::<Run>(json).err().unwrap_or(error).to_string())
        })?;
        run.check().map_err(damaged)?;
        Ok(run)
    }

    /// What `results.json` holds.
    pub fn json(&self) -> serde_json::Result<Vec<u8>> {
        let mut json = serde_json::to_vec(self)?;
        json.push(b'\n');
        Ok(json)
    }

    /// Replaces `path` with this record, atomically.
    pub fn write(&self, path: &Path) -> Result<(), FileError> {
        let json = self
            .json()
            .map_err(|error| FileError::Write { path: path.into(), cause: error.into() })?;
        write_atomic(path, &json)
    }

    /// Writes `results.json` and `index.html` into `out`, each atomically.
    pub fn write_folder(&self, out: &Path) -> Result<(), FileError> {
        write_atomic(&out.join("index.html"), crate::internal::html(self).as_bytes())?;
        self.write(&out.join("results.json"))
    }

    /// Refuses what no run writes, and what would let a failure through as a pass.
    fn check(&self) -> Result<(), String> {
        if self.format == 0 {
            return Err("there is no format 0".to_owned());
        }
        if let Some(shard) = &self.shard
            && !(1..=shard.count).contains(&shard.index)
        {
            return Err(format!("there is no shard {}/{}", shard.index, shard.count));
        }
        let expectations = [Expectation::Pass, Expectation::Failure { as_recorded: true }];
        for job in &self.results {
            let possible = expectations.map(|expected| Outcome::of(job.verdict, expected));
            if !possible.contains(&job.outcome) || job.verdict.passes() && job.mismatches > 0 {
                return Err(format!(
                    "job {:?} cannot have verdict `{}`, outcome `{}` and {} mismatches",
                    job.id, job.verdict, job.outcome, job.mismatches
                ));
            }
        }
        Ok(())
    }
}

/// Replaces `path` with `bytes`, so that a reader sees the old file or the new and never a part.
///
/// Missing folders are made. A link is written through, and so is a device such as `/dev/stdout`.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    write_atomic_with(path, |file| {
        file.write_all(bytes).map_err(|cause| FileError::Write { path: path.into(), cause })
    })
}

/// As [`write_atomic`], for what `fill` writes. If it fails, the old file stays.
pub fn write_atomic_with<T, E: From<FileError>>(
    path: &Path,
    fill: impl FnOnce(&mut File) -> Result<T, E>,
) -> Result<T, E> {
    let failed = |cause| FileError::Write { path: path.into(), cause };
    if path.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
        return fill(&mut File::create(path).map_err(failed)?);
    }
    let path = std::path::absolute(path).map_err(failed)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder).map_err(failed)?;
    // `File::create_new` respects the umask; tempfile's own files are for their owner alone.
    let mut file = tempfile::Builder::new()
        .prefix(".qconform-")
        .make_in(folder, |name| File::create_new(name))
        .map_err(failed)?;
    let filled = fill(file.as_file_mut())?;
    file.persist(&path).map_err(|error| failed(error.error))?;
    Ok(filled)
}
