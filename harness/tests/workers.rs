//! Code under test that crashes, hangs or prints costs one job, and no process outlives a run.

#![cfg(target_os = "linux")]

mod common;

use std::fs;
use std::process::Command;

use common::{Running, Sandbox, eventually, fixture, signal};
use qconform_reports::{Exit, JobResult, Run, Verdict};

/// Runs both forms of a decoder in `unruly/decoder.c` through one worker at a time.
fn unruly(name: &str, flags: &[&str], code: i32) -> [JobResult; 2] {
    let sandbox = Sandbox::new();
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o"]).arg(sandbox.join("unruly.so"));
    assert!(compile.arg(fixture("unruly/decoder.c")).status().unwrap().success());
    let symbol = format!("--symbol={name}_{{scheme}}");
    let args =
        ["run", "--library=./unruly.so", &symbol, "--scheme=f32,bf16", "--profile=quick", "-j1"];
    sandbox.run(args.iter().chain(flags)).exits(code);
    let run = sandbox.results();
    assert!(run.complete);
    run.results.try_into().unwrap()
}

#[test]
fn a_worker_serves_one_job_after_another() {
    let [first, second] = unruly("pid", &[], 0);
    assert!(first.log.lines().next().unwrap().parse::<u32>().is_ok());
    assert_eq!(first.log.lines().next(), second.log.lines().next());
}

#[test]
fn a_crash_costs_one_job_and_keeps_its_last_words() {
    let [crashed, next] = unruly("crash", &[], 1);
    assert_eq!((crashed.verdict, next.verdict), (Verdict::Crashed, Verdict::Exact));
    assert!(
        crashed.log.contains("during a launch") && crashed.log.contains("last words"),
        "{crashed:?}"
    );
    assert_eq!(next.log, "");
}

#[test]
fn a_hang_costs_one_job() {
    let [hung, next] = unruly("hang", &["--timeout=2"], 1);
    assert_eq!((hung.verdict, next.verdict), (Verdict::TimedOut, Verdict::Exact));
    assert!(hung.log.contains("2s (--timeout)"), "{}", hung.log);
}

#[test]
fn the_time_limit_starts_again_with_each_launch() {
    let [slow, _] = unruly("slow", &["--timeout=2"], 0);
    assert!(slow.timings.device > 2.0, "{slow:?}");
}

#[test]
fn workers_need_the_temporary_folder_and_leave_nothing_in_it() {
    let sandbox = Sandbox::new();
    let run = || {
        let mut command = sandbox.command();
        command.args(["run", "--exec=cat", "--scheme=f32", "--profile=quick"]);
        common::Ended::from(command.env("TMPDIR", sandbox.join("scratch")).output().unwrap())
    };
    run().exits(2).says("scratch: No such file");
    fs::create_dir(sandbox.join("scratch")).unwrap();
    run().exits(0);
    assert_eq!(fs::read_dir(sandbox.join("scratch")).unwrap().count(), 0);
}

#[test]
fn a_runaway_allocation_costs_one_job() {
    let [hog, next] = unruly("hog", &["--memory-limit=200"], 1);
    assert_eq!((hog.verdict, next.verdict), (Verdict::Crashed, Verdict::Exact));
    assert!(hog.log.contains("over 200 MiB"), "{}", hog.log);
}

#[test]
fn what_a_decoder_prints_stays_with_its_job_and_is_bounded() {
    let [loud, quiet] = unruly("chatter", &[], 0);
    assert!(loud.log.contains("chatter") && loud.log.contains("bytes left out"));
    assert!(loud.log.len() < 9000);
    assert!(quiet.log.starts_with("no line end") && !quiet.log.contains("chatter"));
}

#[test]
fn damage_from_an_earlier_job_does_not_blame_a_right_one() {
    let [_, victim] = unruly("damage", &[], 0);
    assert_eq!(victim.verdict, Verdict::Exact);
    assert!(victim.notes.iter().any(|note| note.contains("fresh worker")), "{victim:?}");
}

#[test]
fn a_crash_that_happens_again_in_a_fresh_worker_counts() {
    let [first, crashed] = unruly("late_crash", &[], 1);
    assert_eq!((first.verdict, crashed.verdict), (Verdict::Exact, Verdict::Crashed));
}

#[test]
fn a_crash_is_seen_at_once_though_a_child_holds_the_workers_pipes() {
    let [crashed, _] = unruly("fork_and_crash", &["--timeout=30"], 1);
    assert_eq!(crashed.verdict, Verdict::Crashed, "{crashed:?}");
}

#[test]
fn a_decoder_that_exits_like_a_panic_is_still_blamed() {
    let [crashed, _] = unruly("exit", &[], 1);
    assert_eq!(crashed.verdict, Verdict::Crashed);
}

/// Runs a shell script as the decoder of f32.
fn script(text: &str) -> (common::Ended, Sandbox) {
    let sandbox = Sandbox::new();
    sandbox.write("decode.sh", text);
    let args = ["run", "--exec=sh", "--exec-arg=decode.sh", "--scheme=f32", "--profile=quick"];
    (sandbox.run(args.iter().chain(&["--timeout=30", "--no-diagnosis"])), sandbox)
}

#[test]
fn a_program_ends_with_its_exit_though_its_child_holds_its_output() {
    script("sleep 600 & cat").0.exits(0);
    let (ended, sandbox) = script("sleep 600 & exit 3");
    ended.exits(1);
    assert_eq!(sandbox.only_result().verdict, Verdict::Crashed);
}

#[test]
fn a_program_that_is_killed_is_not_blamed() {
    script("kill -KILL $$").0.exits(2).says("killed from outside");
}

/// A run whose first job has passed and been saved, and whose second has stalled.
struct Stalled {
    run: Running,
    worker: u32,
    decoder: u32,
    sandbox: Sandbox,
}

impl Stalled {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let script = format!("--exec-arg={}", fixture("unruly/stall.sh").display());
        let args = ["run", "--exec=sh", &script, "--exec-arg={scheme}", "--scheme=f32,bf16"];
        let run =
            sandbox.start("log", args.iter().chain(&["--profile=quick", "-j1", "--timeout=600"]));
        let pids =
            eventually("the decoder stalls", || fs::read_to_string(sandbox.join("pids")).ok());
        eventually("the first result is saved", || sandbox.results().results.pop());
        let pids: Vec<u32> = pids.split_whitespace().map(|pid| pid.parse().unwrap()).collect();
        assert!(pids.iter().all(|&pid| is_running(pid)));
        Self { run, worker: pids[0], decoder: pids[1], sandbox }
    }

    /// Checks that nothing runs on, and that the finished job is on disk in a run that is no pass.
    fn aftermath(&self) -> Run {
        for pid in [self.worker, self.decoder] {
            eventually("the process has gone", || (!is_running(pid)).then_some(()));
        }
        let run = self.sandbox.results();
        assert_eq!((run.complete, run.planned, run.exit()), (false, 2, Exit::NotJudged));
        let [finished] = &run.results[..] else { panic!("{run:?}") };
        assert_eq!(finished.verdict, Verdict::Exact);
        run
    }
}

fn is_running(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn ctrl_c_or_termination_saves_what_is_done_and_leaves_no_process() {
    for name in ["INT", "TERM", "HUP"] {
        let mut stalled = Stalled::new();
        signal(name, stalled.run.0.id());
        assert_eq!(stalled.run.code(), Some(2));
        assert_eq!(stalled.aftermath().errors, ["interrupted"]);
        assert!(stalled.sandbox.read("log").contains("incomplete: 1 of 2"));
    }
}

#[test]
fn under_nohup_a_hangup_does_not_stop_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write("hang_up.sh", "kill -HUP $(cat parent); exec cat");
    let script = "echo $$ > parent; exec nohup \"$0\" run --exec=sh --exec-arg=hang_up.sh \
                  --scheme=f32 --profile=quick";
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_qconform")]).current_dir(sandbox.path());
    common::Ended::from(command.output().unwrap()).exits(0);
}

#[test]
fn no_process_outlives_a_parent_that_is_killed() {
    let mut stalled = Stalled::new();
    stalled.run.0.kill().unwrap();
    stalled.aftermath();
    // The dead run's lock does not hold up the next.
    stalled.sandbox.run(["run", "--exec=cat", "--scheme=f32", "--profile=quick"]).exits(0);
}

#[test]
fn a_killed_worker_blames_no_kernel_and_passes_none() {
    let mut stalled = Stalled::new();
    signal("KILL", stalled.worker);
    assert_eq!(stalled.run.code(), Some(2));
    assert!(stalled.aftermath().errors[0].contains("killed from outside"));
}
