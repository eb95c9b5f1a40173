//! Has qconform and the peer judge the same mutants of ggml's CPU back end, and prints their scores.
//!
//! A mutant counts if either tool runs its line. Both judge it on the same scheme, one that the
//! peer has many cases of.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Deserialize;

use super::judges::{Judges, Survey, Tool};
use super::suite::{Operations, Suite};
use super::{Runs, build, folder, table};
use crate::util;

/// The mutants that pass qconform, as a suite's file lists them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Survivors {
    /// Those that change no output.
    equivalent: Vec<Group>,
    /// Faults that no input of ours shows.
    #[serde(default)]
    missed: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    reason: String,
    mutants: Vec<String>,
}

/// Each scheme's surveys, by [`Tool`].
type Surveys = BTreeMap<&'static str, [Survey; 2]>;

struct Judged<'a> {
    part: usize,
    key: &'a str,
    scheme: &'static str,
    is_equivalent: bool,
    is_listed: bool,
    is_caught: bool,
    is_run_by_peer: bool,
    is_caught_by_peer: bool,
}

pub(in crate::bench) fn score(runs: &Runs<'_>, suite: &Suite) -> Result<()> {
    let (folder, list) = (folder().join(suite.name), util::root().join(suite.survivors));
    let survivors = fs::read_to_string(&list).map_err(anyhow::Error::from);
    let survivors: Survivors = survivors
        .and_then(|text| Ok(toml::from_str(&text)?))
        .with_context(|| format!("cannot read {}", list.display()))?;
    let planted = build::build(suite, &folder)?;
    let judges = Judges::new(runs, &planted, &folder)?;

    eprintln!("Finding the lines that each tool runs");
    let mut surveys = BTreeMap::new();
    for operations in suite.operations {
        surveys.insert(operations.ours, survey(&judges, operations)?);
    }
    let mut room: Vec<_> = suite.parts.iter().map(|part| part.scored).collect();
    let mut chosen = Vec::new();
    for (number, one) in planted.iter().enumerate() {
        let scheme = scheme_for(number, &surveys[suite.parts[one.part].operations.ours]);
        if let Some(scheme) = scheme.filter(|_| room[one.part] > 0) {
            room[one.part] -= 1;
            chosen.push((number, scheme));
        }
    }

    eprintln!("Judging {} mutants", chosen.len());
    let judge = |&(number, scheme): &(usize, &'static str)| -> Result<_> {
        let (part, key) = (planted[number].part, &planted[number].mutant.key);
        let operations = suite.parts[part].operations;
        let is_equivalent = lists(&survivors.equivalent, key);
        let is_listed = is_equivalent || lists(&survivors.missed, key);
        // A line that many schemes run can matter to only some, such as those with kernels of their own.
        let mut schemes = vec![scheme];
        schemes.extend(operations.best_served.iter().filter(|other| **other != scheme));
        let caught_on = judges.catching(Tool::Qconform, operations, &schemes, number)?;
        let scheme = caught_on.unwrap_or(scheme);
        if !suite.gives_peer_best_served {
            schemes = vec![scheme];
        }
        let is_run_by_peer = schemes.iter().any(|scheme| {
            surveys[operations.ours][scheme][Tool::Peer as usize].reached.contains(&number)
        });
        // A survivor that is not listed is an error below, whatever the peer says.
        let is_asked = !is_equivalent && (caught_on.is_some() || is_listed);
        let is_caught_by_peer =
            is_asked && judges.catching(Tool::Peer, operations, &schemes, number)?.is_some();
        let is_caught = caught_on.is_some();
        Ok(Judged {
            part,
            key,
            scheme,
            is_equivalent,
            is_listed,
            is_caught,
            is_run_by_peer,
            is_caught_by_peer,
        })
    };
    let judged: Vec<_> = chosen.par_iter().with_max_len(1).map(judge).collect::<Result<_>>()?;
    print_scores(suite, &judged);

    let complaints = judged.iter().filter(|one| one.is_listed == one.is_caught).map(|one| {
        let complaint = if one.is_caught { "caught" } else { "survived" };
        format!("    '{}', # {}, {complaint}", one.key, one.scheme)
    });
    let complaints = Vec::from_iter(complaints).join("\n");
    ensure!(
        complaints.is_empty(),
        "add an input that catches each survivor, or bring {} up to date:\n{complaints}",
        suite.survivors
    );
    Ok(())
}

/// Whether a mutant is listed, with a reason.
fn lists(groups: &[Group], key: &String) -> bool {
    groups.iter().any(|group| !group.reason.trim().is_empty() && group.mutants.contains(key))
}

fn survey(judges: &Judges<'_>, operations: &Operations) -> Result<Surveys> {
    let both = |scheme| {
        let of = |tool| judges.survey(tool, operations, scheme);
        Ok((scheme, [of(Tool::Qconform)?, of(Tool::Peer)?]))
    };
    (operations.schemes)().into_par_iter().with_max_len(1).map(both).collect()
}

/// Among the schemes that reach a mutant, the peer's quickest with at least half its most cases.
fn scheme_for(number: usize, surveys: &Surveys) -> Option<&'static str> {
    let reached_by = |tool: Tool| -> Vec<_> {
        let reaching =
            surveys.iter().filter(|(_, both)| both[tool as usize].reached.contains(&number));
        reaching.map(|(name, both)| (*name, &both[Tool::Peer as usize])).collect()
    };
    let schemes =
        [Tool::Peer, Tool::Qconform].map(reached_by).into_iter().find(|all| !all.is_empty())?;
    let most = schemes.iter().map(|(_, peers)| peers.cases).max()?;
    let served = schemes.into_iter().filter(|(_, peers)| 2 * peers.cases >= most);
    served.min_by_key(|(_, peers)| peers.seconds as u64).map(|(name, _)| name)
}

fn print_scores(suite: &Suite, judged: &[Judged<'_>]) {
    table(
        "Mutants of ggml",
        "The last four columns count mutants that are not equivalent.",
        &[
            "Part",
            "Mutants",
            "Equivalent",
            "Caught by qconform",
            "Run by the peer",
            "Caught by the peer",
            "By the peer alone",
        ],
    );
    for (at, name) in suite.parts.iter().map(|part| part.name).chain(["All"]).enumerate() {
        let all = judged.iter().filter(|one| one.part == at || at == suite.parts.len());
        let faults = |has: fn(&Judged<'_>) -> bool| {
            all.clone().filter(|one| !one.is_equivalent && has(one)).count()
        };
        println!(
            "| {name} | {} | {} | {} | {} | {} | {} |",
            all.clone().count(),
            all.clone().filter(|one| one.is_equivalent).count(),
            faults(|one| one.is_caught),
            faults(|one| one.is_run_by_peer),
            faults(|one| one.is_caught_by_peer),
            faults(|one| one.is_caught_by_peer && !one.is_caught),
        );
    }
}
