//! Writes blocks and their decoded values to a folder, for test suites that do not run qconform.

mod index;
#[doc(hidden)]
pub mod internal;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use qconform_reference::{Scheme, fast};
use rayon::prelude::*;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::{Coverage, GENERATOR_VERSION, Profile, Reach, Seen, Suite, SuiteKind, suites};
pub use index::{CoverageEntry, FileEntry, Index, SchemeEntry, SuiteEntry};

/// The version of `index.json`.
pub const FORMAT: u32 = 1;

const CHUNK_ELEMENTS: usize = 1 << 20;
const GB: u64 = 1_000_000_000;
/// Far above the default profile. All of the exhaustive one would fill most disks.
const MAX_BYTES: u64 = 100 * GB;

/// Why no vectors were written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// A file or the folder could not be written.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    /// The files would have this many bytes.
    #[error("these vectors would take {} GB, over the limit of {} GB; choose fewer schemes or a smaller profile", .0.div_ceil(GB), MAX_BYTES / GB)]
    TooLarge(u64),
    /// The caller asked to stop.
    #[error("interrupted; no file was changed")]
    Interrupted,
}

/// Writes `<scheme>.blocks` and `<scheme>.f32` for each scheme, and `index.json`.
///
/// Nothing is replaced until every file is complete, and setting `stop` before then leaves no trace.
/// Undefined scales are left out, since they have no right answer. Whatever has one of those names
/// is replaced.
pub fn write(
    dir: &Path,
    schemes: &[&'static Scheme],
    profile: Profile,
    seed: u64,
    stop: &AtomicBool,
) -> Result<Index, ExportError> {
    let plan: Vec<_> = schemes.iter().map(|&s| (s, exported_suites(s, profile, seed))).collect();
    let mut bytes = 0;
    for (scheme, suites) in &plan {
        let blocks: u64 = suites.iter().map(Suite::len).sum();
        bytes += blocks * (scheme.block_bytes + size_of::<f32>() * scheme.block_len) as u64;
    }
    if bytes > MAX_BYTES {
        return Err(ExportError::TooLarge(bytes));
    }

    fs::create_dir_all(dir).map_err(at(dir))?;
    let written = plan.par_iter().map(|(scheme, suites)| write_scheme(dir, scheme, suites, stop));
    let (schemes, files): (Vec<_>, Vec<_>) = written.collect::<Result<_, _>>()?;
    let index = Index { format: FORMAT, generator: GENERATOR_VERSION, profile, seed, schemes };

    let mut index_file = Pending::new(dir, internal::INDEX.into())?;
    let json = serde_json::to_string_pretty(&index).expect("an index is plain data");
    index_file.append(format!("{json}\n").as_bytes())?;
    for file in files.into_iter().flatten().chain([index_file]) {
        file.temporary.persist(&file.path).map_err(|error| at(&file.path)(error.error))?;
    }
    Ok(index)
}

fn exported_suites(scheme: &'static Scheme, profile: Profile, seed: u64) -> Vec<Suite> {
    let mut suites = suites(scheme, profile, seed);
    suites.retain(|suite| suite.kind() != SuiteKind::Undefined);
    suites
}

/// The elements of whole blocks, as little-endian f32.
fn decoded(scheme: &'static Scheme, blocks: &[u8]) -> Vec<u8> {
    let mut elements = vec![0.0; blocks.len() / scheme.block_bytes * scheme.block_len];
    fast::decode(scheme, blocks, &mut elements);
    elements.iter().flat_map(|element| element.to_le_bytes()).collect()
}

fn write_scheme(
    dir: &Path,
    scheme: &'static Scheme,
    suites: &[Suite],
    stop: &AtomicBool,
) -> Result<(SchemeEntry, [Pending; 2]), ExportError> {
    let [input, expected] = internal::file_names(scheme).map(|name| Pending::new(dir, name));
    let (mut input, mut expected) = (input?, expected?);
    let mut coverage = Coverage::new(scheme, Reach::Elements);
    let (mut entries, mut total) = (Vec::new(), 0);
    let step = CHUNK_ELEMENTS / scheme.block_len;
    for suite in suites {
        entries.push(SuiteEntry { name: suite.name().into(), first: total, blocks: suite.len() });
        total += suite.len();
        for first in (0..suite.len()).step_by(step) {
            if stop.load(Ordering::Relaxed) {
                return Err(ExportError::Interrupted);
            }
            let blocks = suite.blocks(first..suite.len().min(first + step as u64));
            coverage.observe(&blocks, Seen::All);
            input.append(&blocks)?;
            expected.append(&decoded(scheme, &blocks))?;
        }
    }
    let coverage = (coverage.summary().into_iter())
        .map(|c| CoverageEntry { family: c.family.into(), seen: c.seen, total: c.total })
        .collect();
    let entry = SchemeEntry {
        scheme: scheme.name.into(),
        ggml_id: scheme.ggml_id,
        block_len: scheme.block_len,
        block_bytes: scheme.block_bytes,
        blocks: total,
        input: input.entry(),
        expected: expected.entry(),
        suites: entries,
        coverage,
    };
    Ok((entry, [input, expected]))
}

/// A file being written under a temporary name, which is removed if it is dropped.
struct Pending {
    name: String,
    path: PathBuf,
    temporary: NamedTempFile,
    digest: Sha256,
    bytes: u64,
}

impl Pending {
    fn new(dir: &Path, name: String) -> Result<Self, ExportError> {
        let path = dir.join(&name);
        // Opened as any other file, so that it gets the usual permissions.
        let create = |path: &Path| fs::File::create_new(path);
        let temporary = tempfile::Builder::new().make_in(dir, create).map_err(at(&path))?;
        Ok(Self { name, path, temporary, digest: Sha256::new(), bytes: 0 })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), ExportError> {
        self.digest.update(bytes);
        self.bytes += bytes.len() as u64;
        self.temporary.as_file_mut().write_all(bytes).map_err(at(&self.path))
    }

    fn entry(&self) -> FileEntry {
        let sha256 = hex(self.digest.clone());
        FileEntry { file: self.name.clone(), bytes: self.bytes, sha256 }
    }
}

fn hex(digest: Sha256) -> String {
    digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn at(path: &Path) -> impl Fn(io::Error) -> ExportError {
    move |cause| ExportError::Write(path.to_owned(), cause)
}
