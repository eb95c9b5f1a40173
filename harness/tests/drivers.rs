//! A driver, a compiler or a machine that fails is exit 2, and exit 1 is left to kernels.
//!
//! The drivers in `fixtures/unruly` wrap the real ones. Every kernel here is right.

#![cfg(target_os = "linux")]

mod common;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use common::{Ended, Sandbox, fixture};
use qconform_reports::Verdict;

const OPENCL: &str = "kernel void victim(global const uint *src, global uint *dst, uint count) {
    if (get_global_id(0) < count) dst[get_global_id(0)] = src[get_global_id(0)];
}";
const WGSL: &str = "@group(0) @binding(0) var<storage, read> src: array<u32>;
    @group(0) @binding(1) var<storage, read_write> dst: array<u32>;
    @group(0) @binding(2) var<uniform> count: u32;
    @compute @workgroup_size(64) fn victim(@builtin(global_invocation_id) id: vec3<u32>) {
        if id.x < count { dst[id.x] = src[id.x]; }
    }";
const GLSL: &str = "#version 450
    layout(local_size_x = 64) in;
    layout(binding = 0) readonly buffer Src { uint src[]; };
    layout(binding = 1) writeonly buffer Dst { uint victim[]; };
    layout(push_constant) uniform Push { uint count; };
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i < count) victim[i] = src[i];
    }";

const NO_BLAME: &str = "even a trivial kernel fails";

/// A folder with the three kernels, the unruly drivers, and a cache of its own.
struct Machine(Sandbox);

impl Machine {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        for (name, text) in [("k.cl", OPENCL), ("k.wgsl", WGSL), ("k.comp", GLSL)] {
            sandbox.write(name, text);
        }
        for (source, library) in [("opencl", "libOpenCL.so.1"), ("vulkan", "libvulkan.so.1")] {
            let real = Command::new("cc").arg(format!("-print-file-name={library}")).output();
            let real = String::from_utf8(real.unwrap().stdout).unwrap();
            let mut compile = Command::new("cc");
            compile.args(["-shared", "-fPIC", &format!("-DREAL={:?}", real.trim())]);
            compile.arg(fixture(&format!("unruly/{source}.c")));
            if source == "opencl" {
                compile.args(["-Wl,--no-as-needed", real.trim(), "-o", "opencl.so"]);
            } else {
                // Were it unloaded, its name would next lead to the real one.
                compile.args(["-Wl,-z,nodelete", "-o", library]);
            }
            assert!(compile.current_dir(sandbox.path()).status().unwrap().success());
        }
        Self(sandbox)
    }

    /// `qconform run`, with all that could wave a problem through.
    fn command(&self, kernel: &str) -> Command {
        let mut command = self.0.command();
        command.args(["run", kernel, "--scheme=f32", "--profile=quick", "--no-diagnosis"]);
        command.arg("--allow-unsupported").env("QCONFORM_CACHE", self.0.join("cache"));
        command
    }

    /// The same on the unruly drivers. See `unruly/fault.h`.
    fn faulty(&self, kernel: &str, fault: &str, strikes: &str) -> Command {
        let _ = fs::remove_file(self.0.join("struck"));
        let mut command = self.command(kernel);
        command.env("FAULT", fault).env("STRIKES", strikes);
        command.env("OPENCL_DYLIB_PATH", self.0.join("opencl.so"));
        if !kernel.contains(".cl") {
            command.env("LD_LIBRARY_PATH", self.0.path());
        }
        command
    }

    fn run(&self, kernel: &str, fault: &str, strikes: &str) -> Ended {
        ended(&mut self.faulty(kernel, fault, strikes))
    }

    /// Shows that a kernel passes, and leaves the device's probes in the cache.
    fn after_a_pass(self, kernel: &str) -> Self {
        self.run(kernel, "none", "all").exits(0);
        self
    }

    /// Makes a script the only `glslc`, and returns the `PATH` for it.
    fn glslc(&self, script: &str) -> std::path::PathBuf {
        let path = self.0.write("bin/glslc", format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        self.0.join("bin")
    }
}

fn ended(command: &mut Command) -> Ended {
    command.output().unwrap().into()
}

/// A fault is the kernel's only if it recurs with that kernel and spares a trivial one.
fn check_blame(kernel: &str, faults: &[(&str, &str)]) {
    let machine = Machine::new().after_a_pass(kernel);
    for (fault, words) in faults {
        machine.run(kernel, fault, "victim").exits(1).says(words);
        assert_eq!(machine.0.only_result().verdict, Verdict::Crashed);
        machine
            .run(kernel, fault, "once")
            .exits(2)
            .says("crashed once and then passed")
            .says(words);
        machine.run(kernel, fault, "all").exits(2).says(NO_BLAME).says(words);
    }
}

#[test]
fn on_opencl_a_crash_is_blamed_only_if_it_follows_the_kernel() {
    let faults =
        [("lost", "CL_OUT_OF_RESOURCES"), ("aborted", "was aborted"), ("build_crashes", "SIGABRT")];
    check_blame("k.cl", &faults);
}

#[test]
fn on_wgpu_a_crash_is_blamed_only_if_it_follows_the_kernel() {
    check_blame("k.wgsl", &[("lost", "device was lost"), ("aborted", "was aborted")]);
}

#[test]
fn on_vulkan_a_crash_is_blamed_only_if_it_follows_the_kernel() {
    check_blame("k.comp", &[("lost", "VK_ERROR_DEVICE_LOST")]);
}

#[test]
fn a_failed_or_endless_build_is_blamed_only_if_a_trivial_kernel_builds() {
    let machine = Machine::new().after_a_pass("k.cl");
    machine.run("k.cl", "build_fails", "victim").exits(1);
    assert_eq!(machine.0.only_result().verdict, Verdict::BuildFailed);
    machine.run("k.cl", "build_fails", "all").exits(2).says(NO_BLAME);
    machine.run("k.cl", "disk_full", "victim").exits(2).says("a disk is full");

    let hang = |strikes, limit| ended(machine.faulty("k.cl", "build_hangs", strikes).arg(limit));
    hang("all", "--build-timeout=0.2").exits(2).says(NO_BLAME).says("--build-timeout");
    hang("victim", "--build-timeout=15").exits(1).says("--build-timeout");
    assert_eq!(machine.0.only_result().verdict, Verdict::TimedOut);
}

#[test]
fn a_lack_of_memory_for_buffers_blames_no_kernel() {
    let machine = Machine::new();
    for (kernel, fault) in [
        ("k.cl", "no_memory"),
        ("k.cl", "late_no_memory"),
        ("k.wgsl", "no_memory"),
        ("k.comp", "no_memory"),
    ] {
        machine.run(kernel, fault, "victim").exits(2).says("no memory for qconform's buffers");
    }
}

#[test]
fn a_memory_limit_that_qconform_fills_itself_blames_no_kernel() {
    let machine = Machine::new();
    // Each would go on for longer than the watchdog takes to look.
    for code in [["k.wgsl", "--profile=exhaustive"], ["--exec=sleep", "--exec-arg=600"]] {
        let mut command = machine.0.command();
        command.args(["run", "--scheme=f32", "--memory-limit=1"]).args(code);
        ended(&mut command).exits(2).says("--memory-limit");
    }
}

#[test]
fn a_launch_that_the_driver_refuses_is_unsupported() {
    let machine = Machine::new();
    machine.run("k.cl", "refused", "victim").exits(2);
    assert_eq!(machine.0.only_result().verdict, Verdict::Unsupported);
}

#[test]
fn a_panic_of_our_own_blames_no_kernel_in_any_phase() {
    let machine = Machine::new();
    for (fault, words) in [
        ("null_in_build", "a bug in qconform during the build;"),
        ("null_in_launch", "a bug in qconform during a launch;"),
        ("release_fails", "a bug in qconform;"),
    ] {
        machine.run("k.cl", fault, "victim").exits(2).says(words).says("panicked");
    }
}

#[test]
fn a_probe_that_cannot_run_is_told_and_never_cached() {
    let machine = Machine::new();
    machine.run("k.cl", "build_fails", "all").exits(2).says("cannot probe");
    for _ in 0..2 {
        machine.run("k.cl", "no_half", "all").exits(0).says("was not probed");
    }
}

#[test]
fn pocl_without_a_linker_blames_no_kernel_though_its_cache_is_warm() {
    let machine = Machine::new();
    let run = |path: &str| {
        let mut command = machine.command("k.cl");
        command.env("OCL_ICD_VENDORS", "pocl.icd").env("POCL_CACHE_DIR", machine.0.join("pocl"));
        ended(command.env("PATH", path))
    };
    // A failed build leaves a canary in the cache, beside the probes.
    machine.0.write("k.cl", "nonsense");
    run(&std::env::var("PATH").unwrap()).exits(1);
    machine.0.write("k.cl", OPENCL);
    run("/nowhere").exits(2).says(NO_BLAME).says("`ld`");
}

/// Some versions of PoCL tell how much a kernel needs, and others abort at its launch.
#[test]
fn more_local_memory_than_the_device_has_blames_no_kernel() {
    let machine = Machine::new();
    let through_local = "local uint all[1 << 26];
        uint i = get_global_id(0), slot = get_local_id(0) + count % 7;
        if (i < count) all[slot] = src[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < count) dst[i] = all[slot];";
    let (head, _) = OPENCL.split_once('{').unwrap();
    machine.0.write("k.cl", format!("{head} {{ {through_local} }}"));
    ended(&mut machine.command("k.cl")).exits(2).says("bytes of local memory");
    assert_eq!(machine.0.only_result().verdict, Verdict::Unsupported);
}

#[test]
fn a_broken_glslc_blames_no_kernel() {
    let machine = Machine::new();
    for (script, words) in [
        ("echo cannot load a library >&2; exit 1", NO_BLAME),
        ("kill -SEGV $$", "glslc failed with signal"),
        ("echo not SPIR-V", "into invalid SPIR-V"),
    ] {
        ended(machine.command("k.comp").env("PATH", machine.glslc(script))).exits(2).says(words);
    }
}

#[test]
fn spirv_is_probed_and_scrubbed_without_glslc() {
    let machine = Machine::new();
    let mut compile = Command::new("glslc");
    compile.args(["k.comp", "-o", "k.spv"]).current_dir(machine.0.path());
    assert!(compile.status().unwrap().success());
    ended(machine.command("k.spv").env("PATH", "/nowhere")).exits(0);
    let run = machine.0.results();
    assert!(run.devices[0].probes.f16_rounding.is_some() && run.notes.is_empty(), "{run:?}");
    assert!(
        !run.results[0].not_run.iter().any(|what| what.contains("workgroup memory")),
        "{run:?}"
    );
}

#[test]
fn full_subgroups_are_required_where_vulkan_allows_it() {
    let machine = Machine::new();
    for (size, flags) in [("x = 64", "stage flags 2"), ("x = 3", "stage flags 0")] {
        machine.0.write("k.comp", GLSL.replace("x = 64", size));
        machine.run("k.comp", "tells_flags", "victim").exits(0);
        assert!(machine.0.only_result().log.starts_with(flags), "{:?}", machine.0.only_result());
    }
}

#[test]
fn subgroup_is_the_drivers_size_for_the_kernel_or_has_no_value() {
    let machine = Machine::new();
    machine.0.write(
        "k.cl.toml",
        "kernel = 'k.cl'\nscheme = 'f32'\nbind = ['src', 'dst']\nthreads = 'blocks'
        set.count = 'blocks * subgroup / 16'",
    );
    machine.run("k.cl.toml", "subgroups_of_16", "all").exits(0);
    for fault in ["subgroups_of_a_row", "none"] {
        machine.run("k.cl.toml", fault, "all").exits(2).says("`subgroup` has no value");
    }
}
