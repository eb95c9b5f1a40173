//! The layout of `index.json`.

use serde::{Deserialize, Serialize};

use crate::Profile;

/// The contents of `index.json`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Index {
    /// The version of this layout.
    pub format: u32,
    /// The [`GENERATOR_VERSION`](crate::GENERATOR_VERSION) that made the blocks.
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
