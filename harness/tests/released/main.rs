//! What users of a release rely on: its Rust API, its command line, and what they have stored.
//!
//! The expected values in `fixtures/released/` came from the released binary, and never change.

mod api;
#[path = "../common/mod.rs"]
mod common;

use std::collections::BTreeSet;
use std::fs;

use common::{Sandbox, fixture, root};

fn released(name: &str) -> String {
    fs::read_to_string(fixture("released").join(name)).unwrap()
}

/// Each line is a command and something that its help must still show.
#[test]
fn every_flag_and_every_named_value_is_still_taken() {
    let sandbox = Sandbox::new();
    for line in released("flags.txt").lines() {
        let (command, flags) = line.split_once(": ").unwrap();
        let help = sandbox.run([command, "--help"]);
        let words: Vec<_> = help.exits(0).stdout.split([' ', ',', '\n', '[', ']']).collect();
        for flag in flags.split("; ") {
            // `--out _` takes a value, and `--strict` takes none.
            let (name, takes_value) = flag.strip_suffix(" _").map_or((flag, false), |n| (n, true));
            let is_shown = |pair: &[&str]| {
                pair[0] == name
                    && (pair[1].starts_with('<') == takes_value || !name.starts_with("--"))
            };
            assert!(words.windows(2).any(is_shown), "`{command}` has lost `{flag}`");
        }
    }
}

#[test]
fn every_manifest_key_is_still_taken() {
    let schema = Sandbox::new().run(["init", "--schema"]);
    let schema: serde_json::Value = serde_json::from_str(&schema.exits(0).stdout).unwrap();
    for key in released("manifest-keys.txt").split_whitespace() {
        assert!(schema["properties"].get(key).is_some(), "manifests have lost `{key}`");
    }
}

/// `cargo xtask conform` holds the snapshots against real runs, and this holds them against review.
#[test]
fn built_in_jobs_keep_their_ids_and_snapshot_lines() {
    let listed = Sandbox::new().run(["run", "--list"]);
    let ids: BTreeSet<_> = listed.exits(0).stdout.lines().collect();
    let files =
        fs::read_dir(root().join("xtask/snapshots")).unwrap().map(|file| file.unwrap().path());
    let accepted = files.filter(|file| file.extension().unwrap() == "snap");
    let snapshots: String = accepted.map(|file| fs::read_to_string(file).unwrap()).collect();
    for line in released("built-in-snapshots.txt").lines() {
        assert!(ids.contains(line.split_once("  ").unwrap().0), "no job for {line}");
        assert!(snapshots.lines().any(|kept| kept == line), "no snapshot has {line}");
    }
}

#[test]
fn scheme_all_means_the_same_schemes() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", "");
    sandbox.write("k.toml", "kernel = 'k.cl'\nscheme = 'all'");
    assert_eq!(
        sandbox.run(["run", "--list", "k.toml"]).exits(0).stdout,
        released("scheme-all.txt")
    );
}

/// Each line is a faulty fixture, its digest, and its snapshot line.
fn check_known_failures(extension: &str) {
    let all = released("failures.txt");
    let lines = all.lines().map(|line| line.splitn(3, "  ").collect::<Vec<_>>());
    let lines: Vec<_> = lines.filter(|line| line[0].ends_with(extension)).collect();
    assert!(!lines.is_empty());
    for line in lines {
        let [name, digest, snapshot] = line[..] else { panic!("{line:?}") };
        let sandbox = Sandbox::new();
        let kernel = fixture("faults").join(name);
        sandbox.write(name, fs::read(&kernel).unwrap());
        let scheme = snapshot.split_once("  ").unwrap().0.rsplit_once('/').unwrap().1;
        let manifest = fs::read_to_string(kernel.with_extension("toml"))
            .unwrap_or_else(|_| format!("kernel = '{name}'\nscheme = '{scheme}'"));
        let known = format!("[[known]]\nreason = 'stored'\nverdict = 'wrong'\ndigest = '{digest}'");
        sandbox.write("kernel.toml", format!("{manifest}\n{known}"));

        sandbox.run(["run", "--no-diagnosis", "kernel.toml"]).exits(0).says("1 failed as known");
        let result = sandbox.only_result();
        assert_eq!(result.digest.as_deref(), Some(digest), "{name}");
        assert_eq!(qconform_reports::snapshot_of([&result]).trim_end(), snapshot);
    }
}

#[test]
fn known_wgsl_failures_keep_their_digests_and_snapshot_lines() {
    check_known_failures(".wgsl");
}

#[test]
fn known_glsl_failures_keep_their_digests_and_snapshot_lines() {
    check_known_failures(".comp");
}

#[test]
fn known_opencl_failures_keep_their_digests_and_snapshot_lines() {
    check_known_failures(".cl");
}
