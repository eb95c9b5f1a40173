//! A kernel that cannot be built gets the right kind of failure, at the user's own line.

use super::{Sample, assert_fails, spirv};
use crate::backend::{Backend, Failure, open, vulkan};
use crate::source::{Code, Source};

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

/// Asserts that a kernel is not blamed, and that it is told what it needs unless it builds.
#[track_caller]
fn assert_builds_or_needs(sample: &Sample, need: &str) {
    if let Err(failure) = sample.reflect() {
        assert_fails!(Err::<(), _>(failure), Unsupported, need);
    }
}

#[test]
fn an_extension_that_glslc_lacks_is_unsupported_and_its_version_is_named() {
    for behaviour in ["require", "enable"] {
        let text = format!(
            "#version 450\n#extension GL_EXT_of_next_year : {behaviour}\nvoid main() {{ novel(); }}"
        );
        let version = vulkan::compiler();
        assert!(version.contains(|c: char| c.is_ascii_digit()), "{version}");
        let need = format!("needs GL_EXT_of_next_year, which {version} lacks");
        assert_fails!(Sample::new(Backend::Vulkan, &text).reflect(), Unsupported, &need);
    }
}

#[test]
fn glsl_that_the_target_or_the_driver_lacks_is_not_blamed() {
    let glsl = |extension: &str, value: &str| {
        let text = format!(
            "#version 450\n#extension {extension} : require
            layout(binding = 0) buffer Dst {{ uint dst; }}; void main() {{ dst = {value}; }}"
        );
        Sample::new(Backend::Vulkan, &text)
    };
    let partition = || glsl("GL_NV_shader_subgroup_partitioned", "subgroupPartitionNV(dst).x");
    assert_builds_or_needs(&partition(), "may lack an extension");
    let too_old = partition().with(|it| it.options = vec!["--target-env=vulkan1.0".into()]);
    assert_fails!(too_old.reflect(), Unsupported, "--target-env");
    let warp = glsl("GL_NV_shader_sm_builtins", "gl_WarpIDNV");
    assert_builds_or_needs(&warp, "needs VK_NV_shader_sm_builtins");
}

#[test]
fn valid_wgsl_that_naga_lacks_is_unsupported() {
    let array = "@group(0) @binding(0) var<uniform> words: array<u32, 4>;";
    let by_pointer = "fn load(p: ptr<function, u32>) -> u32 { return *p; }";
    for (globals, parameters, body, need) in [
        ("enable subgroups;", "", "", "`enable subgroups`"),
        ("enable of_next_year;", "", "", "an `enable` extension"),
        ("requires unrestricted_pointer_parameters;", "", "", "a language extension"),
        ("requires of_next_year;", "", "", "a language extension"),
        ("fn f(p: ptr<workgroup, u32>) {}", "", "", "unrestricted_pointer_parameters"),
        (array, "", "_ = words[0];", "uniform_buffer_standard_layout"),
        ("", "@builtin(workgroup_index) i: u32", "", "linear_indexing"),
        ("", "@builtin(subgroup_invocation_id) i: u32", "", "several dimensions"),
        ("", "", "var v = vec3u(); v.xy = vec2u();", "swizzle_assignment"),
        ("", "", "_ = subgroupElect();", "subgroupElect"),
        ("", "", "@diagnostic(off, derivative_uniformity) {}", "a part of WGSL"),
        ("const ONE = bitcast<f32>(1u);", "", "", "constant expression"),
        ("override A = 1u; override B = bitcast<f32>(A);", "", "_ = B;", "constant expression"),
        (by_pointer, "", "var a: array<u32, 2>; _ = load(&a[1]);", "fails on this kernel"),
    ] {
        let text =
            format!("{globals} @compute @workgroup_size(8, 2) fn main({parameters}) {{ {body} }}");
        assert_fails!(Sample::new(Backend::Wgpu, &text).reflect(), Unsupported, need);
    }
    let quoted = "fn f() { nowhere(); } // not yet implemented";
    assert_fails!(Sample::new(Backend::Wgpu, quoted).reflect(), Build, "nowhere");
}

#[test]
fn optional_opencl_is_unsupported_where_the_device_lacks_it() {
    let generic = "float get(const float *p) { return *p; }";
    let sample = |version: &str, globals: &str, body: &str| {
        let text =
            format!("{globals} kernel void f(global float *a, global half *h) {{ {body}; }}");
        let options = vec![format!("-cl-std=CL{version}")];
        Sample::new(Backend::Opencl, &text).with(|it| it.options = options)
    };
    for (version, globals, body, need) in [
        ("3.0", "", "a[0] = sub_group_reduce_add(a[1])", "cl_khr_subgroups"),
        ("3.0", "", "half x = h[0]; a[get_sub_group_id()] = x", "cl_khr_subgroups"),
        ("3.0", "", "a[0] = sub_group_shuffle_xor(a[1], 1)", "cl_khr_subgroup_shuffle"),
        ("3.0", "", "a[0] = intel_sub_group_shuffle(a[1], 1)", "cl_intel_subgroups"),
        ("3.0", "", "a[0] = dot_4x8packed_uu_uint(1u, 2u)", "cl_khr_integer_dot_product"),
        ("3.0", "", "a[0] = work_group_reduce_add(a[1])", "work_group_collective_functions"),
        // A device may lack the function, or the whole version.
        ("2.0", "", "a[0] = work_group_reduce_add(a[1])", "which the device lacks"),
        ("3.0", generic, "a[0] = get(a)", "generic_address_space"),
        ("3.0", "global int total;", "a[0] = total++", "program_scope_global_variables"),
    ] {
        assert_builds_or_needs(&sample(version, globals, body), need);
    }
    assert_fails!(sample("1.2", generic, "a[0] = get(a)").reflect(), Build, "address space");
    assert_fails!(
        sample("1.2", "", "a[0] = sub_group_sum(a[1])").reflect(),
        Build,
        "sub_group_sum"
    );
}

#[test]
fn an_unknown_instruction_is_invalid_unless_the_module_may_be_newer_than_the_parser() {
    let with = |version: u32, added: &[u32]| {
        let mut words: Vec<u32> = bytemuck::pod_collect_to_vec(&spirv());
        words[1] = version;
        words.splice(5..5, added.iter().copied());
        binary(bytemuck::cast_slice(&words)).reflect()
    };
    let (instruction, capability) = (0x0001_fff0, [0x0002_0011, 0xfff0]);
    let extension = [0x0002_000a, u32::from_le_bytes(*b"SPV\0"), instruction];
    assert_fails!(with(0x1_0000, &[instruction]), Build, "not valid SPIR-V");
    for newer in
        [with(0x1_0700, &[instruction]), with(0x1_0000, &capability), with(0x1_0000, &extension)]
    {
        assert_fails!(newer, Unsupported, "qconform cannot read this SPIR-V");
    }
}

#[test]
fn a_bare_macro_is_one_in_every_language() {
    for (backend, start, kernel) in [
        (Backend::Wgpu, "", "@compute @workgroup_size(1) fn main() {}"),
        (Backend::Vulkan, "#version 450", "void main() {}"),
        (Backend::Opencl, "", "kernel void f() {}"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let text = format!("{start}\n#if BARE == 1 && TWO == 2 EMPTY\n{kernel}\n#endif\n");
        let mut sample = Sample::new(backend, "").with(|it| {
            it.path = folder.path().join("kernel");
            it.defines = ["BARE", "TWO=2", "EMPTY="].map(String::from).into();
        });
        std::fs::write(&sample.kernel.path, text).unwrap();
        sample.code = Source::load(&sample.kernel).unwrap().code;
        sample.reflect().unwrap();
    }
}

#[test]
fn specialised_shared_memory_is_held_against_the_limit() {
    let glsl = "#version 450
        layout(local_size_x_id = 0) in;
        shared float all[gl_WorkGroupSize.x << 16];
        void main() { all[0] = 1; }";
    let wgsl = "@id(0) override WIDTH: u32;
        var<workgroup> all: array<f32, WIDTH * 65536>;
        @compute @workgroup_size(WIDTH) fn main() { all[0] = 1; }";
    for (sample, need) in [
        (Sample::new(Backend::Vulkan, glsl).spec("0", 64), "16777216 bytes of shared"),
        (Sample::new(Backend::Wgpu, wgsl).spec("0", 64), "16777216"),
    ] {
        assert_fails!(sample.reflect(), Unsupported, need);
    }
}
