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
        kernel(&sandbox, "k", places, &format!("[[known]]\nreason = 'not mended yet'\n{keys}"));
        let ended = quick(&sandbox, &["k.toml"]);
        ended.exits(code);
        assert_eq!(sandbox.only_result().outcome, outcome, "{places} {keys}");
        assert_eq!(ended.stdout.contains("not mended yet"), !keys.contains("device"), "{ended}");
    }
}

#[test]
fn a_recorded_digest_lets_no_other_fault_through() {
    let sandbox = Sandbox::new();
    kernel(&sandbox, "k", WRONG, "");
    sandbox.run(["run", "k.toml", "--no-diagnosis"]).exits(1);
    let digest = sandbox.only_result().digest.unwrap();
    let known = format!("[[known]]\nreason = 'not mended yet'\ndigest = '{digest}'");
    kernel(&sandbox, "k", WRONG, &known);
    quick(&sandbox, &["k.toml", "--seed=random"]).exits(0);
    kernel(&sandbox, "k", ALSO_WRONG, &known);
    quick(&sandbox, &["k.toml"]).exits(1).says(&digest);
}

#[test]
fn a_name_that_no_variant_uses_is_a_mistake_once_all_are_built() {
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
    assert_eq!(ids.len(), 4, "{ids:?}");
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
        (&["--backend=cuda"], "vulkan"),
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
    let mat_vec = listed(&sandbox, &["--backend=wgpu", "--op=mat_vec"]);
    assert_eq!(listed(&sandbox, &["--changed=HEAD"]), mat_vec);
    sandbox.write("harness/src/new.rs", "");
    assert_eq!(listed(&sandbox, &["--changed=HEAD"]), listed(&sandbox, &[]));
}

#[cfg(unix)]
#[test]
fn watch_runs_only_what_a_save_affects_and_outlasts_mistakes() {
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
    let mended = round(2);
    assert!(mended.contains("PASS second") && !mended.contains("first"), "{mended}");
    assert_eq!(sandbox.results().count(Outcome::Pass), 2);

    sandbox.write("k/third.toml", "kernel = ");
    assert!(round(3).contains("third.toml"));
    sandbox.write("k/third.toml", format!("name = 'third'\nkernel = 'first.wgsl'{CALL}"));
    let added = round(4);
    assert!(added.contains("1 job,") && added.contains("PASS third"), "{added}");

    common::signal("INT", watch.0.id());
    assert_eq!(watch.code(), Some(0));
}
