//! Reading and writing `results.json`, whole, damaged and from other releases.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use qconform_reports::*;
use serde_json::{Value, json};

use crate::sample;

/// Written by the first release. Every later one must open it, so it is never made again.
const VERSION_1: &str = include_str!("../fixtures/results-v1.json");

fn read(bytes: impl AsRef<[u8]>) -> Result<Run, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("results.json");
    fs::write(&path, bytes).unwrap();
    Run::read(&path).map_err(|error| error.to_string())
}

fn edited(pointer: &str, value: Value) -> String {
    let mut json: Value = serde_json::from_str(VERSION_1).unwrap();
    *json.pointer_mut(pointer).unwrap() = value;
    json.to_string()
}

#[test]
fn a_run_comes_back_as_it_was_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/results.json");
    for run in [sample::mixed(), sample::hostile()] {
        run.write(&path).unwrap();
        assert_eq!(Run::read(&path).unwrap(), run);
    }
    assert_eq!(fs::read_dir(folder.path().join("new")).unwrap().count(), 1);
}

#[test]
fn a_seed_that_a_double_cannot_hold_is_a_string() {
    for (seed, written) in [(7, json!(7)), (u64::MAX - 1, json!("18446744073709551614"))] {
        let json = serde_json::to_value(Run { seed, ..Run::default() }).unwrap();
        assert_eq!(json["seed"], written);
        assert_eq!(read(json.to_string()).unwrap().seed, seed);
    }
}

#[test]
fn version_1_opens_however_it_was_saved() {
    let run = read(VERSION_1).unwrap();
    assert_eq!((run.exit(), run.seed, run.results.len()), (Exit::Failed, 7, 8));
    assert_eq!(run.results.iter().filter(|job| job.triage.is_some()).count(), 1);
    assert_eq!(read(format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))).unwrap(), run);
    assert_eq!(read(VERSION_1.replacen('{', "{\"added_later\": [],", 1)).unwrap(), run);
}

#[test]
fn a_file_that_cannot_be_trusted_is_refused_with_the_cause() {
    for (text, cause) in [
        ("{\"format\": 2, \"results\": 0}".to_owned(), "format 2, from a newer qconform"),
        (String::new(), "EOF while parsing"),
        ("<html>".to_owned(), "line 1 column 1"),
        ("{}".to_owned(), "missing field `format`"),
        (format!("{{\"format\": 1, \"seed\": {}", "[".repeat(100_000)), "EOF while parsing"),
        (edited("/results/0/verdict", json!("fine")), "unknown variant `fine`"),
        (edited("/results/0/verdict", json!("wrong")), "verdict `wrong`, outcome `pass`"),
        (edited("/results/0/mismatches", json!(1)), "and 1 mismatches"),
        (edited("/shard", json!({"index": 3, "count": 2, "plan": ""})), "no shard 3/2"),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.contains("results.json") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_file_that_cannot_be_written_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Run::default().write(&file.path().join("results.json")).unwrap_err().to_string();
    assert!(error.starts_with("cannot write") && error.contains("results.json"), "{error}");
}

/// Whatever was read must join and show without a panic.
fn show(run: Run) {
    let joined = Run::join(vec![run.clone(), run.clone()]).unwrap();
    for run in [run, joined] {
        let views = [html(&run), junit(&run), markdown(&run), terminal::summary(&run)];
        assert!(views.iter().all(|view| !view.is_empty()));
        assert_eq!(annotations(&run).contains("::error"), run.exit() != Exit::Passed);
        for job in &run.results {
            assert!(terminal::failure(job, Path::new("out")).starts_with(&terminal::line(job)));
        }
    }
}

/// The pointers of all values, but for the tails of long lists, which would crowd out the rest.
fn pointers(at: String, value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().take(4).zip(0..).map(|(v, i)| (i.to_string(), v)).collect()
        }
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), value)).collect(),
        _ => Vec::new(),
    };
    let below =
        children.into_iter().flat_map(|(key, child)| pointers(format!("{at}/{key}"), child));
    below.chain([at.clone()]).collect()
}

fn extreme() -> impl Strategy<Value = Value> {
    let numbers = [json!(0), json!(-1), json!(u32::MAX), json!(u64::MAX), json!(1e300)];
    let others =
        [json!(null), json!(""), json!(sample::HOSTILE), json!([]), json!({}), json!(true)];
    select([&numbers[..], &others].concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_truncated_file_is_refused(end in 0..VERSION_1.trim_end().len()) {
        prop_assert!(read(&VERSION_1.as_bytes()[..end]).unwrap_err().contains("is damaged"));
    }

    #[test]
    fn a_changed_byte_is_refused_or_shown(at: Index, byte: u8) {
        let mut bytes = VERSION_1.as_bytes().to_vec();
        *at.get_mut(&mut bytes) = byte;
        read(bytes).into_iter().for_each(show);
    }

    #[test]
    fn an_extreme_value_is_refused_or_shown(at: Index, value in extreme()) {
        let pointers = pointers(String::new(), &serde_json::from_str(VERSION_1).unwrap());
        read(edited(at.get::<String>(&pointers), value)).into_iter().for_each(show);
    }
}
