//! Writes blocks and their decoded values to a folder, for test suites that do not run qconform.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use qconform_reference::{Scheme, fast};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::{Coverage, GENERATOR_VERSION, Profile, Reach, Seen, SuiteKind, suites};

/// The version of `index.json`.
pub const FORMAT: u32 = 1;

const CHUNK_ELEMENTS: usize = 1 << 20;

/// The contents of `index.json`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Index {
    /// The version of this layout.
    pub format: u32,
    /// The [`GENERATOR_VERSION`] that made the blocks.
    pub generator: u32,
    /// The profile that chose them.
    pub profile: Profile,
    /// The seed that made them.
    pub seed: u64,
    /// One for each pair of files.
    pub schemes: Vec<SchemeEntry>,
}

/// The vectors of one scheme.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SchemeEntry {
    /// The scheme's name.
    pub scheme: String,
    /// Its number in a GGUF file.
    pub ggml_id: u32,
    /// Elements in a block.
    pub block_len: usize,
    /// Bytes in a block.
    pub block_bytes: usize,
    /// Blocks in all.
    pub blocks: u64,
    /// The blocks.
    pub input: FileEntry,
    /// Their elements, as little-endian f32.
    pub expected: FileEntry,
    /// Which blocks are which.
    pub suites: Vec<SuiteEntry>,
    /// What a decoder that matches has been tested on.
    pub coverage: Vec<CoverageEntry>,
}

/// A file beside the index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileEntry {
    /// Its name.
    pub file: String,
    /// Its size.
    pub bytes: u64,
    /// Its digest, in hexadecimal.
    pub sha256: String,
}

/// A run of blocks from one suite.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SuiteEntry {
    /// The suite's name.
    pub name: String,
    /// The index of its first block in the file.
    pub first: u64,
    /// How many blocks it has.
    pub blocks: u64,
}

/// The count for one family of stored values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CoverageEntry {
    /// The family's name.
    pub family: String,
    /// Pairs of position and pattern that the vectors test.
    pub seen: u64,
    /// Pairs that there are.
    pub total: u64,
}

/// A file that could not be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct ExportError {
    path: PathBuf,
    cause: io::Error,
}

/// Writes `<scheme>.blocks` and `<scheme>.f32` for each scheme, and `index.json`.
///
/// Nothing is replaced until every file is complete. Undefined scales are left out, since they have
/// no right answer.
pub fn write(
    dir: &Path,
    schemes: &[&'static Scheme],
    profile: Profile,
    seed: u64,
) -> Result<Index, ExportError> {
    fs::create_dir_all(dir).map_err(at(dir))?;
    let written = schemes.par_iter().map(|scheme| write_scheme(dir, scheme, profile, seed));
    let (schemes, files): (Vec<_>, Vec<_>) = written.collect::<Result<_, _>>()?;
    let index = Index { format: FORMAT, generator: GENERATOR_VERSION, profile, seed, schemes };

    let mut index_file = Pending::new(dir, "index.json".into())?;
    let json = serde_json::to_string_pretty(&index).expect("an index is plain data");
    index_file.append(format!("{json}\n").as_bytes())?;
    for file in files.into_iter().flatten().chain([index_file]) {
        file.temporary.persist(&file.path).map_err(|error| at(&file.path)(error.error))?;
    }
    Ok(index)
}

fn write_scheme(
    dir: &Path,
    scheme: &'static Scheme,
    profile: Profile,
    seed: u64,
) -> Result<(SchemeEntry, [Pending; 2]), ExportError> {
    let mut input = Pending::new(dir, format!("{}.blocks", scheme.name))?;
    let mut expected = Pending::new(dir, format!("{}.f32", scheme.name))?;
    let mut coverage = Coverage::new(scheme, Reach::Elements);
    let (mut entries, mut total) = (Vec::new(), 0);
    let step = CHUNK_ELEMENTS / scheme.block_len;
    for suite in suites(scheme, profile, seed) {
        if suite.kind() == SuiteKind::Undefined {
            continue;
        }
        entries.push(SuiteEntry { name: suite.name().into(), first: total, blocks: suite.len() });
        total += suite.len();
        for first in (0..suite.len()).step_by(step) {
            let blocks = suite.blocks(first..suite.len().min(first + step as u64));
            let mut elements = vec![0.0; blocks.len() / scheme.block_bytes * scheme.block_len];
            fast::decode(scheme, &blocks, &mut elements);
            coverage.observe(&blocks, Seen::All);
            input.append(&blocks)?;
            expected.append(&elements.iter().flat_map(|y| y.to_le_bytes()).collect::<Vec<_>>())?;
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
        let sha256 = self.digest.clone().finalize().iter().map(|b| format!("{b:02x}")).collect();
        FileEntry { file: self.name.clone(), bytes: self.bytes, sha256 }
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> ExportError {
    move |cause| ExportError { path: path.to_owned(), cause }
}
