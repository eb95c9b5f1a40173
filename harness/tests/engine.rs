//! `qconform run --ggml`, on the CPU back end that `cargo xtask setup --install` builds.
#![cfg(target_os = "linux")]

mod common;
#[expect(dead_code, reason = "it needs only plain files")]
#[path = "../../vectors/tests/common/mod.rs"]
mod gguf;

use std::path::Path;
use std::process::Command;

use common::{Ended, Sandbox, fixture, ggml};
use qconform_reference::Scheme;
use qconform_reports::Verdict;

qconform::worker!();

/// One job: Q4_0's `mat_mul` on the CPU's usual buffers.
const ONE_JOB: [&str; 4] = ["--scheme=q4_0", "--op=mat_mul", "--profile=quick", "--device=CPU ("];

fn flag() -> String {
    format!("--ggml={}", ggml().display())
}

/// Compiles C against the built ggml, with every warning an error.
fn compile(sandbox: &Sandbox, source: &Path, output: &str, flags: &[&str]) {
    let libraries = ggml().join("lib");
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Wextra", "-Werror"]).arg(source).arg("-I").arg(ggml().join("include"));
    cc.arg("-L").arg(&libraries).arg(format!("-Wl,--no-as-needed,-rpath,{}", libraries.display()));
    cc.args(flags)
        .args(["-lggml", "-lggml-base", "-lggml-cpu", "-lm", "-o"])
        .arg(sandbox.join(output));
    Ended::from(cc.output().unwrap()).exits(0);
}

/// Runs [`ONE_JOB`] on the engine with a fault planted, and with `more` at the end of its manifest.
fn run_planted(sandbox: &Sandbox, fault: &str, more: &str) -> Ended {
    compile(sandbox, &fixture("engine/planted.c"), "planted.so", &["-shared", "-fPIC"]);
    let (folder, planted) = (ggml(), sandbox.join("planted.so"));
    sandbox.write(
        "e.toml",
        format!(
            "ggml = {folder:?}\nenv = {{ LD_PRELOAD = {planted:?}, FAULT = {fault:?} }}\n{more}"
        ),
    );
    sandbox.run(["run", "e.toml"].into_iter().chain(ONE_JOB))
}

/// The exit codes of `qconform replay` and of the folder's C program, with a fault planted.
fn replay(sandbox: &Sandbox, fault: &str) -> [Option<i32>; 2] {
    let folder = sandbox.join("qconform.out").join(sandbox.only_result().replay.unwrap());
    compile(sandbox, &folder.join("repro.c"), "repro", &[]);
    let mut ours = sandbox.command();
    ours.args(["replay", ".", &flag()]);
    [ours, Command::new(sandbox.join("repro"))].map(|mut command| {
        command
            .current_dir(&folder)
            .env("LD_PRELOAD", sandbox.join("planted.so"))
            .env("FAULT", fault);
        command.output().unwrap().status.code()
    })
}

#[test]
fn every_operation_passes_and_the_arithmetic_is_told() {
    let sandbox = Sandbox::new();
    let ended =
        sandbox.run(["run", &flag(), "--scheme=q4_k,f8_e4m3", "--profile=quick", "--device=CPU ("]);
    ended.exits(0).says("8-bit/256 x, f32 sum: q4_k").says("this ggml has no such type");
    let ops: Vec<_> = sandbox.results().results.into_iter().map(|job| job.op).collect();
    assert_eq!(ops, ["dequant", "get_rows", "mat_vec", "mat_mul", "mat_mul_id", "attention"]);
    assert!(sandbox.read("qconform.out/index.html").contains("8-bit/256 x, f32 sum"));
    sandbox.run(["devices", &flag()]).exits(0).says("CPU REPACK (");
}

#[test]
fn a_run_in_which_nothing_is_offered_is_not_judged() {
    Sandbox::new()
        .run(["run", &flag(), "--scheme=q8_k", "--op=mat_vec,attention"])
        .exits(2)
        .says("ggml has no weights of this type");
}

#[test]
fn a_folder_that_is_no_shared_build_gets_its_cause() {
    let sandbox = Sandbox::new();
    let run =
        |folder: &str, cause: &str| _ = sandbox.run(["run", "--ggml", folder]).exits(2).says(cause);
    run("nowhere", "cannot read nowhere");
    sandbox.write("empty/README", "");
    run("empty", "has no libggml-base.so: name the build or install folder");
    sandbox.write("static/src/libggml-base.a", "");
    run("static", "-DBUILD_SHARED_LIBS=ON");
    sandbox.write("damaged/libggml-base.so", "no library");
    run("damaged", "cannot load");
    sandbox.write("old/README", "");
    let mut cc = Command::new("cc");
    cc.arg(sandbox.write("old.c", "int ggml_init;"))
        .args(["-shared", "-o"])
        .arg(sandbox.join("old/libggml-base.so"));
    assert!(cc.status().unwrap().success());
    run("old", "has no function `ggml_log_set`");
    sandbox.write("bare/README", "");
    std::fs::copy(ggml().join("lib/libggml-base.so"), sandbox.join("bare/libggml-base.so"))
        .unwrap();
    run("bare", "has no back end with a device");
}

#[test]
fn a_forks_type_under_a_known_number_is_left_out() {
    let sandbox = Sandbox::new();
    let mut base = std::fs::read(ggml().join("lib/libggml-base.so")).unwrap();
    let name = base.windows(7).position(|bytes| bytes == b"\0tq2_0\0").unwrap();
    base[name + 1..][..5].copy_from_slice(b"tbq_3");
    sandbox.write("fork/libggml-base.so.0", base);
    std::fs::copy(ggml().join("lib/libggml-cpu.so"), sandbox.join("fork/libggml-cpu.so")).unwrap();
    let ended = sandbox.run([
        "run",
        "--ggml=fork",
        "--scheme=tq2_0,q8_0",
        "--op=mat_vec",
        "--profile=quick",
    ]);
    ended.exits(0).says("this fork's type 35 is `tbq_3`");
}

#[test]
fn a_wrong_column_is_placed_and_shown_by_the_replay_and_by_its_c_program() {
    let sandbox = Sandbox::new();
    let ended = run_planted(&sandbox, "last-column", "");
    ended
        .exits(1)
        .says("the last column of the output only")
        .says("the number of columns is 9 or more");
    assert_eq!(replay(&sandbox, "last-column"), [Some(1); 2]);
    assert_eq!(replay(&sandbox, "none"), [Some(0); 2]);
}

#[test]
fn the_first_byte_behind_the_output_is_guarded() {
    let sandbox = Sandbox::new();
    run_planted(&sandbox, "overrun", "").exits(1).says("wrote outside dst: byte 0 past its end");
    assert_eq!(replay(&sandbox, "overrun"), [Some(1); 2]);
}

#[test]
fn a_crash_names_its_launch_and_can_be_known_by_its_digest() {
    let sandbox = Sandbox::new();
    run_planted(&sandbox, "abort", "").exits(1).says("x with dimensions 1 and 2 swapped");
    let result = sandbox.only_result();
    assert_eq!(result.verdict, Verdict::Crashed);
    assert_eq!(replay(&sandbox, "abort"), [Some(1), None]);
    assert_eq!(replay(&sandbox, "none"), [Some(0); 2]);
    let known = |digest: &str| {
        format!("[[known]]\nreason = 'views'\nverdict = 'crashed'\ndigest = '{digest}'")
    };
    run_planted(&sandbox, "abort", &known(&result.digest.unwrap())).exits(0);
    run_planted(&sandbox, "abort", &known("0123456789abcdef")).exits(1);
}

#[test]
fn the_printed_entry_accepts_a_failure_on_its_own_device_only() {
    let (sandbox, manifest) = (Sandbox::new(), format!("ggml = {:?}\n", ggml()));
    sandbox.write("e.toml", &manifest);
    let run = ["run", "e.toml", "--scheme=q4_0", "--op=mat_mul", "--no-diagnosis"];
    let run = || sandbox.run(run.into_iter().chain(["--device=CPU (", "--device=REPACK"]));
    let failed = run();
    failed.exits(1).says("device = \"CPU REPACK\"");
    let entry = failed.stdout.split_once("[[known]]").unwrap().1.split("\n\n").next().unwrap();
    sandbox.write("e.toml", format!("{manifest}[[known]]{entry}\n"));
    run().exits(0).says("1 failed as known, 1 passed").says("what comes after a known failure");
}

#[test]
fn a_manifest_leaves_out_the_operations_that_a_listed_scheme_lacks() {
    let sandbox = Sandbox::new();
    let list = |keys: &str| {
        sandbox.write("e.toml", format!("ggml = {:?}\n{keys}", ggml()));
        sandbox.run(["run", "e.toml", "--list"])
    };
    let listed = list("scheme = ['q4_k', 'q8_0']");
    let has = |op: &str, scheme: &str| {
        listed.stdout.lines().any(|id| id.contains(op) && id.ends_with(scheme))
    };
    listed.exits(0);
    assert!(has("/quantize/", "q8_0") && has("/mat_mul/", "q4_k") && !has("/quantize/", "q4_k"));
    list("op = 'quantize'\nscheme = ['q4_k', 'q8_0']").exits(2).says("not defined for q4_k");
}

#[test]
fn a_path_that_narrows_more_than_the_manifest_says_fails() {
    let sandbox = Sandbox::new();
    run_planted(&sandbox, "none", "arithmetic = '8-bit x, f16 sum'").exits(0);
    let ended = run_planted(&sandbox, "none", "arithmetic = 'f16 x, f32 sum'");
    ended.exits(1).says("narrows more than its manifest allows").says("has 8-bit x, f32 sum");
    let folder = format!("qconform.out/{}", sandbox.only_result().replay.unwrap());
    sandbox.run(["replay", &folder, &flag()]).exits(1);
    run_planted(&sandbox, "none", "arithmetic = 'f17 x'")
        .exits(2)
        .says("`f17 x` is no part of an arithmetic");
}

#[test]
fn a_models_matrices_and_experts_run_in_their_own_shapes() {
    let (sandbox, scheme) = (Sandbox::new(), Scheme::named("q4_0").unwrap());
    let blocks = |count| qconform_vectors::varied(scheme, 1).blocks(0..count);
    let file = gguf::Gguf::new().tensor("up", &[96, 40], scheme.ggml_id, &blocks(120));
    sandbox.write(
        "m.gguf",
        file.tensor("experts", &[64, 8, 20], scheme.ggml_id, &blocks(320)).bytes(),
    );
    sandbox.run(["run", &flag(), "--model=m.gguf"]).exits(0).says("96 columns").says("20 batches");
    let results = sandbox.results().results;
    assert!(results.iter().any(|job| job.op == "mat_mul_id" && job.elements > 0));
    run_planted(&sandbox, "none", "").exits(0);
    sandbox.write("e.toml", sandbox.read("e.toml").replace("none", "last-column"));
    sandbox
        .run(["run", "e.toml", "--model=m.gguf", "--op=mat_mul"])
        .exits(1)
        .says("first   up, row");
}

#[test]
fn the_action_takes_an_engine_in_place_of_paths() {
    let sandbox = Sandbox::new();
    sandbox.write("qconform/bin/.keep", "");
    std::os::unix::fs::symlink(
        env!("CARGO_BIN_EXE_qconform"),
        sandbox.join("qconform/bin/qconform"),
    )
    .unwrap();
    let mut script = Command::new(common::root().join("action/run.sh"));
    script.current_dir(sandbox.path()).env("RUNNER_TEMP", sandbox.path()).env("INPUT_GGML", ggml());
    script.envs(["INPUT_PATHS", "INPUT_SHARD", "INPUT_CHANGED"].map(|name| (name, "")));
    script.envs([
        ("GITHUB_OUTPUT", "output"),
        ("GITHUB_STEP_SUMMARY", "summary"),
        ("INPUT_COMMAND", "run"),
        ("INPUT_OUT", "qconform.out"),
    ]);
    Ended::from(
        script.env("INPUT_ARGS", "--scheme=q4_0 --op=get_rows --profile=quick").output().unwrap(),
    )
    .exits(0);
    assert_eq!(sandbox.only_result().id, "ggml/get_rows/ggml/q4_0");
}

#[test]
fn shards_and_the_library_check_the_same_jobs() {
    let sandbox = Sandbox::new();
    for shard in ["1/2", "2/2"] {
        let (part, out) = (format!("--shard={shard}"), format!("--out=parts/{}", &shard[..1]));
        sandbox
            .run(["run", &flag(), "--scheme=q5_0,q6_k", "--profile=quick", &part, &out])
            .exits(0);
    }
    sandbox.run(["report", "parts", "--out=qconform.out", "--junit=j.xml"]).exits(0);
    let report = qconform::Check::ggml(ggml()).scheme("q5_0").scheme("q6_k").quick().run().unwrap();
    assert_eq!(report.assert_passed().record().results.len(), sandbox.results().results.len());
    assert!(sandbox.read("j.xml").contains("ggml/mat_mul_id/ggml/q6_k"));
}
