//! No command replaces a file of the user's, and each replaces its own.

#![cfg(target_os = "linux")]

mod common;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use common::{Ended, Sandbox, eventually, fixture};
use qconform_reference::schemes;

/// `cat` is a right decoder of f32.
const RUN: &str = "run --exec=cat --scheme=f32 --profile=quick";
const DECODE: &str = "decode --scheme=q4_0 --hex=0038f0888888888888888888888888888888";
/// Whole words, so that its length does not give it away as no f32 values.
const MINE: &str = "1234,5678,90";

fn run(sandbox: &Sandbox, line: &str) -> Ended {
    sandbox.run(line.split(' '))
}

/// Runs a shell script in which `$Q` is the binary.
fn shell(sandbox: &Sandbox, script: &str) -> Ended {
    let (model, mut shell) = (sandbox.command(), Command::new("sh"));
    for (name, value) in model.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.current_dir(sandbox.path()).env("Q", model.get_program());
    shell.args(["-ec", script]).output().unwrap().into()
}

/// Each command, and a file that it writes.
fn writers() -> Vec<(String, &'static str)> {
    let mut writers = vec![(format!("{DECODE} --out=o/f"), "o/f")];
    for command in [RUN, "report earlier"] {
        writers.extend([
            (format!("{command} --junit=o/f"), "o/f"),
            (format!("{command} --summary=o/f"), "o/f"),
            (format!("{command} --out=o"), "o/index.html"),
            (format!("{command} --out=o"), "o/results.json"),
        ]);
    }
    let vectors = ["o/index.json", "o/q4_0.blocks", "o/q4_0.f32"];
    writers.extend(vectors.map(|file| ("vectors --scheme=q4_0 --out=o".to_owned(), file)));
    writers
}

fn with_earlier_run() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("earlier/results.json", fs::read(fixture("outputs-1/results.json")).unwrap());
    sandbox
}

#[test]
fn a_file_of_the_users_is_refused_however_it_is_reached() {
    for (command, file) in writers() {
        let sandbox = with_earlier_run();
        run(&sandbox, &command).exits(0);
        let (mine, path) = (sandbox.write("mine", MINE), sandbox.join(file));
        for way in ["copy", "link", "hard link"] {
            fs::remove_file(&path).unwrap();
            match way {
                "copy" => fs::write(&path, MINE).unwrap(),
                "link" => symlink("../mine", &path).unwrap(),
                _ => fs::hard_link(&mine, &path).unwrap(),
            }
            let ended = run(&sandbox, &command);
            assert!(!ended.exits(2).says(file).says("move it").stdout.contains("PASS"), "{ended}");
            assert_eq!([sandbox.read(file), sandbox.read("mine")], [MINE; 2], "{command}: {way}");
        }
    }
}

#[test]
fn an_empty_file_and_our_own_are_replaced() {
    for (command, file) in writers() {
        let sandbox = with_earlier_run();
        let path = sandbox.write(file, "");
        for _ in 0..2 {
            run(&sandbox, &command).exits(0);
            assert_ne!(path.metadata().unwrap().len(), 0, "{command}");
        }
    }
}

#[test]
fn the_first_releases_files_are_replaced() {
    let sandbox = Sandbox::new();
    let names = ["index.html", "results.json", "junit.xml", "summary.md"];
    let old = names.map(|name| fs::read_to_string(fixture("outputs-1").join(name)).unwrap());
    for (name, text) in names.iter().zip(&old) {
        sandbox.write(name, text);
    }
    run(&sandbox, &format!("{RUN} --seed=7 --out=. --junit=junit.xml --summary=summary.md"))
        .exits(0);
    assert!(names.iter().zip(old).all(|(name, old)| sandbox.read(name) != old));
}

#[test]
fn files_that_only_resemble_ours_are_refused() {
    let sandbox = Sandbox::new();
    for (flag, file, text) in [
        ("--junit=j.xml", "j.xml", "<?xml version=\"1.0\"?>\n<testsuites name=\"pytest\"/>"),
        ("--summary=s.md", "s.md", "## qconform: how we use it\n"),
        ("--out=a", "a/index.html", "<!DOCTYPE html><title>Our use of qconform: notes</title>"),
        ("--out=b", "b/results.json", "{\"format\":1,\"version\":\"2\",\"results\":[]}"),
        ("--junit=absent/../k.toml", "k.toml", "kernel = 'k.cl'"),
    ] {
        sandbox.write(file, text);
        run(&sandbox, &format!("{RUN} {flag}")).exits(2).says("move it");
        assert_eq!(sandbox.read(file), text);
    }
}

#[test]
fn a_link_to_our_file_stays_a_link_and_a_hard_link_keeps_the_old_report() {
    let sandbox = Sandbox::new();
    symlink("real.md", sandbox.join("s.md")).unwrap();
    run(&sandbox, &format!("{RUN} --summary=s.md --seed=1")).exits(0);
    fs::hard_link(sandbox.join("real.md"), sandbox.join("kept.md")).unwrap();
    run(&sandbox, &format!("{RUN} --summary=s.md --seed=2")).exits(0);
    assert!(sandbox.join("s.md").is_symlink());
    assert!(
        sandbox.read("real.md").contains("seed 2") && sandbox.read("kept.md").contains("seed 1")
    );
}

#[test]
fn two_outputs_cannot_be_one_file() {
    for flags in
        ["--junit=f --summary=./f", "--junit=f --summary=link", "--out=o --junit=o/index.html"]
    {
        let sandbox = Sandbox::new();
        symlink("f", sandbox.join("link")).unwrap();
        run(&sandbox, &format!("{RUN} {flags}")).exits(2).says("would both write");
        assert!(!sandbox.join("o").exists());
    }
    run(&Sandbox::new(), &format!("{RUN} --junit=/dev/null --summary=/dev/null")).exits(0);
}

#[test]
fn an_input_is_no_output_even_if_it_would_pass_for_one() {
    let sandbox = Sandbox::new();
    sandbox.write("k.wgsl", "#include \"empty.h\"");
    sandbox.write("empty.h", "");
    run(&sandbox, "run k.wgsl --scheme=q4_0 --junit=empty.h").exits(2).says("replace the input");
    assert_eq!(sandbox.read("empty.h"), "");

    let zeros = sandbox.write("zeros", [0; 8]);
    for rest in ["- --out zeros <zeros", "zeros --out /dev/stdout >>zeros"] {
        shell(&sandbox, &format!("$Q decode --scheme f16 {rest}"))
            .exits(2)
            .says("replace the input");
        assert_eq!(fs::read(&zeros).unwrap(), [0; 8]);
    }
}

#[test]
fn a_stream_is_added_to_once() {
    for script in [
        "{ echo mine; $Q RUN --summary /dev/stdout; } >log",
        "{ echo mine >&2; $Q RUN --summary /dev/stderr; } 2>log",
        "echo mine >log; $Q RUN --summary /dev/fd/3 3>>log",
        "echo mine >log; $Q RUN --summary /dev/stdout | cat >>log",
        "echo mine >log; mkfifo pipe; cat pipe >>log & $Q RUN --summary pipe; wait",
        "echo mine >log; GITHUB_STEP_SUMMARY=$PWD/log $Q RUN --summary log",
    ] {
        let sandbox = Sandbox::new();
        shell(&sandbox, &script.replace("RUN", RUN)).exits(0);
        let log = sandbox.read("log");
        assert!(
            log.starts_with("mine\n") && log.contains("## qconform: passed\n"),
            "{script}: {log}"
        );
        assert_eq!(log.matches("## qconform").count(), 1, "{script}: {log}");
    }
}

#[test]
fn a_file_saved_during_the_run_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.write("saves.sh", "echo mine >s.md; exec cat");
    let flags = "--scheme=f32 --profile=quick --junit=j.xml --summary=s.md";
    run(&sandbox, &format!("run --exec=sh --exec-arg=saves.sh {flags}")).exits(2).says("move it");
    assert_eq!(sandbox.read("s.md"), "mine\n");
    assert!(sandbox.read("j.xml").contains("<error"));
}

#[test]
fn decode_replaces_the_values_of_any_scheme_but_no_other_binary_file() {
    let sandbox = Sandbox::new();
    run(&sandbox, "vectors --out=v --seed=5").exits(0);
    for scheme in schemes() {
        run(&sandbox, &format!("decode --scheme={scheme} v/{scheme}.blocks --out=values")).exits(0);
    }
    // These are no likely weights, and are replaced only by themselves.
    for _ in 0..2 {
        run(&sandbox, "decode --scheme=f32 --hex=0102030405060708 --out=odd").exits(0);
    }
    let blocks = fs::read(sandbox.join("v/q4_k.blocks")).unwrap();
    for bytes in [&b"GGUF\x03\0\0\0"[..], b"\x03\x02\x23\x07\0\0\x01\0", &[0; 18], &blocks] {
        let mine = sandbox.write("mine", bytes);
        run(&sandbox, &format!("{DECODE} --out=mine")).exits(2).says("mine does not look like");
        assert!(fs::read(mine).unwrap() == bytes);
    }
}

#[test]
fn vectors_that_the_index_no_longer_lists_are_still_ours_until_they_are_edited() {
    let sandbox = Sandbox::new();
    for flags in ["--scheme=q4_0", "--scheme=q8_0", "--scheme=q4_0 --seed=2"] {
        run(&sandbox, &format!("vectors --out=v {flags}")).exits(0);
    }
    fs::remove_file(sandbox.join("v/q4_0.blocks")).unwrap();
    run(&sandbox, "vectors --out=v --scheme=q4_0").exits(0);

    for scheme in ["q4_0", "q8_0"] {
        let path = sandbox.join(format!("v/{scheme}.f32"));
        let mut edited = fs::read(&path).unwrap();
        *edited.last_mut().unwrap() ^= 1;
        fs::write(&path, &edited).unwrap();
        run(&sandbox, &format!("vectors --out=v --scheme={scheme}"))
            .exits(2)
            .says("has been changed");
        assert!(fs::read(path).unwrap() == edited);
    }
}

#[test]
fn the_library_is_guarded_too() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.write("k.toml", "exec = 'cat'\nscheme = 'f32'");
    sandbox.write("out/.qconform/lock", "");
    sandbox.write("out/index.html", MINE);
    let error = qconform::Check::new(manifest).out(sandbox.join("out")).run().unwrap_err();
    assert!(error.to_string().contains("index.html is not from qconform"), "{error}");
    assert_eq!(sandbox.read("out/index.html"), MINE);
}

const FOR_CI: &str = "--junit j.xml --summary=s.md";

fn write_old_pass(sandbox: &Sandbox) {
    sandbox.write("j.xml", fs::read(fixture("outputs-1/junit.xml")).unwrap());
    sandbox.write("s.md", fs::read(fixture("outputs-1/summary.md")).unwrap());
}

#[test]
fn no_old_pass_stands_after_a_failed_start() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.toml", "kernel = ");
    sandbox.write("docs/index.html", MINE);
    for (command, cause) in [
        ("run bad.toml", "not valid TOML"),
        ("run bad.toml", "bad.toml:1:10"),
        ("run --seed=x", "invalid value"),
        ("run --no-such-flag", "unexpected argument"),
        ("run --op=scales --scheme=f32", "no job to run"),
        ("run --model=absent.gguf", "absent.gguf"),
        ("run --watch", "needs a PATH"),
        ("run --out=docs", "is not from qconform"),
        ("run --out=bad.toml/out", "cannot write"),
        ("report absent", "cannot read absent"),
        ("report", "required arguments"),
    ] {
        write_old_pass(&sandbox);
        run(&sandbox, &format!("{command} {FOR_CI}")).exits(2).says(cause);
        let (junit, summary) = (sandbox.read("j.xml"), sandbox.read("s.md"));
        assert!(junit.contains("<error") && junit.contains(cause), "{command}: {junit}");
        assert!(
            summary.starts_with("## qconform: not judged") && summary.contains(cause),
            "{summary}"
        );
    }
    assert!(!sandbox.join("qconform.out").exists());
}

#[test]
fn a_failed_start_spares_the_users_file_and_still_replaces_ours() {
    for command in [RUN, "run absent.toml", "run --seed=x"] {
        let sandbox = Sandbox::new();
        write_old_pass(&sandbox);
        sandbox.write("j.xml", MINE);
        run(&sandbox, &format!("{command} {FOR_CI}")).exits(2);
        assert_eq!(sandbox.read("j.xml"), MINE);
        assert!(sandbox.read("s.md").starts_with("## qconform: not judged"), "{command}");
    }
}

#[test]
fn a_command_that_runs_nothing_leaves_the_last_results() {
    let sandbox = Sandbox::new();
    write_old_pass(&sandbox);
    for command in
        ["run --help", "run --list absent", "run --list --seed=x", "run --seed=x --exec-arg"]
    {
        run(&sandbox, &format!("{command} --summary=s.md"));
        assert!(sandbox.read("s.md").starts_with("## qconform: passed"), "{command}");
    }
}

#[test]
fn an_old_pass_that_cannot_be_replaced_is_removed() {
    let sandbox = Sandbox::new();
    write_old_pass(&sandbox);
    shell(&sandbox, &format!("trap '' XFSZ; ulimit -f 0; $Q {RUN} {FOR_CI}")).exits(2);
    assert!(!sandbox.join("j.xml").exists() && !sandbox.join("s.md").exists());
}

#[test]
fn watch_withdraws_its_pass_and_spares_a_file_saved_between_rounds() {
    let sandbox = Sandbox::new();
    let manifest = "exec = 'cat'\nscheme = 'f32'";
    sandbox.write("k/k.toml", manifest);
    let _watch = sandbox.start("log", "run k --watch --profile=quick --summary=s.md".split(' '));
    let round = |count| {
        let ended = || sandbox.read("log").matches("watching for changes").count() >= count;
        eventually("the round has ended", || ended().then(|| sandbox.read("s.md")))
    };
    assert!(round(1).starts_with("## qconform: passed"));
    sandbox.write("k/k.toml", "exec = ");
    assert!(round(2).starts_with("## qconform: not judged"));
    sandbox.write("s.md", MINE);
    sandbox.write("k/k.toml", manifest);
    assert_eq!(round(3), MINE);
    assert!(sandbox.read("log").contains("s.md is not a summary from qconform"));
}
