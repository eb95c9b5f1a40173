//! Every faulty fixture gets its own cause, and a replay folder that fails until it is mended.

mod common;

use std::fs;
use std::path::Path;

use common::{Sandbox, fixture, mend};

/// Runs a fixture, replays its failure, and returns its diagnosis.
fn diagnose(kernel: &Path) -> Vec<String> {
    let (sandbox, text) = (Sandbox::new(), fs::read_to_string(kernel).unwrap());
    let manifest = kernel.with_extension("toml");
    let arguments = match text.lines().find_map(|line| line.strip_prefix("// scheme: ")) {
        Some(scheme) if !manifest.exists() => vec![kernel.to_str().unwrap(), "--scheme", scheme],
        _ => vec![manifest.to_str().unwrap()],
    };
    // Only the default profile has the largest launches.
    let profile = if text.contains("65,535") { "default" } else { "quick" };
    sandbox.run([&["run", "--profile", profile], &arguments[..]].concat()).exits(1);
    let result = sandbox.only_result();

    let folder = format!("qconform.out/{}", result.replay.as_ref().unwrap());
    sandbox.run(["replay", &folder]).exits(1);
    let mended = sandbox.write(kernel.file_name().unwrap(), mend(&text));
    sandbox.run(["replay", &folder, "--kernel", mended.to_str().unwrap()]).exits(0);
    assert_eq!(sandbox.only_result(), result, "a replay leaves the run's results alone");
    result.diagnosis
}

fn diagnoses(extension: &str) -> String {
    let files = fs::read_dir(fixture("faults")).unwrap().map(|file| file.unwrap().path());
    let mut kernels: Vec<_> = files.filter(|path| path.extension().unwrap() == extension).collect();
    kernels.sort();
    let section = |kernel: &Path| {
        let name = kernel.file_name().unwrap().display().to_string();
        [vec![name], diagnose(kernel)].concat().join("\n  ")
    };
    kernels.iter().map(|kernel| section(kernel)).collect::<Vec<_>>().join("\n")
}

#[test]
fn wgsl_faults_get_their_causes() {
    insta::assert_snapshot!(diagnoses("wgsl"));
}

#[test]
fn glsl_faults_get_their_causes() {
    insta::assert_snapshot!(diagnoses("comp"));
}

#[test]
fn opencl_faults_get_their_causes() {
    insta::assert_snapshot!(diagnoses("cl"));
}

#[test]
fn a_folder_of_format_1_still_replays() {
    let folder = fixture("replay-1");
    Sandbox::new().run(["replay".as_ref(), folder.as_os_str()]).exits(1).says("elements wrong");
}

#[test]
fn a_folder_that_is_none_is_refused() {
    Sandbox::new().run(["replay", "."]).exits(2).says("replay.json");
}

#[cfg(unix)]
#[test]
fn a_folder_starts_no_program_by_itself() {
    let sandbox = Sandbox::new();
    let program = ["--exec", "sh", "--exec-arg", "-c", "--exec-arg", "touch started; exit 3"];
    sandbox
        .run([&["run", "--scheme", "f32", "--profile", "quick"], &program[..]].concat())
        .exits(1);
    let folder = format!("qconform.out/{}", sandbox.only_result().replay.unwrap());
    fs::remove_file(sandbox.join("started")).unwrap();

    sandbox.run(["replay", &folder]).exits(2).says("--exec PROGRAM");
    assert!(!sandbox.join("started").exists());
    sandbox.run([&["replay", &folder], &program[..]].concat()).exits(1);
    sandbox.run(["replay", &folder, "--exec", "cat"]).exits(0);
}
