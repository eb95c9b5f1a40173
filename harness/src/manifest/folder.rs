//! Finds the manifests under a folder, among a project's other TOML files.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use toml::de::DeTable;

use super::{is_toml, unreadable};
use crate::mistake::{Mistake, nearest};
use crate::source;

const BUILD_FOLDERS: [&str; 4] = ["target", "build", "node_modules", "qconform.out"];
const BUILD_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];

/// One of these at the top level makes a file a manifest.
const TELLING_KEYS: [&str; 5] = ["kernel", "scheme", "variant", "exec", "library"];
/// Other tools use these too, so it takes two of them or of misspelt keys.
const COMMON_KEYS: [&str; 5] = ["bind", "threads", "groups", "entry", "set"];

/// Sorted by path, and never empty.
pub(super) fn manifests(root: &Path) -> Result<Vec<PathBuf>, Mistake> {
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![root.to_owned()], HashSet::new());
    while let Some(folder) = pending.pop() {
        let cannot_read = |error: io::Error| unreadable(&folder, &error);
        // Links can lead back up the tree.
        if !seen.insert(fs::canonicalize(&folder).map_err(cannot_read)?) {
            continue;
        }
        let entries = fs::read_dir(&folder).map_err(cannot_read)?;
        let paths: io::Result<Vec<_>> = entries.map(|entry| Ok(entry?.path())).collect();
        let mut paths = paths.map_err(cannot_read)?;
        paths.sort();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with('.') {
                continue;
            }
            if path.is_dir() {
                let is_build = BUILD_FOLDERS.contains(&&*name)
                    || BUILD_MARKERS.iter().any(|marker| path.join(marker).exists());
                pending.extend((!is_build).then_some(path));
            } else if is_toml(&path) && name != "Cargo.toml" && may_be_manifest(&path) {
                found.push(path);
            }
        }
    }
    if found.is_empty() {
        return Err(Mistake::new(format!("no manifest under {}", root.display()), None)
            .help("`qconform init KERNEL` writes one; hidden and build folders are not searched"));
    }
    found.sort();
    Ok(found)
}

/// In doubt the answer is yes, so that a broken manifest is reported rather than passed over.
fn may_be_manifest(path: &Path) -> bool {
    let Ok(text) = source::read_text(path) else { return true };
    let Ok(document) = DeTable::parse(&text) else {
        let text = text.to_lowercase();
        return TELLING_KEYS.iter().any(|key| text.contains(key));
    };
    let weights = document.get_ref().iter().map(|(key, value)| {
        let key: &str = key.get_ref();
        let is_section = value.get_ref().is_table() && !matches!(key, "scheme" | "variant");
        if TELLING_KEYS.contains(&key) {
            if is_section { 0 } else { 2 }
        } else {
            usize::from(nearest(key, TELLING_KEYS.into_iter().chain(COMMON_KEYS)).is_some())
        }
    });
    weights.sum::<usize>() >= 2
}
