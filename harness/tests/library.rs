//! The library, as an engine's tests use it.

mod common;

use std::path::Path;
use std::process::Command;
use std::{fs, panic};

use common::{Ended, Sandbox, fixture, root};
use qconform::Check;
use qconform_reports::{Run, Verdict};

qconform::worker!();

fn wrong() -> Check {
    Check::new(fixture("faults/nibbles_interleaved.wgsl")).scheme("Q4_0").quick()
}

#[test]
fn a_right_kernels_text_does_not_depend_on_the_seed() {
    let check = Check::new(fixture("right/reordered.wgsl")).scheme("q6_k").quick();
    let texts =
        [1, 2].map(|seed| check.clone().seed(seed).run().unwrap().assert_passed().to_string());
    assert!(texts[0].contains("  pass  in "), "{}", texts[0]);
    assert_eq!(texts[0], texts[1]);
    assert!(!check.strict().run().unwrap().passed());
}

#[test]
fn a_wrong_kernel_panics_with_its_failure() {
    let sandbox = Sandbox::new();
    let report = wrong().out(sandbox.path()).run().unwrap();
    assert!(report.to_string().contains("  fail  "));
    let panic = panic::catch_unwind(|| report.assert_passed().passed()).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("FAIL nibbles_interleaved"));
    let saved = Run::read(&sandbox.join("results.json")).unwrap();
    assert_eq!(saved.results[0].mismatches, report.record().results[0].mismatches);
}

#[test]
fn a_kernel_that_crashes_its_driver_does_not_take_the_test_with_it() {
    let sandbox = Sandbox::new();
    let kernel =
        "kernel void far(global uchar *src, global float *dst) { dst[1L << 45] = src[0]; }";
    let check = Check::new(sandbox.write("far.cl", kernel)).path(fixture("right/fused.cl"));
    let report = check.scheme("q4_k").quick().run().unwrap();
    let [crashed, right] = &report.record().results[..] else { panic!("{report}") };
    assert_eq!(crashed.verdict, Verdict::Crashed);
    assert!(right.verdict.passes());
}

#[test]
fn what_cannot_be_judged_is_an_error() {
    for (check, words) in [
        (wrong().scheme("q9"), "no scheme \"q9\""),
        (wrong().backend("opencl"), "no job to run"),
        (wrong().op("add"), "mat_vec"),
        (wrong().device("no such card"), "--device"),
        (Check::new("nowhere.toml"), "nowhere.toml"),
    ] {
        let error = check.run().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn the_example_engine_passes_its_own_tests_outside_the_workspace() {
    // Its place is fixed, and its lock file, profile and build folder are ours, so that most of what
    // it needs is already built.
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let engine = scratch.join("engine");
    copy(&root().join("examples/engine"), &engine);
    fs::copy(root().join("Cargo.lock"), engine.join("Cargo.lock")).unwrap();
    let read = |path: &Path| fs::read_to_string(path).unwrap().parse::<toml::Table>().unwrap();
    let mut manifest = read(&engine.join("Cargo.toml"));
    manifest["dev-dependencies"]["qconform"]["path"] = env!("CARGO_MANIFEST_DIR").into();
    manifest["profile"] = read(&root().join("Cargo.toml"))["profile"].clone();
    // With the features that the workspace gives these, wgpu and all else above them is built already.
    let shared = read(&root().join("xtask/Cargo.toml"));
    for name in ["getrandom", "num-traits", "regex-syntax"] {
        let dependencies = manifest["dev-dependencies"].as_table_mut().unwrap();
        dependencies.insert(name.to_owned(), shared["dependencies"][name].clone());
    }
    fs::write(engine.join("Cargo.toml"), manifest.to_string()).unwrap();

    let test = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["test", "--offline", "--test=kernels", "--target-dir"])
            .arg(scratch.parent().unwrap());
        // Our own crates are built again, and are not worth optimising for one job.
        let own = ["qconform", "qconform-reference", "qconform-reports", "qconform-vectors"];
        cargo.args(own.map(|name| format!("--config=profile.dev.package.{name}.opt-level=0")));
        cargo.current_dir(&engine).env("INSTA_UPDATE", "no").env_remove("INSTA_WORKSPACE_ROOT");
        Ended::from(cargo.output().unwrap())
    };
    test().exits(0).says("kernels_conform ... ok");

    let kernel = engine.join("kernels/dequant_q8_0.wgsl");
    let unsigned = fs::read_to_string(&kernel).unwrap().replace("bitcast<i32>", "u32");
    fs::write(kernel, unsigned).unwrap();
    test().exits(101).says("FAIL dequant_q8_0");
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let name = entry.file_name();
        if !entry.path().is_dir() {
            fs::copy(entry.path(), to.join(name)).unwrap();
        } else if name != "target" {
            copy(&entry.path(), &to.join(name));
        }
    }
}
