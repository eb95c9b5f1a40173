//! What a run prints on a terminal and into a pipe.
#![cfg(target_os = "linux")]

mod common;

use std::process::Command;

use common::{Ended, Sandbox, fix, fixture};

/// Runs `qconform ARGS` under util-linux's `script`, which gives it a terminal.
fn on_terminal(sandbox: &Sandbox, args: &str) -> Ended {
    let (usual, mut script) = (sandbox.command(), Command::new("script"));
    script.args(["--quiet", "--return", "--command", &format!("\"$QCONFORM\" {args} 2>/dev/null")]);
    script.arg("/dev/null").current_dir(sandbox.path()).env("QCONFORM", usual.get_program());
    for (name, value) in usual.get_envs() {
        match value {
            Some(value) => script.env(name, value),
            None => script.env_remove(name),
        };
    }
    script.output().unwrap().into()
}

#[test]
fn many_jobs_end_in_a_matrix_on_a_terminal_and_in_a_line_each_elsewhere() {
    let (sandbox, args) = (Sandbox::new(), "run --backend wgpu --op dequant --profile quick");
    let passes =
        |ended: &Ended| ended.stdout.lines().filter(|line| line.starts_with("PASS ")).count();
    let quiet = on_terminal(&sandbox, args);
    let jobs = sandbox.results().results.len();
    quiet.exits(0).says(&format!("  dequant{}\r\n  . passed\r\nPASSED", " .".repeat(32)));
    assert_eq!(passes(&quiet), 0);
    assert_eq!(passes(&on_terminal(&sandbox, &format!("{args} --verbose"))), jobs);
    assert_eq!(passes(&sandbox.run(args.split(' '))), jobs);
}

#[test]
fn the_printed_entry_makes_its_failure_known_and_leaves_the_other_jobs_alone() {
    let sandbox = Sandbox::new();
    let wrong = sandbox.read(fixture("faults/nibbles_interleaved.wgsl"));
    sandbox.write("right.wgsl", fix(&wrong));
    sandbox.write("wrong.wgsl", wrong);
    let manifest =
        "scheme = 'q4_0'\n[[variant]]\nkernel = 'wrong.wgsl'\n[[variant]]\nkernel = 'right.wgsl'\n";
    sandbox.write("both.toml", manifest);
    let failed = sandbox.run(["run", "both.toml"]);
    failed.exits(1);
    let entry = failed.stdout.split_once("    [[known]]").unwrap().1.split("\n\n").next().unwrap();
    assert!(entry.contains("digest = "), "{entry}");
    sandbox.write("both.toml", format!("{manifest}\n    [[known]]{entry}\n"));
    sandbox.run(["run", "both.toml"]).exits(0).says("1 failed as known, 1 passed");
}
