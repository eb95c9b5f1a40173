//! Keeps compiled code on disk.
//!
//! An entry of the cache is a checksum, the length of what is said about the code, that, and the
//! code. It appears by a rename, so runs at the same time see all of it or none. The cache is only
//! a help: one that is damaged or cannot be written costs time and nothing else.

use std::fs;
use std::hash::Hash;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::recent::digest;
use crate::cache;

const LIFETIME: Duration = Duration::from_hours(30 * 24);

/// The place of one build in the cache, if there is a cache.
pub(super) struct Stored(Option<PathBuf>);

impl Stored {
    /// `key` is all that the code depends on.
    pub fn new(kind: &str, key: &impl Hash) -> Self {
        Self(cache::folder(kind).map(|folder| folder.join(format!("{:032x}", digest(key)))))
    }

    /// What is said about the code, such as the compiler's log, and the code.
    pub fn load(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let bytes = fs::read(self.0.as_ref()?).ok()?;
        let (checksum, body) = bytes.split_first_chunk()?;
        let (length, rest) = body.split_first_chunk()?;
        let (about, code) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        (u64::from_le_bytes(*checksum) == xxh3_64(body)).then(|| (about.into(), code.into()))
    }

    pub fn save(&self, about: &[u8], code: &[u8]) {
        if let Some(entry) = &self.0 {
            write(entry, about, code).ok();
        }
    }
}

fn write(entry: &Path, about: &[u8], code: &[u8]) -> io::Result<()> {
    let folder = entry.parent().ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(folder)?;
    let body = [&(about.len() as u64).to_le_bytes(), about, code].concat();
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&xxh3_64(&body).to_le_bytes())?;
    file.write_all(&body)?;
    file.persist(entry)?;
    // Every edit of a kernel adds an entry, so old ones must go.
    for old in fs::read_dir(folder)? {
        let old = old?;
        if old.metadata()?.modified()?.elapsed().is_ok_and(|age| age > LIFETIME) {
            fs::remove_file(old.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_read_back_unless_it_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let entry = folder.path().join("entry");
        let stored = Stored(Some(entry.clone()));
        stored.save(b"warning", b"code");
        assert_eq!(stored.load(), Some((b"warning".into(), b"code".into())));

        let whole = fs::read(&entry).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &whole[..at]] {
                fs::write(&entry, damaged).unwrap();
                assert_eq!(stored.load(), None);
            }
        }
    }
}
