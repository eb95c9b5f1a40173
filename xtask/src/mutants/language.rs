//! The kernels of one language, their mutants, and the seeded order in which those are chosen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::change::{Change, changes};
use super::witness::{Witness, witnesses};

/// Folder, backend, and share of the sample. The quicker a language builds, the larger its share.
const LANGUAGES: [(&str, &str, u64); 3] =
    [("wgsl", "wgpu", 5), ("glsl", "vulkan", 2), ("opencl", "opencl", 1)];

/// One language's folder of kernels and manifests.
pub(super) struct Language {
    pub folder: &'static str,
    pub backend: &'static str,
    weight: u64,
    /// Texts by their path in the folder.
    pub files: BTreeMap<String, String>,
    /// Of all the files, so that results from other kernels are not reused.
    pub digest: String,
}

/// A language's folder with one change to one file.
pub(super) struct Mutant<'a> {
    /// File, function, line and change. It has no line number, so it outlives edits elsewhere.
    pub key: String,
    pub language: &'a Language,
    pub file: &'a str,
    pub change: Change,
    pub witnesses: Vec<Witness>,
}

impl Language {
    pub fn read_all(kernels: &Path) -> Result<Vec<Self>> {
        let read = |(folder, backend, weight)| {
            let (root, mut files) = (kernels.join(folder), BTreeMap::new());
            read_folder(&root, "", &mut files)
                .with_context(|| format!("cannot read {}", root.display()))?;
            let digest = format!("{:016x}", xxh3_64(&serde_json::to_vec(&files)?));
            Ok(Self { folder, backend, weight, files, digest })
        };
        LANGUAGES.into_iter().map(read).collect()
    }
}

fn read_folder(folder: &Path, prefix: &str, files: &mut BTreeMap<String, String>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().display()));
        if path.is_dir() {
            read_folder(&path, &format!("{name}/"), files)?;
        } else if path.extension().is_some_and(|extension| {
            ["cl", "comp", "glsl", "toml", "wgsl"].iter().any(|known| extension == *known)
        }) {
            files.insert(name.clone(), fs::read_to_string(&path).context(name)?);
        }
    }
    Ok(())
}

/// Every mutant, shuffled so that any first part is a fair sample of each language. A mutant's
/// rank depends only on its key and the seed, so editing a kernel moves no other mutant.
pub(super) fn draw(languages: &[Language], seed: u64) -> Result<Vec<Mutant<'_>>> {
    let (mut mutants, mut seen) = (Vec::new(), BTreeSet::new());
    for language in languages {
        for (file, text) in language.files.iter().filter(|(file, _)| !file.ends_with(".toml")) {
            for change in changes(text) {
                let key =
                    format!("{}/{file} {}: {}", language.folder, change.function, change.marked);
                if seen.insert(key.clone()) {
                    let witnesses = witnesses(file, &change.function)?;
                    mutants.push(Mutant { key, language, file, change, witnesses });
                }
            }
        }
    }
    mutants.sort_by_cached_key(|mutant| {
        xxh3_64_with_seed(mutant.key.as_bytes(), seed) / mutant.language.weight
    });
    Ok(mutants)
}

#[cfg(test)]
mod tests {
    use super::super::score;
    use super::super::witness::OPS;
    use super::*;
    use crate::util;

    fn languages() -> Vec<Language> {
        Language::read_all(&util::root().join("kernels")).unwrap()
    }

    #[test]
    fn a_sample_follows_its_seed_and_reaches_every_operation_in_every_language() {
        let languages = languages();
        let sample = |seed| draw(&languages, seed).unwrap().into_iter().take(2496);
        let keys = |seed| sample(seed).map(|mutant| mutant.key).collect::<Vec<_>>();
        assert_eq!(keys(1), keys(1));
        assert_ne!(keys(1), keys(2));
        let reached: BTreeSet<_> =
            sample(1).map(|mutant| (mutant.language.folder, mutant.witnesses[0].op())).collect();
        assert_eq!(reached.len(), 3 * OPS.len(), "{reached:?}");
    }

    #[test]
    fn every_listed_equivalent_is_a_mutant_of_the_present_kernels() {
        let languages = languages();
        let mut listed = score::read_equivalents(&score::equivalents_path()).unwrap();
        for mutant in draw(&languages, 1).unwrap() {
            listed.remove(&mutant.key);
        }
        assert!(listed.is_empty(), "{listed:#?}");
    }
}
