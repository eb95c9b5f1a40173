//! Finds the manifests under a folder, among a project's other TOML files.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use qconform_reference::Scheme;
use toml::de::{DeTable, DeValue};

use super::{is_toml, unreadable};
use crate::file;
use crate::input_error::{InputError, nearest};
use crate::source::Language;

const BUILD_FOLDERS: [&str; 4] = ["target", "build", "node_modules", "qconform.out"];
const BUILD_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];

/// One of these at the top level makes a file a manifest.
const TELLING_KEYS: [&str; 6] = ["kernel", "ggml", "scheme", "variant", "exec", "library"];
/// Other tools use these too, so it takes two of them or of misspelt keys.
const COMMON_KEYS: [&str; 5] = ["bind", "threads", "groups", "entry", "set"];

/// Under a header, these count as one sign that the table was meant as a manifest.
const NESTED_KEYS: [&str; 6] = ["kernel", "ggml", "variant", "exec", "library", "bind"];

/// Sorted by path, and never empty.
pub(super) fn manifests(root: &Path) -> Result<Vec<PathBuf>, InputError> {
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![root.to_owned()], HashSet::new());
    let mut saved_failures = Vec::new();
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
            } else if has_manifest_name(&path) && may_be_manifest(&path) {
                // An earlier run's copy of a kernel would fail again, and be saved again. It is
                // passed over unless `root` lies within `failures/`.
                match folder.ancestors().nth(3).filter(|out| out.starts_with(root)) {
                    Some(out) if is_saved_failure(&folder) => {
                        saved_failures.extend((out == root).then_some(path))
                    }
                    _ => found.push(path),
                }
            }
        }
    }
    // An output folder that holds nothing else was named for its failures.
    if found.is_empty() {
        found = saved_failures;
    }
    if found.is_empty() {
        return Err(InputError::new(format!("no manifest under {}", root.display()), None)
            .help("`qconform init KERNEL` writes one; hidden and build folders are not searched"));
    }
    found.sort();
    Ok(found)
}

/// Whether this is a replay folder where a run left it: `OUT/failures/JOB/DEVICE`. One that was
/// copied elsewhere is the user's.
pub(crate) fn is_saved_failure(folder: &Path) -> bool {
    let failures = folder.ancestors().nth(2).filter(|above| above.ends_with("failures"));
    // An upload can drop the hidden folder, and a user can move the results.
    let marks = ["results.json", ".qconform"];
    failures.is_some_and(|failures| marks.iter().any(|mark| failures.with_file_name(mark).exists()))
        && folder.join("replay.json").exists()
}

pub(crate) fn has_manifest_name(path: &Path) -> bool {
    is_toml(path) && !path.ends_with("Cargo.toml")
}

/// In doubt the answer is yes, so that a broken manifest is reported rather than passed over.
pub(crate) fn may_be_manifest(path: &Path) -> bool {
    // A blank file could be any tool's, unless it has the name that `init` gives a kernel's manifest.
    let is_its_kernel =
        |file: PathBuf| file.file_stem() == path.file_stem() && Language::of(&file).is_some();
    let has_kernel = || {
        let beside = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten();
        beside.flatten().any(|entry| is_its_kernel(entry.path()))
    };
    file::read_text(path)
        .map_or(true, |text| reads_as_manifest(&text) || text.trim().is_empty() && has_kernel())
}

pub(crate) fn reads_as_manifest(text: &str) -> bool {
    let Ok(document) = DeTable::parse(text) else {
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
    weights.sum::<usize>() >= 2 || has_manifest_under_header(document.get_ref())
}

/// Whether a manifest's keys sit under a header such as `[kernel]` or `[[tool.qconform.job]]`.
///
/// Other tools have tables with such keys too, so it takes two of three signs: one of our keys, the
/// name of a kernel file, and a `scheme` that we know.
fn has_manifest_under_header(table: &DeTable<'_>) -> bool {
    table.iter().any(|(header, value)| {
        items(value.get_ref()).into_iter().filter_map(DeValue::as_table).any(|inner| {
            let entries = || inner.iter().map(|(key, value)| (&**key.get_ref(), value.get_ref()));
            let is_kernel = |text: &str| Language::of(Path::new(text)).is_some();
            let signs = [
                nearest(header.get_ref(), ["kernel", "qconform"]).is_some()
                    || entries().any(|(key, _)| NESTED_KEYS.contains(&key)),
                entries().any(|(_, value)| value.as_str().is_some_and(is_kernel)),
                entries().any(|(key, value)| {
                    nearest(key, ["scheme"]).is_some() && names_a_scheme(value)
                }),
            ];
            signs.into_iter().filter(|&sign| sign).count() >= 2 || has_manifest_under_header(inner)
        })
    })
}

fn names_a_scheme(value: &DeValue<'_>) -> bool {
    let is_scheme = |name: &str| name.eq_ignore_ascii_case("all") || Scheme::named(name).is_some();
    match value.as_table() {
        Some(tags) => tags.keys().any(|name| is_scheme(name.get_ref())),
        None => items(value).into_iter().filter_map(DeValue::as_str).any(is_scheme),
    }
}

/// An array's items, or the one value.
fn items<'a, 'text>(value: &'a DeValue<'text>) -> Vec<&'a DeValue<'text>> {
    match value.as_array() {
        Some(array) => array.iter().map(|item| item.get_ref()).collect(),
        None => vec![value],
    }
}
