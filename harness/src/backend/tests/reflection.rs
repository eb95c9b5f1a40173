//! Each language's declarations give the right interface.

use super::{Sample, assert_fails};
use crate::backend::{Backend, Failure, Interface};

/// One line for the entry point, each binding and each scalar.
fn check(sample: &Sample, expected: &[&str]) {
    let Interface { entry, bindings, scalars, local, .. } = sample.reflect().unwrap();
    let mut lines = vec![format!("{entry} {local:?}")];
    for it in bindings {
        let flags = [(it.writable, " writable"), (it.length_queried, " queried")];
        let flags: String = flags.iter().filter(|(set, _)| *set).map(|(_, word)| *word).collect();
        let sizes = format!("{}/{}", it.min_bytes, it.element_bytes);
        lines.push(format!("{} {} {:?} {sizes}{flags}", it.index, it.name, it.kind));
    }
    for it in scalars {
        lines.push(format!("{} {:?}+{} {:?}{}", it.name, it.home, it.offset, it.kind, it.bytes));
    }
    assert_eq!(lines, expected);
}

#[test]
fn wgsl_is_reflected_after_overrides() {
    let text = "
        struct Block { d: f32, qs: array<u32, 4> }
        struct Inner { step: i32 }
        struct Params { shape: vec3<u32>, scale: f32, inner: Inner }
        @group(0) @binding(0) var<storage, read> src: array<Block>;
        @group(0) @binding(1) var<storage, read_write> dst: array<f32>;
        @group(0) @binding(3) var<uniform> params: Params;
        @group(0) @binding(4) var<uniform> ignored: u32;
        @id(5) override WIDTH: u32 = 8;
        fn blocks() -> u32 { return arrayLength(&src); }
        @compute @workgroup_size(WIDTH * 2, 3) fn decode() { dst[blocks()] = params.scale; }";
    check(
        &Sample::new(Backend::Wgpu, text).spec("WIDTH", 16),
        &[
            "decode Some([32, 3, 1])",
            "0 src Storage 20/20 queried",
            "1 dst Storage 4/4 writable",
            "3 params Uniform 32/4",
            "4 ignored Uniform 4/4",
            "shape.x Binding(3)+0 Unsigned4",
            "shape.y Binding(3)+4 Unsigned4",
            "shape.z Binding(3)+8 Unsigned4",
            "scale Binding(3)+12 Float4",
            "inner.step Binding(3)+16 Signed4",
            "ignored Binding(4)+0 Unsigned4",
        ],
    );
    assert_fails!(Sample::new(Backend::Wgpu, text).spec("WIDE", 1).reflect(), Usage, "has: WIDTH");
}

#[test]
fn glsl_is_reflected_after_specialisation_even_when_optimised() {
    let text = "#version 450
        layout(local_size_x_id = 0, local_size_y = 2) in;
        layout(constant_id = 1) const uint COUNT = 1;
        layout(binding = 0) readonly buffer Pairs { uvec2 pairs[]; };
        layout(binding = 0) readonly buffer Words { uint words[]; };
        layout(binding = 1) writeonly buffer Dst { float dst[]; };
        layout(push_constant) uniform Push { int nb[2]; float scale; } p;
        void main() { dst[words.length()] = p.scale * pairs[p.nb[1]].x * COUNT; }";
    for options in [vec![], vec!["-O".to_owned()]] {
        check(
            &Sample::new(Backend::Vulkan, text).spec("0", 32).with(|it| it.options = options),
            &[
                "main Some([32, 2, 1])",
                "0 words Storage 4/4 queried",
                "1 dst Storage 4/4 writable",
                "nb[0] Push+0 Signed4",
                "nb[1] Push+4 Signed4",
                "scale Push+8 Float4",
            ],
        );
    }
    let sample = || Sample::new(Backend::Vulkan, text);
    assert_fails!(sample().spec("CUONT", 2).reflect(), Usage, "1 COUNT");
    assert_fails!(sample().spec("COUNT", -1).reflect(), Usage, "does not fit");
}

#[test]
fn opencl_arguments_are_reflected_through_typedefs() {
    let text = "
        typedef unsigned char uint8_t;
        typedef uint8_t mask_t;
        kernel __attribute__((reqd_work_group_size(WIDTH, 1, 1)))
        void decode(global const uchar *src, mask_t mask, global float *dst, long n, int2 shape,
                    constant uint *table, local float *scratch) {}";
    check(
        &Sample::new(Backend::Opencl, text).with(|it| it.defines = vec!["WIDTH=4 * 8".into()]),
        &[
            "decode Some([32, 1, 1])",
            "0 src Storage 4/4",
            "1 dst Storage 4/4 writable",
            "2 table Storage 4/4",
            "3 scratch Local 4/4 writable",
            "mask Argument(1)+0 Unsigned1",
            "n Argument(3)+0 Signed8",
            "shape.x Argument(4)+0 Signed4",
            "shape.y Argument(4)+4 Signed4",
        ],
    );
}

#[test]
fn one_of_several_entry_points_must_be_chosen_and_has_its_own_bindings() {
    let wgsl = "
        @group(0) @binding(0) var<storage, read_write> a: array<u32>;
        @group(0) @binding(0) var<storage, read_write> b: array<u32>;
        @compute @workgroup_size(1) fn first() { a[0] = 1; }
        @compute @workgroup_size(1) fn second() { b[0] = 1; }";
    let opencl = "kernel void first(global uint *a) {} kernel void second(global uint *b) {}";
    for (backend, text) in [(Backend::Wgpu, wgsl), (Backend::Opencl, opencl)] {
        let entry = |name: Option<&str>| {
            Sample::new(backend, text).with(|it| it.entry = name.map(String::from)).reflect()
        };
        assert_fails!(entry(None), Usage, "first, second");
        assert_fails!(entry(Some("third")), Usage, "first, second");
        let names: Vec<_> =
            entry(Some("second")).unwrap().bindings.into_iter().map(|it| it.name).collect();
        assert_eq!(names, ["b"]);
    }
}
