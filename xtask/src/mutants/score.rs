//! The scores of a run, and the list that must explain every survivor.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use qconform_reports::{Exit, Verdict};
use serde::Deserialize;

use super::language::Mutant;
use super::record::Record;
use super::witness::OPS;
use crate::util;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Equivalents {
    equivalent: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    reason: String,
    mutants: Vec<String>,
}

pub(super) fn equivalents_path() -> PathBuf {
    util::root().join("xtask/equivalent-mutants.toml")
}

/// Reasons by mutant key.
pub(crate) fn read_equivalents(path: &Path) -> Result<BTreeMap<String, String>> {
    let read = || -> Result<_> {
        let mut reasons = BTreeMap::new();
        for group in toml::from_str::<Equivalents>(&fs::read_to_string(path)?)?.equivalent {
            for key in group.mutants {
                ensure!(!group.reason.trim().is_empty(), "`{key}` has no reason");
                ensure!(!reasons.contains_key(&key), "`{key}` is listed twice");
                reasons.insert(key, group.reason.clone());
            }
        }
        Ok(reasons)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Prints the scores. Fails on a survivor that is not listed, and on a listed mutant that died.
pub(super) fn report(all: &[(&Mutant, &Record)], reasons: &BTreeMap<String, String>) -> Exit {
    let built: Vec<_> = all.iter().copied().filter(|(_, record)| record.built()).collect();
    let listed = |mutant: &Mutant| reasons.contains_key(&mutant.key);
    println!("{} mutants built, {} did not\n", built.len(), all.len() - built.len());
    println!(
        "{:<14}{:>7}{:>12}{:>16}{:>16}{:>16}",
        "", "built", "equivalent", "default", "quick", "ggml's method"
    );
    let row = |title: &str, belongs: &dyn Fn(&Mutant, &Record) -> bool| {
        let part = built.iter().filter(|(mutant, record)| belongs(mutant, record));
        let (same, faulty): (Vec<&(_, &Record)>, Vec<_>) =
            part.partition(|(mutant, record)| listed(mutant) && record.survived());
        let caught = |method: fn(&Record) -> Option<Verdict>| {
            let verdicts: Option<Vec<_>> =
                faulty.iter().map(|(_, record)| method(record)).collect();
            verdicts.filter(|verdicts| !verdicts.is_empty()).map_or_else(String::new, |verdicts| {
                let count = verdicts.iter().filter(|verdict| verdict.fails()).count();
                format!("{count} ({:.1}%)", 100.0 * count as f64 / verdicts.len() as f64)
            })
        };
        let [default, quick, ggml] =
            [caught(|r| r.default), caught(|r| r.quick), caught(|r| r.ggml)];
        let (total, same) = (same.len() + faulty.len(), same.len());
        if total > 0 {
            println!("{title:<14}{total:>7}{same:>12}{default:>16}{quick:>16}{ggml:>16}");
        }
    };
    row("all", &|_, _| true);
    for folder in ["wgsl", "glsl", "opencl"] {
        row(folder, &|mutant, _| mutant.language.folder == folder);
    }
    for op in OPS {
        row(op, &|mutant, _| mutant.witnesses[0].op() == op);
    }
    row("ggml can check", &|_, record| record.ggml.is_some());

    let mut verdicts = BTreeMap::new();
    for verdict in built.iter().filter_map(|(_, record)| record.default) {
        *verdicts.entry(verdict).or_insert(0) += 1;
    }
    let verdicts: Vec<_> = verdicts.iter().map(|(verdict, n)| format!("{n} {verdict}")).collect();
    println!("\nShares are of the mutants that are not equivalent.");
    println!("Verdicts of the default profile: {}.", verdicts.join(", "));

    let mut exit = Exit::Passed;
    for (survived, title) in [
        (
            true,
            "Survivors. Add an input that kills each, or list it as equivalent with its reason:",
        ),
        (false, "Listed as equivalent, but killed:"),
    ] {
        let odd = built
            .iter()
            .filter(|(mutant, record)| record.survived() == survived && listed(mutant) != survived);
        let mut keys: Vec<_> = odd.map(|(mutant, _)| format!("    '{}',", mutant.key)).collect();
        if !keys.is_empty() {
            keys.sort();
            println!("\n{title}\n{}", keys.join("\n"));
            exit = Exit::Failed;
        }
    }
    exit
}
