//! `qconform report`, and the action's script that calls it.

mod common;

use common::{Ended, Sandbox};
use qconform_reports::{JobResult, Outcome, Run, Verdict};

const REPLAY: &str = "failures/k-q4_0/wgpu-cpu";

/// The `--out` folder of a run in which one job failed on `device`.
fn write_failure(sandbox: &Sandbox, folder: &str, device: &str, replay: &str) {
    let job = JobResult {
        id: "k/q4_0".into(),
        device: device.into(),
        verdict: Verdict::Wrong,
        outcome: Outcome::Fail,
        replay: Some(replay.into()),
        ..JobResult::default()
    };
    let run = Run { complete: true, planned: 1, results: vec![job], ..Run::default() };
    run.write(&sandbox.join(folder).join("results.json")).unwrap();
    sandbox.write(format!("{folder}/{REPLAY}/source/k.wgsl"), device);
}

fn replayed_sources(sandbox: &Sandbox) -> Vec<String> {
    let folders = sandbox.results().results.into_iter().map(|job| job.replay.unwrap());
    folders.map(|folder| sandbox.read(format!("qconform.out/{folder}/source/k.wgsl"))).collect()
}

#[test]
fn real_shards_join_to_what_one_run_gives() {
    let sandbox = Sandbox::new();
    let run = |flags: &str| {
        let common = "run --backend wgpu --op dequant --scheme q4_0,q5_0,q8_0 --profile quick";
        sandbox.run(common.split(' ').chain(flags.split(' '))).exits(0);
    };
    run("--out whole");
    run("--shard 1/2 --out parts/1");
    sandbox.run(["report", "parts"]).exits(2).says("missing shard 2/2");
    sandbox.run(["report", "parts/1", "--out", "parts/1"]).exits(2).says("would replace the shard");

    run("--shard 2/2 --out parts/2");
    sandbox.run(["report", "parts", "--junit", "j.xml", "--summary", "s.md"]).exits(0);
    let whole = Run::read(&sandbox.join("whole/results.json")).unwrap();
    let lines = |run: &Run| qconform_reports::snapshot_of(&run.results);
    assert_eq!(lines(&sandbox.results()), lines(&whole));
    assert_eq!(sandbox.read("j.xml").matches("<testcase ").count(), whole.results.len());
    assert!(sandbox.read("s.md").starts_with("## qconform: passed"));
    assert!(sandbox.read("qconform.out/index.html").contains("<h1>Passed"));
}

#[test]
fn replay_folders_of_one_name_all_come_along_and_do_not_pile_up() {
    let sandbox = Sandbox::new();
    write_failure(&sandbox, "a", "first", REPLAY);
    write_failure(&sandbox, "b", "second", REPLAY);
    for inputs in [&["a", "b/results.json"][..], &["."], &["qconform.out"]] {
        sandbox.run([&["report"], inputs].concat()).exits(1).says("qconform replay qconform.out");
        assert_eq!(replayed_sources(&sandbox), ["first", "second"]);
        assert_eq!(sandbox.join("qconform.out/failures/k-q4_0").read_dir().unwrap().count(), 2);
    }
    assert_eq!(sandbox.read(format!("a/{REPLAY}/source/k.wgsl")), "first");
}

#[test]
fn results_without_their_replay_folder_still_make_a_report() {
    let sandbox = Sandbox::new();
    write_failure(&sandbox, "a", "first", "failures/gone");
    sandbox.run(["report", "a"]).exits(1).says("not beside their results.json");
    assert_eq!(sandbox.only_result().replay, None);
}

#[test]
fn nothing_outside_the_results_folder_is_copied() {
    let sandbox = Sandbox::new();
    let private = sandbox.write("private/file", "");
    for replay in ["../private", "failures/../../private", private.to_str().unwrap()] {
        write_failure(&sandbox, "a", "first", replay);
        sandbox.run(["report", "a"]).exits(2).says("names a replay folder outside");
    }
    #[cfg(unix)]
    {
        use std::os::unix::fs::symlink;
        symlink(sandbox.join("private"), sandbox.join("a/failures/link")).unwrap();
        write_failure(&sandbox, "a", "first", "failures/link");
        sandbox.run(["report", "a"]).exits(2).says("names a replay folder outside");
        symlink(&private, sandbox.join("a").join(REPLAY).join("link")).unwrap();
        write_failure(&sandbox, "a", "first", REPLAY);
        sandbox.run(["report", "a"]).exits(2).says("link is not a plain file");
    }
    assert!(!sandbox.join("qconform.out/failures").exists());
}

#[test]
fn bad_results_are_exit_2_with_the_file_and_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("cut.json", "{\"format\": 1, \"resu");
    sandbox.write("new.json", "{\"format\": 9}");
    sandbox.write("empty/other.txt", "");
    sandbox.run(["report", "cut.json"]).exits(2).says("cut.json is damaged");
    sandbox.run(["report", "new.json"]).exits(2).says("new.json has format 9");
    sandbox.run(["report", "empty"]).exits(2).says("no results.json in empty");
    sandbox.run(["report", "absent"]).exits(2).says("cannot read absent");
    assert!(!sandbox.join("qconform.out").exists());
}

#[test]
fn every_file_is_annotated_before_any_is_annotated_twice() {
    let job = |(file, index): (&str, usize)| JobResult {
        id: format!("{file}/{index}"),
        path: Some(file.into()),
        verdict: Verdict::Wrong,
        outcome: Outcome::Fail,
        ..JobResult::default()
    };
    let results = (0..20).map(|index| ("a.cl", index)).chain([("b.cl", 0), ("c.cl", 0)]).map(job);
    let errors = (0..20).map(|index| format!("problem {index}")).collect();
    let run = Run { complete: true, results: results.collect(), errors, ..Run::default() };
    let all = qconform_reports::annotations(&run);
    let starts: Vec<_> = all.lines().map(|line| line.split(',').next().unwrap()).collect();
    let problem = "::error title=qconform::problem 0";
    assert_eq!(
        starts[..4],
        [problem, "::error file=a.cl", "::error file=b.cl", "::error file=c.cl"]
    );
    assert_eq!(starts.len(), 42);
}

#[cfg(unix)]
#[test]
fn the_action_installs_the_drivers_where_apt_has_no_glslc() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    for (apt_cache, has_glslc) in [("echo Package: glslc", true), ("exit 100", false)] {
        // A PATH on which apt only prints its arguments.
        let sandbox = Sandbox::new();
        for (name, script) in
            [("apt-get", "echo \"$@\""), ("apt-cache", apt_cache), ("id", "echo 0")]
        {
            let path = sandbox.write(name, format!("#!/bin/sh\n{script}"));
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        for name in ["bash", "dirname", "env"] {
            symlink(which::which(name).unwrap(), sandbox.join(name)).unwrap();
        }
        let mut script = std::process::Command::new(common::root().join("action/install.sh"));
        let ended =
            Ended::from(script.arg("drivers").env("PATH", sandbox.path()).output().unwrap());
        let installed = ended.exits(0).says("mesa-vulkan-drivers").stdout.lines().last().unwrap();
        assert_eq!(installed.ends_with(" glslc"), has_glslc, "{ended}");
        assert_eq!(ended.stdout.contains("::warning::apt has no glslc"), !has_glslc, "{ended}");
    }
}

#[cfg(unix)]
#[test]
fn the_action_passes_its_inputs_on_as_text() {
    let sandbox = Sandbox::new();
    let folder = "-my $(touch made) *";
    write_failure(&sandbox, folder, "first", REPLAY);
    sandbox.write("qconform/bin/.keep", "");
    let program = sandbox.join("qconform/bin/qconform");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_qconform"), program).unwrap();
    let action = |paths: &str| {
        let mut script = std::process::Command::new(common::root().join("action/run.sh"));
        script.current_dir(sandbox.path()).env("RUNNER_TEMP", sandbox.path()).envs([
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_OUTPUT", "output"),
            ("GITHUB_STEP_SUMMARY", "summary"),
            ("INPUT_COMMAND", "report"),
            ("INPUT_PATHS", paths),
            ("INPUT_ARGS", ""),
            ("INPUT_SHARD", ""),
            ("INPUT_CHANGED", ""),
            ("INPUT_OUT", "my out"),
        ]);
        Ended::from(script.output().unwrap())
    };
    action(&format!("{folder}\r\n\n")).exits(1).says("::error title=qconform");
    assert_eq!(sandbox.read("output"), "exit-code=1\n");
    assert!(sandbox.read("summary").starts_with("## qconform: failed"));
    assert!(sandbox.join("my out/junit.xml").exists() && !sandbox.join("made").exists());
    action("\n").exits(2).says("'paths' is empty");
    assert!(!sandbox.read("my out/junit.xml").contains("k/q4_0"));
    action("absent").exits(2);
    assert!(sandbox.read("summary").contains("cannot read absent"));
    sandbox.write("my out/junit.xml", "mine");
    action("\n").exits(2);
    action(folder).exits(2).says("junit.xml is not a JUnit file from qconform");
    assert_eq!(sandbox.read("my out/junit.xml"), "mine");
}
