//! Manifests from the outside: `init`, the schema, the plain interface, and keys that shape launches.

mod common;

use std::fs;

use common::Sandbox;
use qconform_reports::Verdict;

/// Q8_0 in OpenCL C, with its buffers in an order that only a manifest can describe.
const REVERSED: &str = r#"#include "decode.h"
kernel void other(global float *out) {}
kernel void dequant_q8_0(global float *out, uint n_blocks, global const uchar *blocks) {
    for (uint i = 0; i < WIDTH && get_global_id(0) < n_blocks; i++)
        out[get_global_id(0) * 32 + i] = element(blocks + get_global_id(0) * 34, i);
}
"#;
const DECODE: &str = "float element(global const uchar *block, uint i) {
    return vload_half(0, (global const half *)block) * (char)block[2 + i];
}
";

#[test]
fn init_writes_a_manifest_that_runs_and_never_overwrites_one() {
    let sandbox = Sandbox::new();
    sandbox.write("mes noyaux/{é}.cl", REVERSED);
    sandbox.write("headers/decode.h", DECODE);
    let init =
        ["init", "mes noyaux/{é}.cl", "--entry=dequant_q8_0", "-DWIDTH=32", "--include=headers"];
    sandbox.run(init).exits(0);
    let manifest = sandbox.read("mes noyaux/{é}.toml");
    assert!(manifest.contains(r#"include = ["../headers"]"#), "{manifest}");
    sandbox.run(["run", "mes noyaux", "--profile=quick"]).exits(0);
    assert_eq!(sandbox.only_result().id, "opencl/dequant/{é}.cl:dequant_q8_0/q8_0");

    sandbox.write("mes noyaux/{é}.toml", "mine");
    sandbox.run(init).exits(2).says("exists already");
    assert_eq!(sandbox.read("mes noyaux/{é}.toml"), "mine");
}

#[test]
fn what_init_cannot_guess_must_be_filled_in() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "k.comp",
        "#version 450
        layout(binding = 0) buffer A { uint a[]; };
        layout(binding = 2) buffer B { float b[]; };
        layout(push_constant) uniform P { uint nrows; ivec2 shape; float pad; } p;
        void main() { b[0] = a[p.nrows + p.shape.x]; }",
    );
    sandbox.run(["init", "k.comp", "--scheme=Q4_0"]).exits(0);
    let manifest = sandbox.read("k.toml");
    for line in
        ["\"unused\",", "nrows = \"rows\" # u32", "\"shape.y\" = \"?\" # i32", "pad = 0 # f32"]
    {
        assert!(manifest.contains(line), "no {line} in {manifest}");
    }
    sandbox.run(["run", "k.toml"]).exits(2).says("still to be filled in");
}

#[test]
fn a_kernel_without_the_plain_interface_is_not_blamed() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "k.wgsl",
        "@group(0) @binding(0) var<storage, read_write> dst: array<f32>;
        @group(0) @binding(1) var<storage, read> src: array<f32>;
        @compute @workgroup_size(1) fn main() { dst[0] = src[0]; }",
    );
    let ended = sandbox.run(["run", "k.wgsl", "--scheme=f32"]);
    ended.exits(2).says("binding 1, the output, is read-only").says("qconform init k.wgsl");
    sandbox.run(["run", "k.wgsl"]).exits(2).says("--scheme NAME");
}

#[test]
fn a_build_error_points_into_the_included_file() {
    let sandbox = Sandbox::new();
    for (kernel, start) in [("k.wgsl", ""), ("k.comp", "#version 450\r\n"), ("k.cl", "")] {
        sandbox.write(kernel, format!("\u{feff}{start}// one\r\n#include \"sub/part.h\"\r\n"));
        sandbox.write("sub/part.h", "#pragma once\r\n/* two\r\nthree */\r\nnonsense here;\r\n");
        sandbox.run(["run", kernel, "--scheme=q8_0"]).exits(1);
        let result = sandbox.only_result();
        assert_eq!(result.verdict, Verdict::BuildFailed);
        assert!(result.log.contains("part.h:4"), "{}", result.log);
    }
}

/// Each kernel passes with the key that describes it, and fails without.
#[test]
fn tiles_maxima_and_unshared_indices_reach_the_launch() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "k.cl",
        "kernel void tile(global const int *src, global int *dst, uint cols) {
            uint col = get_global_id(0), row = get_global_id(1);
            dst[(row / 4 * cols + col) * 4 + row % 4] = src[row * cols + col];
        }
        kernel void gather(global const int *src, global const int *ids, global int *dst,
                           uint cols, uint rows, uint first) {
            uint col = get_global_id(0), batch = get_global_id(2);
            uint slot = batch * get_global_size(1) + get_global_id(1);
            dst[slot * cols + col] = src[(batch * rows + ids[(uchar)first + slot]) * cols + col];
        }",
    );
    let field = qconform_reference::Scheme::named("i32").unwrap().fields[0].name;
    let tile = format!(
        "entry = 'tile'\nop = 'repack'\nset.cols = 'cols'\nthreads = ['cols', 'rows']
        multiple.rows = 4\nbind = ['src', 'dst.{field} | transpose 4 4']"
    );
    let gather = "entry = 'gather'\nop = 'get_rows'\noutput = 'i32'\nbind = ['src', 'ids', 'dst']
        set = { cols = 'cols', rows = 'rows', first = 'ids.offset / 4' }
        threads = ['cols', 'ids.ne0', 'ne2']\nbroadcast = false\nmaximum.ids.offset = 1020";
    for (keys, exit) in [
        (tile.clone(), 0),
        (tile.replace("transpose 4 4", "transpose 4"), 1),
        (gather.to_owned(), 0),
        (gather.replace("false", "true"), 1),
        (gather.replace("1020", "1000000"), 1),
    ] {
        sandbox.write("k.toml", format!("kernel = 'k.cl'\nscheme = 'i32'\n{keys}"));
        sandbox.run(["run", "k.toml", "--no-diagnosis", "--fail-fast"]).exits(exit);
    }
}

#[test]
fn the_committed_schema_is_current_and_every_key_is_documented() {
    let ended = Sandbox::new().run(["init", "--schema"]);
    let page = |name| fs::read_to_string(common::root().join("docs").join(name)).unwrap();
    assert!(
        ended.exits(0).stdout.lines().eq(page("manifest.schema.json").lines()),
        "run: qconform init --schema > docs/manifest.schema.json"
    );
    let schema: serde_json::Value = serde_json::from_str(&ended.stdout).unwrap();
    let reference = page("manifest.md");
    for keys in [&schema["properties"], &schema["definitions"]["known"]["items"]["properties"]] {
        for key in keys.as_object().unwrap().keys() {
            let forms = [format!("`{key}`"), format!("`[[{key}]]`")];
            assert!(forms.iter().any(|form| reference.contains(form)), "`{key}` is not documented");
        }
    }
}

#[test]
fn init_takes_the_operation_from_the_names_of_bindings() {
    for (first, second, op, line) in [
        ("x", "weights", "mat_vec", "\"x\", # 0"),
        ("weights", "ids", "get_rows", "\"ids\", # 1"),
        ("x", "y", "dequant", "\"src\", # 0"),
    ] {
        let sandbox = Sandbox::new();
        let source = format!(
            "#version 450
            layout(binding = 0) readonly buffer A {{ float {first}[]; }};
            layout(binding = 1) readonly buffer B {{ float {second}[]; }};
            layout(binding = 2) writeonly buffer C {{ float dst[]; }};
            void main() {{ dst[0] = {first}[0] + {second}[0]; }}"
        );
        sandbox.write("k.comp", source);
        sandbox.run(["init", "k.comp"]).exits(0);
        let manifest = sandbox.read("k.toml");
        assert!(
            manifest.contains(&format!("op = \"{op}\"")) && manifest.contains(line),
            "{manifest}"
        );
    }
}

/// Copies f32 with WGSL whose binding 2 has this type, and whose count is this expression.
fn copy_with_params(kind: &str, count: &str, keys: &str) -> (common::Ended, Sandbox) {
    let sandbox = Sandbox::new();
    let kernel = format!(
        "struct Open {{ n: u32, rest: array<u32> }}
        @group(0) @binding(0) var<storage, read> src: array<u32>;
        @group(0) @binding(1) var<storage, read_write> dst: array<u32>;
        @group(0) @binding(2) var<storage, read> p: {kind};
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
            if id.x < {count} {{ dst[id.x] = src[id.x]; }}
        }}"
    );
    sandbox.write("k.wgsl", kernel);
    sandbox
        .write("k.toml", format!("kernel = 'k.wgsl'\nscheme = 'f32'\nthreads = 'blocks'\n{keys}"));
    (sandbox.run(["run", "k.toml", "--profile=quick", "--no-diagnosis"]), sandbox)
}

const BIND_PARAMS: &str = "bind = ['src', 'dst', 'params']";

#[test]
fn scalars_vectors_and_arrays_in_storage_are_set() {
    for (kind, count) in [
        ("u32", "p"),
        ("vec3<u32>", "p.z"),
        ("array<vec2<u32>, 3>", "p[1].y"),
        ("array<u32>", "p[0]"),
    ] {
        let keys = format!("{BIND_PARAMS}\nset = {{ '{count}' = 'blocks', '*' = 0 }}");
        copy_with_params(kind, count, &keys).0.exits(0);
    }
}

#[test]
fn a_value_that_no_scalar_takes_is_never_dropped_in_silence() {
    let keys = format!("{BIND_PARAMS}\nset.n = 'blocks'");
    copy_with_params("Open", "p.n", &keys).0.exits(2).says("declares no scalars");
    let (ended, sandbox) =
        copy_with_params("u32", "p * 0", "bind = ['src', 'dst', 'unused']\nset.p = 'blocks'");
    ended.exits(2).says("no kernel of this manifest has a scalar `p`");
    assert_eq!(sandbox.only_result().notes, ["this kernel takes no `p` from `set`"]);
}

#[test]
fn an_opencl_pointer_to_params_is_refused_and_not_blamed() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", "kernel void f(global uint *src, global uint *dst, constant uint *p) {}");
    let keys = format!("kernel = 'k.cl'\nscheme = 'f32'\nthreads = 'blocks'\n{BIND_PARAMS}");
    sandbox.write("k.toml", keys + "\nset.'p[0]' = 'blocks'");
    sandbox.run(["run", "k.toml"]).exits(2).says("`p[0]` in `set` would be lost");
}
