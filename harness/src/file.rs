//! Reads the files that users write.

use std::path::Path;
use std::{fs, io};

/// The most that one file, or a kernel with all its includes and macros expanded, may hold.
pub(crate) const MAX_BYTES: usize = 16 << 20;

/// A file that a user wrote, without a byte order mark or carriage returns.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let bytes = read(path)?;
    if bytes.contains(&0) {
        return Err(io::Error::other("it is binary or UTF-16; save it as UTF-8"));
    }
    // Compilers take any bytes in comments, so a stray Latin-1 name is no reason to refuse a file.
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_BYTES as u64 {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    fs::read(path)
}
