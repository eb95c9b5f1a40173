//! What makes a run a CI gate: known failures, `--changed`, `--shard`, `--list` and `--watch`.

mod common;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use common::{Ended, Sandbox, fixture};
use qconform_reports::{Exit, Outcome, Run};

const CALL: &str = r#"
scheme = "q4_0"
bind = ["src", "dst", "params"]
set = { count = "blocks" }
threads = "blocks"
"#;

const WRONG: &str = "vec2(2u * j, 2u * j + 1u)";
const ALSO_WRONG: &str = "vec2(j + 16u, j)";
const RIGHT: &str = "vec2(j, j + 16u)";

/// Writes `NAME.toml`, `NAME.wgsl`, and `NAME.h`, which says where the nibbles go.
fn kernel(sandbox: &Sandbox, name: &str, places: &str, more: &str) {
    let faulty = fs::read_to_string(fixture("faults/nibbles_interleaved.wgsl")).unwrap();
    let stem = name.rsplit('/').next().unwrap();
    let text = format!("#include \"{stem}.h\"\n{}", faulty.replace(WRONG, "PLACES"));
    sandbox.write(format!("{name}.wgsl"), text);
    sandbox.write(format!("{name}.h"), format!("#define PLACES {places}\n"));
    sandbox.write(format!("{name}.toml"), format!("kernel = \"{stem}.wgsl\"{CALL}{more}"));
}

fn quick(sandbox: &Sandbox, args: &[&str]) -> Ended {
    sandbox.run(["run", "--profile=quick", "--no-diagnosis"].iter().chain(args))
}

fn listed(sandbox: &Sandbox, args: &[&str]) -> Vec<String> {
    let ended = sandbox.run(["run", "--list"].iter().chain(args));
    ended.exits(0).stdout.lines().map(str::to_owned).collect()
}

#[test]
fn a_known_failure_passes_the_gate_only_as_recorded() {
    for (places, keys, outcome, code) in [
        (WRONG, "", Outcome::Known, 0),
        (WRONG, "verdict = 'wrong'", Outcome::Known, 0),
        (WRONG, "verdict = 'crashed'", Outcome::Fail, 1),
        (WRONG, "device = 'another card'", Outcome::Fail, 1),
        (RIGHT, "", Outcome::UnexpectedPass, 1),
        (RIGHT, "device = 'another card'", Outcome::Pass, 0),
    ] {
        let sandbox = Sandbox::new();
        kernel(&sandbox, "k", places, &format!("[[known]]\nreason = 'not fixed yet'\n{keys}"));
        let ended = quick(&sandbox, &["k.toml"]);
        ended.exits(code);
        assert_eq!(sandbox.only_result().outcome, outcome, "{places} {keys}");
        assert_eq!(ended.stdout.contains("not fixed yet"), !keys.contains("device"), "{ended}");
    }
}

#[test]
fn a_known_failure_without_a_verdict_warns_of_a_kernel_that_no_longer_builds() {
    for (places, keys, warns) in [
        ("vec2(j,,", "", true),
        ("vec2(j,,", "verdict = 'build-failed'", false),
        (WRONG, "", false),
    ] {
        let sandbox = Sandbox::new();
        kernel(&sandbox, "k", places, &format!("[[known]]\nreason = 'not fixed yet'\n{keys}"));
        quick(&sandbox, &["k.toml", "--out=first"]).exits(0);
        // The warning must also outlast the joining of shards.
        let mut report = sandbox.command();
        report.args(["report", "first", "--summary=s.md"]).env("GITHUB_ACTIONS", "true");
        let ended = Ended::from(report.output().unwrap());
        let warning = "k.wgsl (1 job) did not build, which passes only because";
        for (text, label) in [
            (&ended.exits(0).stdout, "\nwarning: "),
            (&ended.stdout, "\n::warning title=qconform::"),
            (&sandbox.read("s.md"), "**Warnings**\n\n- "),
            (&sandbox.read("first/index.html"), "<li>Warning: "),
        ] {
            assert_eq!(text.contains(&format!("{label}{warning}")), warns, "{label} {keys}");
        }
    }
}

#[test]
fn a_folder_run_passes_over_the_replay_folders_that_runs_left_in_it() {
    for out in ["report", "."] {
        let sandbox = Sandbox::new();
        kernel(&sandbox, "failures/of/mine/k", WRONG, "");
        for _ in 0..2 {
            sandbox
                .run(["run", ".", "--profile=quick", "--out", out])
                .exits(1)
                .says("1 job: 1 failed");
        }
        let results = Run::read(&sandbox.join(out).join("results.json")).unwrap().results;
        let replay = format!("{out}/{}", results[0].replay.as_ref().unwrap());
        // As it comes out of an artifact, and named by itself.
        fs::remove_dir_all(sandbox.join(out).join(".qconform")).unwrap();
        for path in [".", out, &replay] {
            assert_eq!(listed(&sandbox, &[path]).len(), 1, "{path}");
        }
        fs::rename(sandbox.join(replay), sandbox.join("kept")).unwrap();
        assert_eq!(listed(&sandbox, &["."]).len(), 2);
    }
}

#[test]
fn a_manifest_under_a_header_stops_a_folder_run_and_other_tools_tables_do_not() {
    for (text, code) in [
        ("[kernel]\nkernel = 'k.wgsl'\nscheme = 'q4_0'", 2),
        ("[kernel]\npath = 'k.wgsl'", 2),
        ("[Kernel]\nscheme = ['Q4_0']", 2),
        ("[[kernels]]\nfile = 'k.wgsl'", 2),
        ("[tool.qconform.first]\nkernel = 'k.wgsl'", 2),
        ("[decoder]\nexec = 'cat'\nscheme = { f32 = 0 }", 2),
        ("[kernel]\nimage = 'vmlinuz'\nthreads = 4", 0),
        ("[server]\nscheme = 'https'\nbind = '::1'\nthreads = 4", 0),
        ("[quantise]\nscheme = 'q4_0'\nthreads = 4", 0),
        ("[shader]\npath = 'k.wgsl'\nentry = 'main'", 0),
    ] {
        let sandbox = Sandbox::new();
        kernel(&sandbox, "k", RIGHT, "");
        sandbox.write("other.toml", text);
        let ended = sandbox.run(["run", "--list", "."]);
        assert_eq!(
            (ended.code, ended.stderr.contains("other.toml:")),
            (Some(code), code == 2),
            "{text}"
        );
    }
}

#[test]
fn a_kernels_blank_manifest_stops_a_folder_run() {
    let sandbox = Sandbox::new();
    kernel(&sandbox, "first", RIGHT, "");
    kernel(&sandbox, "second", RIGHT, "");
    sandbox.write("rustfmt.toml", "");
    assert_eq!(listed(&sandbox, &["."]).len(), 2);
    sandbox.write("second.toml", "\n");
    sandbox.run(["run", "--list", "."]).exits(2).says("second.toml");
}

#[cfg(target_os = "linux")]
#[test]
fn a_path_that_is_not_utf_8_is_named() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let sandbox = Sandbox::new();
    kernel(&sandbox, "good/k", RIGHT, "");
    kernel(&sandbox, "bad/k", RIGHT, "");
    fs::rename(sandbox.join("bad"), sandbox.join(OsStr::from_bytes(b"caf\xe9"))).unwrap();
    for line in [
        &b"run ."[..],
        b"run caf\xe9/k.wgsl --scheme=q4_0",
        b"run good --include caf\xe9",
        b"run good --out caf\xe9/out",
        b"run --exec caf\xe9/program --scheme=f32",
    ] {
        let words = line.split(|&byte| byte == b' ').map(OsStr::from_bytes);
        sandbox.run(words).exits(2).says("caf\\xE9").says("is not UTF-8");
    }
}

#[test]
fn a_recorded_digest_lets_no_other_fault_through() {
    let sandbox = Sandbox::new();
    kernel(&sandbox, "k", WRONG, "");
    sandbox.run(["run", "k.toml", "--no-diagnosis"]).exits(1);
    let digest = sandbox.only_result().digest.unwrap();
    let known = format!("[[known]]\nreason = 'not fixed yet'\ndigest = '{digest}'");
    kernel(&sandbox, "k", WRONG, &known);
    quick(&sandbox, &["k.toml", "--seed=random"]).exits(0);
    kernel(&sandbox, "k", ALSO_WRONG, &known);
    quick(&sandbox, &["k.toml"]).exits(1).says(&digest);
}

#[test]
fn a_name_that_no_variant_uses_is_an_error_once_all_are_built() {
    let sandbox = Sandbox::new();
    // The source has this word, so only reflection shows that it is no scalar.
    let variants = "[[variant]]\nname = 'one'\nset = { block = 1 }\n[[variant]]\nname = 'two'\n";
    kernel(&sandbox, "k", RIGHT, variants);
    quick(&sandbox, &["k.toml"]).exits(2).says("has a scalar `block`").says("k.toml:8");
    quick(&sandbox, &["k.toml", "--id=*one*"]).exits(0);
}

#[test]
fn list_follows_the_filters_and_writes_nothing() {
    let sandbox = Sandbox::new();
    let ids = listed(
        &sandbox,
        &["--scheme=Q4_K,q6_k", "--op=mat_vec", "--backend=wgpu", "--backend=opencl"],
    );
    // Two schemes, two backends and two mat-vec kernels.
    assert_eq!(ids.len(), 8, "{ids:?}");
    assert_eq!(listed(&sandbox, &["--id", &ids[0]]), ids[..1]);
    assert_eq!(listed(&sandbox, &["--scheme=all"]), listed(&sandbox, &[]));
    assert_eq!(fs::read_dir(sandbox.path()).unwrap().count(), 0);
}

#[test]
fn a_selection_of_nothing_and_bad_flags_exit_with_2() {
    let sandbox = Sandbox::new();
    for (args, words) in [
        (&["--op=scales", "--scheme=f32"][..], "no job to run"),
        (&["--scheme=Q4K"], "did you mean `q4_k`"),
        (&["--backend=glide"], "vulkan"),
        (&["--shard=0/2"], "K/N"),
        (&["--shard=3/2"], "K/N"),
        (&["--timeout=nan"], "seconds"),
        (&["--seed=x"], "random"),
        (&["--id=["], "--id"),
        (&["--exec=cat"], "--scheme"),
        (&["--include=nowhere"], "nowhere"),
        (&["--model=nowhere.gguf"], "nowhere.gguf"),
        (&["--watch"], "needs a PATH"),
        (&["--backend=wgpu", "--device=no such card"], "matches none of its devices"),
    ] {
        quick(&sandbox, args).exits(2).says(words);
    }
}

#[test]
fn a_manifest_that_is_named_twice_runs_once_and_namesakes_get_their_own_ids() {
    let sandbox = Sandbox::new();
    kernel(&sandbox, "a/k", RIGHT, "");
    kernel(&sandbox, "b/k", RIGHT, "");
    let ids = listed(&sandbox, &["a", "./a/k.toml", "b/k.toml"]);
    assert!(ids.len() == 2 && ids[0] != ids[1], "{ids:?}");
}

#[test]
fn shards_split_the_jobs_and_other_jobs_do_not_move_them() {
    let sandbox = Sandbox::new();
    let shards = ["1/3", "2/3", "3/3"].map(|shard| listed(&sandbox, &["--shard", shard]));
    let mut all = listed(&sandbox, &[]);
    assert!(shards.iter().all(|shard| shard.len() > all.len() / 4));
    let mut joined = shards.concat();
    joined.sort();
    all.sort();
    assert_eq!(joined, all);
    assert_eq!(all.iter().collect::<BTreeSet<_>>().len(), all.len());
    let fewer = listed(&sandbox, &["--shard=2/3", "--op=get_rows"]);
    assert!(!fewer.is_empty() && fewer.iter().all(|id| shards[1].contains(id)));
}

#[test]
fn shards_join_into_what_one_run_finds_even_if_one_is_empty() {
    let sandbox = Sandbox::new();
    kernel(&sandbox, "right", RIGHT, "");
    kernel(&sandbox, "wrong", WRONG, "");
    let parts = Vec::from(["1/3", "2/3", "3/3"].map(|shard| {
        let code = quick(&sandbox, &[".", "--shard", shard]).code;
        let failed = sandbox.results().count(Outcome::Fail);
        assert_eq!(code, Some(failed as i32));
        sandbox.results()
    }));
    assert_eq!(Run::join(parts[1..].to_vec()).unwrap().exit(), Exit::NotJudged);
    let whole = Run::join(parts).unwrap();
    assert_eq!((whole.results.len(), whole.exit()), (2, Exit::Failed));
}

fn git(sandbox: &Sandbox, args: &[&str]) {
    let mut git = Command::new("git");
    git.current_dir(sandbox.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]);
    Ended::from(git.args(args).output().unwrap()).exits(0);
}

fn commit(sandbox: &Sandbox) {
    for args in [&["init"][..], &["add", "."], &["commit", "-m", "Change"]] {
        git(sandbox, args);
    }
}

#[test]
fn changed_selects_the_jobs_whose_files_differ() {
    fn append(sandbox: &Sandbox, name: &str) {
        sandbox.write(name, sandbox.read(name) + "\n");
    }
    type Edit = fn(&Sandbox);
    let edits: [(Edit, &[&str]); 9] = [
        (|s| append(s, "é dir/first.toml"), &["first"]),
        (|s| append(s, "é dir/first.wgsl"), &["first"]),
        (|s| append(s, "é dir/second.h"), &["second"]),
        (|s| (append(s, "é dir/second.h"), commit(s)).1, &["second"]),
        (|s| fs::remove_file(s.join("é dir/second.h")).unwrap(), &["second"]),
        (|s| kernel(s, "é dir/third", RIGHT, ""), &["third"]),
        (|s| (s.write(".gitignore", "third.*"), kernel(s, "é dir/third", RIGHT, "")).1, &["third"]),
        (|s| append(s, "main.rs"), &[]),
        (|_| (), &[]),
    ];
    for (index, (edit, expected)) in edits.into_iter().enumerate() {
        let sandbox = Sandbox::new();
        kernel(&sandbox, "é dir/first", RIGHT, "");
        kernel(&sandbox, "é dir/second", RIGHT, "");
        sandbox.write("main.rs", "");
        commit(&sandbox);
        git(&sandbox, &["tag", "base"]);
        edit(&sandbox);
        let ids = listed(&sandbox, &["é dir", "--changed=base"]);
        assert_eq!(ids.len(), expected.len(), "edit {index}: {ids:?}");
        assert!(
            ids.iter().zip(expected).all(|(id, name)| id.contains(name)),
            "edit {index}: {ids:?}"
        );
    }
}

#[test]
fn changed_says_what_it_left_out_and_no_change_is_a_pass() {
    let sandbox = Sandbox::new();
    kernel(&sandbox, "first", WRONG, "");
    kernel(&sandbox, "second", WRONG, "");
    quick(&sandbox, &[".", "--changed=HEAD"]).exits(2).says("not a git repository");
    commit(&sandbox);
    quick(&sandbox, &[".", "--changed=HEAD"]).exits(0).says("no change since HEAD");
    quick(&sandbox, &[".", "--changed=nowhere"]).exits(2).says("no commit \"nowhere\"");
    quick(&sandbox, &["--changed=HEAD"]).exits(2).says("needs a PATH");
    kernel(&sandbox, "second", RIGHT, "");
    quick(&sandbox, &[".", "--changed=HEAD"]).exits(0).says("1 of 2 jobs left out");
}

#[test]
fn changed_sees_a_submodule_move_when_the_first_path_lies_in_it() {
    let sandbox = Sandbox::new();
    kernel(&sandbox, "sub/k", RIGHT, "");
    let in_submodule = |args: &[&str]| git(&sandbox, &[&["-C", "sub"], args].concat());
    for args in [&["init"][..], &["add", "."], &["commit", "-m", "Right"], &["tag", "inner"]] {
        in_submodule(args);
    }
    git(&sandbox, &["init"]);
    git(&sandbox, &["submodule", "add", "./sub"]);
    commit(&sandbox);
    git(&sandbox, &["tag", "base"]);
    assert!(listed(&sandbox, &["sub", "--changed=base"]).is_empty());

    kernel(&sandbox, "sub/k", WRONG, "");
    in_submodule(&["commit", "-am", "Wrong"]);
    // The submodule's own `base` is the broken commit.
    in_submodule(&["tag", "base"]);
    commit(&sandbox);
    quick(&sandbox, &["sub", "--changed=base"]).exits(1);
    let (elsewhere, sub) = (Sandbox::new(), sandbox.join("sub"));
    assert_eq!(listed(&elsewhere, &[sub.to_str().unwrap(), "--changed=base"]).len(), 1);
    sandbox.run(["run", "--list", "sub", "--changed=inner"]).exits(0).says("every job runs");

    let mut inside = sandbox.command();
    inside.current_dir(sub).args(["run", "--list", ".", "--changed=base"]);
    Ended::from(inside.output().unwrap()).exits(0).says("no change since base");
}

#[test]
fn changed_takes_three_dots_for_the_merge_base() {
    let sandbox = Sandbox::new();
    kernel(&sandbox, "ours", RIGHT, "");
    kernel(&sandbox, "theirs", RIGHT, "");
    commit(&sandbox);
    git(&sandbox, &["checkout", "-b", "trunk"]);
    kernel(&sandbox, "theirs", WRONG, "");
    commit(&sandbox);
    git(&sandbox, &["checkout", "-b", "topic", "HEAD~"]);
    kernel(&sandbox, "ours", WRONG, "");
    commit(&sandbox);
    assert_eq!(listed(&sandbox, &[".", "--changed=trunk"]).len(), 2);
    for revision in ["trunk...", "trunk...HEAD"] {
        assert_eq!(
            listed(&sandbox, &[".", "--changed", revision]),
            ["wgpu/dequant/ours.wgsl/q4_0"]
        );
    }
    quick(&sandbox, &[".", "--changed=nowhere..."]).exits(2).says("no commit \"nowhere\"");
    quick(&sandbox, &[".", "--changed=trunk..HEAD"]).exits(2).says("`BRANCH...`");
    git(&sandbox, &["checkout", "--orphan", "apart"]);
    commit(&sandbox);
    quick(&sandbox, &[".", "--changed=trunk..."]).exits(2).says("no commit in common");
}

#[test]
fn changed_warns_of_lost_manifests_and_of_kernels_that_nothing_covers() {
    let sandbox = Sandbox::new();
    for name in ["k/kept", "k/deleted", "k/emptied", "k/filtered"] {
        kernel(&sandbox, name, RIGHT, "");
    }
    sandbox.write("rustfmt.toml", "max_width = 100");
    commit(&sandbox);
    for name in ["k/deleted.toml", "rustfmt.toml"] {
        fs::remove_file(sandbox.join(name)).unwrap();
    }
    let saved = ["out/results.json", "out/failures/a/b/replay.json", "out/failures/a/b/kernel.cl"];
    for name in ["k/emptied.toml", "src/new.comp"].iter().chain(&saved) {
        sandbox.write(name, "# Nothing");
    }
    sandbox.write("k/filtered.wgsl", sandbox.read("k/kept.wgsl"));
    quick(&sandbox, &["k", "--changed=HEAD", "--id=*kept*"])
        .exits(0)
        .says("warning: manifests that are gone since HEAD, and their jobs with them: k/deleted.toml, k/emptied.toml\n")
        .says("no manifest of this run covers: src/new.comp\n");
}

#[test]
fn changed_runs_a_program_whose_manifest_git_does_not_hold() {
    let sandbox = Sandbox::new();
    sandbox.write(".gitignore", "ignored.toml");
    sandbox.write("ignored.toml", "exec = 'cat'\nscheme = 'f32'");
    sandbox.write("tracked.toml", "exec = 'cat'\nscheme = 'i32'");
    commit(&sandbox);
    assert_eq!(listed(&sandbox, &[".", "--changed=HEAD"]), ["exec/dequant/cat/f32"]);
}

#[test]
fn changed_in_our_own_repository_follows_the_built_in_kernels_and_the_rust_code() {
    let sandbox = Sandbox::new();
    for (name, text) in qconform_kernels::files() {
        sandbox.write(format!("kernels/{name}"), text);
    }
    sandbox
        .write("kernels/Cargo.toml", fs::read(common::root().join("kernels/Cargo.toml")).unwrap());
    commit(&sandbox);
    assert!(listed(&sandbox, &["--changed=HEAD"]).is_empty());
    sandbox.write("kernels/wgsl/mat_vec.wgsl", "edited");
    let mat_vec = listed(&sandbox, &["--id=wgpu/*/mat_vec.wgsl/*"]);
    assert_eq!(listed(&sandbox, &["--changed=HEAD"]), mat_vec);
    sandbox.write("harness/src/new.rs", "");
    assert_eq!(listed(&sandbox, &["--changed=HEAD"]), listed(&sandbox, &[]));
}

#[cfg(unix)]
#[test]
fn watch_runs_only_what_a_save_affects_and_outlasts_errors() {
    let sandbox = Sandbox::new();
    kernel(&sandbox, "k/first", RIGHT, "");
    kernel(&sandbox, "k/second", WRONG, "");
    let mut watch =
        sandbox.start("log", ["run", "k", "--watch", "--profile=quick", "--no-diagnosis"]);
    let round = |count: usize| {
        common::eventually("the round has ended", || {
            let log = sandbox.read("log");
            let rounds: Vec<&str> = log.split("watching for changes").collect();
            (rounds.len() > count).then(|| rounds[count - 1].to_owned())
        })
    };
    assert!(round(1).contains("FAIL second"));

    sandbox.write("k/second.h", format!("#define PLACES {RIGHT}\n"));
    let fixed = round(2);
    assert!(fixed.contains("PASS second") && !fixed.contains("first"), "{fixed}");
    assert_eq!(sandbox.results().count(Outcome::Pass), 2);

    sandbox.write("k/third.toml", "kernel = ");
    assert!(round(3).contains("third.toml"));
    sandbox.write("k/third.toml", format!("name = 'third'\nkernel = 'first.wgsl'{CALL}"));
    let added = round(4);
    assert!(added.contains("1 job,") && added.contains("PASS third"), "{added}");

    common::signal("INT", watch.0.id());
    assert_eq!(watch.code(), Some(0));
}
