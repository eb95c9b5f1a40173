//! Builds a copy of ggml that holds all of a suite's mutants.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::instrument::{self, Mutant, Pool};
use super::suite::{Patch, Suite};
use crate::{engine, util};

/// Where ggml starts on a graph, and knows whether it is in its reference mode.
const GRAPH_START: Patch = Patch {
    file: "ggml-cpu.c",
    old: "    GGML_ASSERT(cplan->n_threads > 0);",
    new: "    GGML_ASSERT(cplan->n_threads > 0); mutants_enable(!cplan->use_ref);",
};

/// A mutant in a build. Its place in the list is the number of its switch.
pub(super) struct Planted {
    pub part: usize,
    pub file: &'static str,
    pub mutant: Mutant,
}

/// Installs the engine in `folder/engine`. A mutant that does not compile is left out, and so never run.
pub(super) fn build(suite: &Suite, folder: &Path) -> Result<Vec<Planted>> {
    let (original, copy, build) =
        (super::source()?.join("ggml"), folder.join("ggml"), folder.join("build"));
    if !copy.exists() {
        fs::create_dir_all(folder)?;
        util::run(Command::new("cp").arg("-R").arg(&original).arg(&copy))?;
    }
    let (texts, planted) = draw(suite, &original.join("src/ggml-cpu"))?;
    let refused_file = folder.join("refused.txt");
    let mut refused: BTreeSet<_> =
        fs::read_to_string(&refused_file).unwrap_or_default().lines().map(str::to_owned).collect();
    let quiet = ["-DCMAKE_C_FLAGS=-w".to_owned(), "-DCMAKE_CXX_FLAGS=-w".to_owned()];
    engine::configure(&copy, &build, &quiet)?;
    loop {
        let kept = planted.iter().enumerate().filter(|(_, one)| !refused.contains(&one.mutant.key));
        for (&file, text) in &texts {
            let own = kept.clone().filter(|(_, one)| one.file == file);
            let text = instrument::plant(text, own.map(|(number, one)| (number, &one.mutant)));
            let text = format!("#define _GNU_SOURCE\n{}#line 1\n{text}", instrument::HEADER);
            let path = copy.join("src/ggml-cpu").join(file);
            if fs::read_to_string(&path)? != text {
                fs::write(path, text)?;
            }
        }
        eprintln!("Building ggml with {} mutants", kept.clone().count());
        let compiled = engine::try_compile(&build)?;
        if compiled.status.success() {
            engine::install(&build, &folder.join("engine"))?;
            return Ok(planted);
        }
        let log = String::from_utf8_lossy(&compiled.stderr);
        let blamed = kept.filter(|(number, _)| instrument::is_blamed(*number, &log));
        let blamed: Vec<_> = blamed.map(|(_, one)| one.mutant.key.clone()).collect();
        ensure!(!blamed.is_empty(), "ggml does not build, and no mutant is to blame:\n{log}");
        refused.extend(blamed);
        fs::write(&refused_file, Vec::from_iter(refused.iter().cloned()).join("\n"))?;
    }
}

/// The patched text of each file that changes, and the mutants for them in an order of chance.
fn draw(suite: &Suite, root: &Path) -> Result<(BTreeMap<&'static str, String>, Vec<Planted>)> {
    let patches = suite.patches.iter().chain([&GRAPH_START]);
    let sources = suite.parts.iter().enumerate();
    let sources = sources.flat_map(|(at, part)| part.sources.iter().map(move |one| (at, one)));
    let files = sources.clone().map(|(_, one)| one.file).chain(patches.clone().map(|one| one.file));
    let (mut texts, mut planted) = (BTreeMap::new(), Vec::new());
    for file in BTreeSet::from_iter(files) {
        let mut text = fs::read_to_string(root.join(file))?;
        if suite.pool == Pool::EveryChange {
            text = instrument::join_calls(&text);
        }
        let mut mutants = instrument::mutants(file, &text, suite.pool);
        for Patch { old, new, .. } in patches.clone().filter(|patch| patch.file == file) {
            let line = text.lines().position(|line| line.contains(old));
            ensure!(line.is_some(), "{file} lacks `{old}`");
            mutants.retain(|mutant| Some(mutant.line) != line);
            text = text.replacen(old, new, 1);
        }
        for (part, source) in sources.clone().filter(|(_, source)| source.file == file) {
            let own = mutants.iter().filter(|mutant| (source.has_function)(&mutant.function));
            planted.extend(own.take(source.planted).cloned().map(|mutant| Planted {
                part,
                file,
                mutant,
            }));
        }
        texts.insert(file, text);
    }
    planted.sort_by_key(|one| xxh3_64(one.mutant.key.as_bytes()));
    Ok((texts, planted))
}
