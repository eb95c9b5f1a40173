//! What a run does to its output folder: nothing of the user's is lost, and trouble is said.

#![cfg(target_os = "linux")]

mod common;

use std::fs;
use std::process::Command;

use common::{Ended, Sandbox, eventually, fixture};
use qconform_reports::Exit;

/// `cat` is a right decoder of f32.
const RIGHT: [&str; 4] = ["run", "--exec=cat", "--scheme=f32", "--profile=quick"];

fn right(sandbox: &Sandbox, flags: &[&str]) -> Ended {
    sandbox.run(RIGHT.iter().chain(flags))
}

#[test]
fn junit_and_summary_are_written_and_annotations_only_under_github() {
    let sandbox = Sandbox::new();
    sandbox.write("src/k.wgsl", fs::read(fixture("faults/nibbles_interleaved.wgsl")).unwrap());
    let args = ["run", "src/k.wgsl", "--scheme=q4_0", "--profile=quick", "--no-diagnosis"];
    let plain =
        sandbox.run(args.iter().chain(&["--junit=ci/junit.xml", "--summary=ci/summary.md"]));
    assert!(!plain.exits(1).stdout.contains("::error") && !plain.stdout.contains('\x1b'));
    assert!(sandbox.read("ci/junit.xml").contains("<failure"));
    assert!(sandbox.read("ci/summary.md").contains("k.wgsl"));

    let mut command = sandbox.command();
    command.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", sandbox.path());
    command.current_dir(sandbox.join("ci")).args(["run", "../src/k.wgsl"]).args(&args[2..]);
    Ended::from(command.output().unwrap()).exits(1).says("\n::error file=src/k.wgsl");
}

#[test]
fn a_page_that_is_not_ours_is_not_replaced() {
    for name in ["docs/index.html", "docs/results.json"] {
        let sandbox = Sandbox::new();
        sandbox.write(name, "mine");
        right(&sandbox, &["--out=docs"]).exits(2).says(&format!("{name} is not from qconform"));
        assert_eq!(sandbox.read(name), "mine");
        assert_eq!(fs::read_dir(sandbox.join("docs")).unwrap().count(), 1);
    }
}

#[test]
fn the_users_files_in_the_folder_stay() {
    let sandbox = Sandbox::new();
    let mine = ["qconform.out/notes.txt", "qconform.out/failures/a/b/notes.txt"];
    for name in mine {
        sandbox.write(name, "mine");
    }
    for _ in 0..2 {
        right(&sandbox, &[]).exits(0);
    }
    assert_eq!(mine.map(|name| sandbox.read(name)), ["mine"; 2]);
}

#[test]
fn a_folder_that_cannot_be_written_is_an_error_before_any_job() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    for flag in
        ["--out=file/out", "--out=/proc/qconform", "--junit=file/j.xml", "--summary=file/s.md"]
    {
        let ended = right(&sandbox, &[flag]);
        ended.exits(2).says("cannot write").says(flag.split_once('=').unwrap().1);
        assert!(!ended.stdout.contains("PASS"), "{ended}");
    }
}

#[test]
fn a_full_disk_is_an_error_and_no_pass() {
    let sandbox = Sandbox::new();
    right(&sandbox, &["--junit=/dev/full"]).exits(2).says("No space left on device");
    assert_eq!(sandbox.results().exit(), Exit::NotJudged);
}

#[test]
fn a_write_that_fails_halfway_leaves_whole_files() {
    let sandbox = Sandbox::new();
    right(&sandbox, &[]).exits(0);
    // Every write stops after 512 bytes.
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 1; exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_qconform"),
    ]);
    let output = limited.args(RIGHT).current_dir(sandbox.path()).output().unwrap();
    Ended::from(output).exits(2).says("cannot write").says("File too large");
    assert_ne!(sandbox.read("qconform.out/index.html").len(), 512);
    sandbox.results();
    assert_eq!(fs::read_dir(sandbox.join("qconform.out")).unwrap().count(), 3);
}

#[test]
fn a_second_run_waits_for_the_first() {
    let sandbox = Sandbox::new();
    sandbox.write("gated.sh", "touch started; until [ -e go ]; do sleep 0.05; done; exec cat");
    let gated = ["run", "--exec=sh", "--exec-arg=gated.sh", "--scheme=f32", "--profile=quick"];
    let mut first = sandbox.start("first.log", gated);
    eventually("the first run has started", || sandbox.join("started").exists().then_some(()));
    let mut second = sandbox.start("second.log", RIGHT.iter().chain(&["--seed=7"]));
    eventually("the second waits", || sandbox.read("second.log").find("waiting for another run"));
    assert_ne!(sandbox.results().seed, 7);
    sandbox.write("go", "");
    assert_eq!((first.code(), second.code()), (Some(0), Some(0)));
    assert_eq!((sandbox.results().seed, sandbox.results().exit()), (7, Exit::Passed));
}

#[test]
fn a_reader_that_leaves_early_costs_no_result() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(sandbox.command().args(RIGHT).stdout(writer).status().unwrap().code(), Some(0));
    assert_eq!(sandbox.results().exit(), Exit::Passed);
}

#[test]
fn a_run_that_judges_nothing_keeps_the_earlier_replay_folders() {
    let sandbox = Sandbox::new();
    let kernel = fixture("faults/nibbles_interleaved.wgsl");
    let args = ["run", kernel.to_str().unwrap(), "--scheme=q4_0", "--profile=quick"];
    sandbox.run(args).exits(1);
    let replay = sandbox.join("qconform.out").join(sandbox.only_result().replay.unwrap());

    sandbox.run(args.iter().chain(&["--device=no such card"])).exits(2);
    assert!(replay.join("replay.json").exists());
    right(&sandbox, &[]).exits(0);
    assert!(!replay.exists());
}
