//! A loop witness speaks up exactly when the driver has ended a loop early.
//!
//! Each kernel has two workgroups of 12 invocations, and the last three return at once. Invocation
//! `slow` loops `count` times and the others once. Each writes down the iterations that it got,
//! which is what the witness is held against.

use std::process::Command;

use super::{Sample, assert_fails, assert_valid, glslc};
use crate::backend::{Backend, Buffer, Device, Failure, Launch, LoopWitness, open};
use crate::probe;
use crate::source::Code;

const WGSL: &str = "
    struct Params { count: u32, slow: u32 }
    struct Ids { @builtin(local_invocation_index) local: u32 }
    @group(0) @binding(0) var<storage, read_write> done: array<f32>;
    @group(0) @binding(2) var<uniform> params: Params;
    override WIDTH: u32;
    var<workgroup> step: f32;
    @compute @workgroup_size(1) fn other() { done[0] = 0.0; }
    // fn main() is below.
    @compute @workgroup_size(WIDTH)
    fn main(@builtin(global_invocation_id) id: vec3<u32>, /* ) */ ids: Ids,) {
        if ids.local == 0u { step = 1.0; }
        workgroupBarrier();
        if id.x > 20u { return; }
        for (var i = 0u; ; i++) {
            if i == select(1u, params.count, id.x == params.slow) { return; }
            done[id.x] += step;
        }
    }";

const GLSL: &str = "#version 450
    #ifdef MEMORY_MODEL
    #extension GL_KHR_memory_scope_semantics : require
    #pragma use_vulkan_memory_model
    #endif
    layout(local_size_x_id = 0) in;
    layout(binding = 0) buffer Done { float done[]; };
    layout(binding = 2) uniform Params { uint count; uint slow; };
    shared float step;
    void main() {
        uint id = gl_GlobalInvocationID.x;
        if (gl_LocalInvocationIndex == 0) step = 1.0;
        barrier();
        if (id > 20) return;
        for (uint i = 0; ; i++) {
            if (i == (id == slow ? count : 1)) return;
            done[id] += step;
        }
    }";

fn launch(count: u64, slow: u64) -> Launch<'static> {
    let zeros = Buffer::Data { bytes: 96, fill: 0, patches: Vec::new() };
    Launch {
        buffers: vec![zeros.clone(), zeros, Buffer::Params],
        scalars: vec![count, slow],
        threads: [24, 1, 1],
        dimensions: 1,
        local: Some([12, 1, 1]),
    }
}

fn witness<'d>(sample: &Sample, device: &'d dyn Device) -> Result<LoopWitness<'d>, Failure> {
    sample.as_build(|build| LoopWitness::build(device, build))
}

fn check(sample: &Sample) {
    let device = open(Backend::of(sample.kernel.language), 0).unwrap();
    let (kernel, witness) = (sample.build(&*device).unwrap(), witness(sample, &*device).unwrap());
    for (count, slow) in [(0, 0), (65_000, 3), (66_000, 0), (66_000, 20), (66_000, 21), (9, 20)] {
        let launch = launch(count, slow);
        let mut lane = kernel.lane().unwrap();
        let done: &[f32] = bytemuck::cast_slice(lane.run(&launch).unwrap()[0]);
        let was_cut = slow <= 20 && done[slow as usize] != count as f32;
        assert_eq!(witness.was_cut_short(&launch).unwrap(), was_cut, "{count} in {slow}");
    }
}

/// One module with the entry points `other` and `main`.
fn linked() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let other = "#version 450
        layout(binding = 1) buffer Other { uint word; };
        void main() { word = 1; }";
    let mut other = glslc(other, &[]);
    let name = other.windows(4).position(|four| four == b"main").unwrap();
    other[name..name + 5].copy_from_slice(b"other");
    std::fs::write(folder.path().join("other.spv"), other).unwrap();
    std::fs::write(folder.path().join("main.spv"), glslc(GLSL, &[])).unwrap();
    let mut link = Command::new("spirv-link");
    link.args(["other.spv", "main.spv", "-o", "both.spv"]).current_dir(&folder);
    assert!(link.status().expect("apt install spirv-tools").success());
    std::fs::read(folder.path().join("both.spv")).unwrap()
}

/// GLSL as it is and under Vulkan's memory model, and SPIR-V 1.0 with two entry points.
fn vulkan_samples() -> [Sample; 3] {
    let glsl = || Sample::new(Backend::Vulkan, GLSL).spec("0", 12);
    let binary = Sample { code: Code::Spirv(linked()), ..glsl() };
    [
        glsl(),
        glsl().with(|it| it.defines = vec!["MEMORY_MODEL".into()]),
        binary.with(|it| it.entry = Some("main".into())),
    ]
}

#[test]
fn a_wgsl_witness_agrees_with_the_iterations_that_ran() {
    let sample = Sample::new(Backend::Wgpu, WGSL).spec("WIDTH", 12);
    check(&sample.with(|it| it.entry = Some("main".into())));
}

#[test]
fn a_vulkan_witness_agrees_with_the_iterations_that_ran() {
    vulkan_samples().iter().for_each(check);
}

#[test]
fn a_witness_is_valid_spirv() {
    let device = open(Backend::Vulkan, 0).unwrap();
    for sample in vulkan_samples() {
        let code = sample.as_build(|build| device.add_loop_witness(build, "main", 3)).unwrap();
        let Some(Code::Spirv(bytes)) = code else { panic!("{code:?}") };
        assert_valid(&bytes);
    }
}

/// Only a driver with a cap comes back from such a loop. On another, the kernel has no loop.
#[test]
fn a_loop_without_an_exit_is_cut_short() {
    let wgsl = "@group(0) @binding(0) var<storage, read_write> done: array<u32>;
        @compute @workgroup_size(12) fn main() { LOOP { done[0] += 1u; } }";
    let glsl = "#version 450
        layout(local_size_x = 12) in;
        layout(binding = 0) buffer Done { uint done[]; };
        void main() { LOOP { done[0] += 1; } }";
    for (backend, text, endless) in
        [(Backend::Wgpu, wgsl, "loop"), (Backend::Vulkan, glsl, "for (;;)")]
    {
        let device = open(backend, 0).unwrap();
        let is_capped = probe::run(&*device, backend).unwrap().probes.loop_cap.is_some();
        let text = text.replace("LOOP", if is_capped { endless } else { "" });
        let witness = witness(&Sample::new(backend, &text), &*device).unwrap();
        assert_eq!(witness.was_cut_short(&launch(0, 0)).unwrap(), is_capped, "{backend:?}");
    }
}

#[test]
fn opencl_has_no_witness() {
    let device = open(Backend::Opencl, 0).unwrap();
    let sample = Sample::new(Backend::Opencl, "kernel void f(global uint *a) {}");
    assert_fails!(witness(&sample, &*device), Unsupported, "cannot be watched on opencl");
}
