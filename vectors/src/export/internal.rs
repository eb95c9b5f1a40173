//! Recognises exported files, so that the `qconform` crate replaces no others. It can change in any
//! release.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use qconform_reference::Scheme;
use sha2::{Digest, Sha256};

use super::{CHUNK_ELEMENTS, Index, decoded, exported_suites, hex};
use crate::{DEFAULT_SEED, Profile, Suite};

/// The name of the index.
pub const INDEX: &str = "index.json";

/// The names of a scheme's blocks and of their elements.
pub fn file_names(scheme: &Scheme) -> [String; 2] {
    ["blocks", "f32"].map(|extension| format!("{}.{extension}", scheme.name))
}

/// Whether `path` is the index of an export.
pub fn is_index(path: &Path) -> bool {
    read_index(path).is_some()
}

fn read_index(path: &Path) -> Option<Index> {
    serde_json::from_reader(BufReader::new(File::open(path).ok()?)).ok()
}

/// Whether `path` is one of a scheme's two files, as an export wrote it.
///
/// An index lists only the last export's schemes, so an earlier one's files are known by each other.
pub fn is_exported(path: &Path, scheme: &'static Scheme) -> bool {
    let [blocks, elements] = file_names(scheme).map(|name| path.with_file_name(name));
    is_listed(path).unwrap_or(false)
        || (path == blocks || path == elements)
            && is_pair(&blocks, &elements, scheme).unwrap_or(false)
}

fn is_listed(path: &Path) -> io::Result<bool> {
    let schemes =
        read_index(&path.with_file_name(INDEX)).into_iter().flat_map(|index| index.schemes);
    let mut entries = schemes.flat_map(|entry| [entry.input, entry.expected]);
    let Some(entry) = entries.find(|entry| path.ends_with(&entry.file)) else { return Ok(false) };
    let (mut file, mut digest) = (File::open(path)?, Sha256::new());
    loop {
        match next_chunk(&mut file, CHUNK_ELEMENTS)? {
            chunk if chunk.is_empty() => return Ok(hex(digest) == entry.sha256),
            chunk => digest.update(chunk),
        }
    }
}

/// Whether `blocks` holds just as many blocks as some profile has, and `elements` their values.
fn is_pair(blocks: &Path, elements: &Path, scheme: &'static Scheme) -> io::Result<bool> {
    let bytes = blocks.metadata()?.len();
    let has_that_size = |&profile: &Profile| {
        let count: u64 =
            exported_suites(scheme, profile, DEFAULT_SEED).iter().map(Suite::len).sum();
        count * scheme.block_bytes as u64 == bytes
    };
    if !Profile::ALL.iter().any(has_that_size) {
        return Ok(false);
    }
    let (mut blocks, mut elements) = (File::open(blocks)?, File::open(elements)?);
    let step = CHUNK_ELEMENTS / scheme.block_len;
    loop {
        let chunk = next_chunk(&mut blocks, step * scheme.block_bytes)?;
        let found = next_chunk(&mut elements, step * scheme.block_len * size_of::<f32>())?;
        if chunk.is_empty() || found != decoded(scheme, &chunk) {
            return Ok(chunk.is_empty() && found.is_empty());
        }
    }
}

/// Whether `head` is the start of F32's vectors, which alone have values of every magnitude.
pub fn starts_as_f32_vectors(head: &[u8]) -> bool {
    const WORDS: usize = 16;
    // The first suite has the extremes of the format, in an order that the seed chooses.
    let scheme = Scheme::named("f32").expect("f32 is a scheme");
    let suites = exported_suites(scheme, Profile::Default, DEFAULT_SEED);
    let extremes = suites[0].blocks(0..suites[0].len());
    let (extremes, words) = (extremes.as_chunks::<4>().0, head.as_chunks::<4>().0);
    words.get(..WORDS).is_some_and(|words| words.iter().all(|word| extremes.contains(word)))
}

fn next_chunk(file: &mut File, bytes: usize) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::new();
    file.take(bytes as u64).read_to_end(&mut chunk)?;
    Ok(chunk)
}
