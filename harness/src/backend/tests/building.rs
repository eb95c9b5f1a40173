//! A kernel that cannot be built gets the right kind of failure, at the user's own line.

use super::{Sample, assert_fails, spirv};
use crate::backend::{Backend, Failure, open};
use crate::source::Code;

#[test]
fn errors_point_into_the_included_file() {
    let broken = [
        (Backend::Wgpu, "\n\n\n@compute @workgroup_size(1) fn main() { let a = nowhere; }"),
        (Backend::Wgpu, "\n\n\nfn f() -> u32 { return 1u + 1.5f; }"),
        (Backend::Wgpu, "\n\n\nfn f(a: u32) -> f32 { if a > 0 { return 1.0; } }"),
        (Backend::Vulkan, "#version 450\n\n\nvoid main() { int a = nowhere; }"),
        (Backend::Opencl, "\n\n\nkernel void f() { int a = nowhere; }"),
        (Backend::Opencl, "\n\nkernel void f(global half *h) { half a = h[0];\nh[1] = nowhere; }"),
    ];
    for (backend, text) in broken {
        let sample = Sample::new(backend, text).with(|it| it.defines = vec!["UNUSED".into()]);
        assert_fails!(sample.reflect(), Build, "included:2:");
    }
}

#[test]
fn a_source_without_an_entry_point_says_so() {
    for (backend, text) in [
        (Backend::Wgpu, ""),
        (Backend::Opencl, ""),
        (Backend::Opencl, "float helper(float x) { return x; }"),
    ] {
        assert_fails!(Sample::new(backend, text).reflect(), Build, "no compute entry point");
    }
}

#[test]
fn what_no_device_has_is_unsupported() {
    let wgsl = "@compute @workgroup_size(1024, 64) fn main() {}";
    assert_fails!(Sample::new(Backend::Wgpu, wgsl).reflect(), Unsupported, "limit");

    let glsl = |body: &str| Sample::new(Backend::Vulkan, &format!("#version 450\n{body}"));
    let wide = glsl("layout(local_size_x = 1024, local_size_y = 64) in; void main() {}");
    assert_fails!(wide.reflect(), Unsupported, "65536 invocations in a workgroup");
    let greedy = glsl("shared uint all[1 << 20]; void main() { all[0] = 1; }");
    assert_fails!(greedy.reflect(), Unsupported, "4194304 bytes of shared memory");
    let odd = glsl("void main() {}").with(|it| it.subgroup = Some(256));
    assert_fails!(odd.reflect(), Unsupported, "subgroups of 256");
}

#[test]
fn scalar_half_builds_on_opencl_and_a_stand_in_is_noted() {
    let text = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        kernel void f(global half *h, global float *out) { half a = h[0]; out[0] = a + vload_half(1, h); }";
    let device = open(Backend::Opencl, 0).unwrap();
    let program = Sample::new(Backend::Opencl, text).build(&*device).unwrap();
    let refused = program.log().contains("cl_khr_fp16");
    assert_eq!(program.notes().iter().any(|note| note.contains("_Float16")), refused);
}

fn binary(bytes: &[u8]) -> Sample {
    Sample { code: Code::Spirv(bytes.into()), ..Sample::new(Backend::Vulkan, "") }
}

#[test]
fn spirv_cut_at_any_byte_is_refused() {
    let (device, whole) = (open(Backend::Vulkan, 0).unwrap(), spirv());
    assert_eq!(binary(&whole).build(&*device).unwrap().interface().bindings.len(), 1);
    for length in 0..whole.len() {
        assert_fails!(binary(&whole[..length]).build(&*device), Build, "kernel: not valid SPIR-V");
    }
}

#[test]
fn a_missing_capability_is_named() {
    // `OpCapability Float8CooperativeMatrixEXT`, which no software driver has.
    let mut bytes = spirv();
    bytes.splice(20..20, [0x0002_0011_u32, 4213].map(u32::to_le_bytes).concat());
    assert_fails!(binary(&bytes).reflect(), Unsupported, "VK_EXT_shader_float8");
}
