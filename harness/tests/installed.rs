//! The binary by itself: in an empty folder, with any cache or none, with drivers or without.

#![cfg(target_os = "linux")]

mod common;

use std::fs;
use std::process::{Command, Stdio};

use common::{Ended, Sandbox};
use qconform_reports::{Device, Outcome};

const FEW: [&str; 4] = ["run", "--scheme=q8_0", "--op=dequant", "--profile=quick"];

fn ended(command: &mut Command) -> Ended {
    command.output().unwrap().into()
}

/// The binary on a machine where these libraries cannot be loaded.
fn without(sandbox: &Sandbox, libraries: &[&str]) -> Command {
    for library in libraries {
        for suffix in [".so", ".so.1"] {
            sandbox.write(format!("lib/{library}{suffix}"), "");
        }
    }
    let mut command = sandbox.command();
    command.env("LD_LIBRARY_PATH", sandbox.join("lib"));
    command
}

#[test]
fn built_in_kernels_run_on_every_backend_in_the_order_of_the_list() {
    let sandbox = Sandbox::new();
    sandbox.run(FEW).exits(0);
    let run = sandbox.results();
    assert_eq!(run.devices.len(), 3);
    assert!(run.devices.iter().all(|device| device.probes.f16_subnormals.is_some()));
    let ids: String = run.results.iter().map(|result| format!("{}\n", result.id)).collect();
    assert_eq!(sandbox.run(FEW.iter().chain(&["--list"])).stdout, ids);
}

#[test]
fn without_any_driver_library_it_starts_and_says_what_is_missing() {
    let sandbox = Sandbox::new();
    let bare = || without(&sandbox, &["libvulkan", "libOpenCL"]);
    ended(bare().arg("devices")).exits(0).says("Vulkan").says("OpenCL");
    ended(bare().args(["devices", "--backend=opencl"])).exits(2);
    ended(bare().args(FEW)).exits(2).says("vulkan was left out").says("opencl was left out");
    ended(bare().args(["run", "--exec=cat", "--scheme=f32", "--profile=quick"])).exits(0);
}

#[test]
fn a_missing_backend_is_a_note_unless_it_was_asked_for() {
    let sandbox = Sandbox::new();
    let lacking = || without(&sandbox, &["libOpenCL"]);
    ended(lacking().args(FEW)).exits(0).says("note: opencl was left out");
    ended(lacking().args(FEW).arg("--backend=wgpu,opencl"))
        .exits(2)
        .says("error: opencl was left out");
    assert!(sandbox.results().count(Outcome::Pass) > 0);
    let kernel = common::fixture("right/fused.cl");
    ended(lacking().args(["run", "--scheme=q4_k"]).arg(kernel)).exits(2).says("OpenCL");
}

#[test]
fn a_device_is_chosen_by_index_or_by_part_of_its_name() {
    let sandbox = Sandbox::new();
    let listing = sandbox.run(["devices", "--backend=wgpu", "--json"]);
    let devices: Vec<Device> = serde_json::from_str(&listing.exits(0).stdout).unwrap();
    let last = devices.last().unwrap();
    sandbox.run(["devices", "--backend=wgpu"]).exits(0).says(&last.name).says(&last.driver);
    for pattern in [last.index.to_string(), last.name[1..].to_uppercase()] {
        sandbox.run(FEW.iter().chain(&["--backend=wgpu", "--device", &pattern])).exits(0);
        assert!(sandbox.results().devices.contains(last));
    }
    let one_wrong = ["--backend=wgpu", "--device=0", "--device=no such card"];
    sandbox.run(FEW.iter().chain(&one_wrong)).exits(2).says("no such card");
}

#[test]
fn runs_that_start_together_share_an_empty_cache_and_a_damaged_one_is_fixed() {
    let sandbox = Sandbox::new();
    let run = |out: usize| {
        let mut command = sandbox.command();
        command.env("QCONFORM_CACHE", sandbox.join("cache")).stdout(Stdio::piped());
        command.args(FEW).args(["--backend=vulkan", &format!("--out={out}")]).spawn().unwrap()
    };
    for child in [0, 1, 2].map(run) {
        Ended::from(child.wait_with_output().unwrap()).exits(0);
    }
    let mut paths = vec![sandbox.join("cache")];
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => fs::write(path, "damaged").unwrap(),
        }
    }
    Ended::from(run(0).wait_with_output().unwrap()).exits(0);
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_time() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.join("tmp")).unwrap();
    let mut command = sandbox.command();
    command.env("QCONFORM_CACHE", sandbox.write("file", "")).env("TMPDIR", sandbox.join("tmp"));
    ended(command.args(FEW).arg("--backend=vulkan")).exits(0);
    assert_eq!(fs::read_dir(sandbox.join("tmp")).unwrap().count(), 0);
}

#[test]
fn bash_completes_flags_and_their_values() {
    let sandbox = Sandbox::new();
    let script = sandbox.run(["completions", "bash"]).exits(0).stdout.clone()
        + "COMP_WORDS=(qconform run --backend vu); COMP_CWORD=3\n\
           _qconform qconform vu --backend; echo \"${COMPREPLY[@]}\"";
    assert_eq!(
        ended(Command::new("bash").arg(sandbox.write("try.bash", script))).stdout,
        "vulkan\n"
    );
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        sandbox.run(["completions", shell]).exits(0).says("build-timeout");
    }
}
