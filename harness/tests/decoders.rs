//! Programs and libraries as decoders.
#![cfg(unix)]

mod common;

use std::process::Command;

use common::{Ended, Sandbox, fixture, root};
use qconform_reports::{JobResult, Verdict};

const QUICK: [&str; 3] = ["run", "--profile", "quick"];

/// A folder that holds the fixture as the program `decode` and the library `lib.so`.
fn built() -> Sandbox {
    let sandbox = Sandbox::new();
    for flags in [&["-o", "decode"][..], &["-o", "lib.so", "-shared", "-fPIC"]] {
        let mut cc = Command::new("cc");
        cc.current_dir(sandbox.path()).args(["-O1", "-Wall", "-Wextra", "-Werror"]).args(flags);
        assert!(cc.arg(fixture("decoders/q8_0.c")).arg("-lm").status().unwrap().success());
    }
    sandbox
}

fn run(sandbox: &Sandbox, args: &[&str]) -> Ended {
    sandbox.run(QUICK.iter().chain(&["--scheme", "q8_0"]).chain(args))
}

#[track_caller]
fn check(sandbox: &Sandbox, args: &[&str], verdict: Verdict, says: &str) -> JobResult {
    let ended = run(sandbox, args);
    let result = sandbox.only_result();
    assert_eq!(result.verdict, verdict, "{ended}");
    ended.exits(i32::from(verdict != Verdict::Exact)).says(says);
    result
}

#[test]
fn a_program_is_judged_by_its_answer_and_its_exit() {
    let sandbox = built();
    let program = |way, verdict, says| {
        check(&sandbox, &["--exec", "./decode", "--exec-arg", way], verdict, says)
    };
    assert!(program("{scheme}", Verdict::Exact, "q8_0").elements > 10_000);
    let wrong = program("wrong", Verdict::Wrong, "element 7");
    assert!(wrong.first.iter().all(|mismatch| mismatch.element == 7));
    program("short", Verdict::Wrong, "too short");
    program("long", Verdict::Wrong, "too long");
    program("endless", Verdict::Wrong, "was stopped");
    assert!(program("fails", Verdict::Crashed, "exit status: 3").log.contains("no such scheme"));
}

#[test]
fn arguments_reach_the_program_without_a_shell() {
    let sandbox = built();
    let args = ["--exec", "./decode", "--exec-arg", "q8_0", "--exec-arg", "; touch injected"];
    check(&sandbox, &args, Verdict::Exact, "q8_0");
    assert!(!sandbox.join("injected").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_program_that_hangs_times_out_and_is_killed() {
    let sandbox = built();
    let args = ["--exec", "./decode", "--exec-arg", "hangs", "--exec-arg", "pid", "--timeout", "2"];
    check(&sandbox, &args, Verdict::TimedOut, "q8_0");
    let status = format!("/proc/{}/status", sandbox.read("pid").trim());
    let gone = |_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        std::fs::read_to_string(&status).ok().is_none_or(|text| text.contains("zombie"))
    };
    assert!((0..500).any(gone));
}

#[test]
fn a_function_is_judged_with_poison_and_guards() {
    let sandbox = built();
    let function = |symbol, verdict, says| {
        check(&sandbox, &["--library", "lib.so", "--symbol", symbol], verdict, says)
    };
    function("right_{scheme}", Verdict::Exact, "q8_0");
    function("shares_scratch", Verdict::Exact, "q8_0");
    assert!(function("skips_last", Verdict::Wrong, "q8_0").mismatches > 0);
    assert!(!function("overruns", Verdict::Wrong, "q8_0").violations.is_empty());
    assert!(function("aborts", Verdict::Crashed, "SIGABRT").log.contains("giving up"));
}

#[test]
fn what_is_missing_is_no_verdict_on_the_decoder() {
    let sandbox = built();
    run(&sandbox, &["--exec", "./absent"]).exits(2).says("absent");
    run(&sandbox, &["--library", "absent.so", "--symbol", "f"]).exits(2).says("absent.so");

    let all = ["--scheme", "all", "--library", "lib.so", "--symbol", "right_{scheme}"];
    run(&sandbox, &all).exits(2).says("right_q4_0");
    run(&sandbox, &[&all[..], &["--allow-unsupported"]].concat()).exits(0);
    let mut results = sandbox.results().results;
    results.retain(|result| result.verdict != Verdict::Unsupported);
    assert_eq!(results.iter().map(|result| &result.scheme[..]).collect::<Vec<_>>(), ["q8_0"]);
}

/// Needs `python3` with the `gguf` package, which `cargo xtask test` provides.
#[test]
fn the_python_example_passes() {
    let sandbox = Sandbox::new();
    let manifest = root().join("examples/decoders/python/gguf.toml");
    sandbox.run(QUICK.into_iter().chain(["--scheme", "q4_k", manifest.to_str().unwrap()])).exits(0);
    assert!(sandbox.only_result().elements > 10_000);
}
