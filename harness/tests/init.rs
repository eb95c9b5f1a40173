//! `qconform init` on kernels whose names do not settle how they are called.

mod common;

use common::Sandbox;

/// Q8_0 in blocks of 36 bytes times `x`. A workgroup takes 8 rows along y and 4 columns along x.
const TILED: &str = "
struct Block { d: u32, codes: array<u32, 8> }
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<Block>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@group(0) @binding(3) var<storage, read> params: array<vec4u>;
override UNROLL: u32 = 2;

@compute @workgroup_size(4, 8)
fn q8_0_gemm(@builtin(global_invocation_id) id: vec3u) {
    let size = params[0];
    if (id.x >= size.x || id.y >= size.y) {
        return;
    }
    var sum = 0.0;
    for (var i = 0u; i < size.z; i++) {
        let block = &b[(id.y * size.z + i) / 32];
        let bits = block.d & 0xffff;
        let tiny = f32(bits & 0x3ff) * select(0x1p-24, -0x1p-24, bits > 0x7fff);
        let d = select(unpack2x16float(bits).x, tiny, (bits & 0x7c00) == 0);
        sum += d * f32(unpack4xI8(block.codes[i % 32 / 4])[i % 4]) * a[id.x * size.z + i];
    }
    c[id.x * size.y + id.y] = sum;
}";

const GGML_STYLE: &str = "
kernel void kernel_mul_mv_q4_0_f32(global const uchar *src0_q, global const half *src0_d, global const char *src1,
        ulong offset1, global float *dst, ulong offsetd, int ne00, int ne01, int ne11, int ne12,
        ulong nb11, ulong nb12, int stride_d, int r2) {
    int row = get_group_id(0) * 2 + get_local_id(0), column = get_group_id(1), batch = get_group_id(2);
    if (row >= ne01 || get_local_id(0) >= 2) return;
    global const float *x = (global const float *)(src1 + offset1 + column * nb11 + batch * nb12);
    size_t first = ((size_t)(batch / r2) * ne01 + row) * (ne00 / 32);
    float sum = 0;
    for (int i = 0; i < ne00; i++)
        sum += vload_half(first + i / 32, src0_d) * ((src0_q[(first + i / 32) * 16 + i % 16] >> i % 32 / 16 * 4 & 15) - 8) * x[i];
    dst[offsetd / 4 + (batch * ne11 + column) * stride_d + row] = sum;
}";

fn manifest_of(file: &str, kernel: &str, lines: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(file, kernel);
    sandbox.run(["init", file]).exits(0).says("passes the quick profile");
    let manifest = sandbox.read("k.toml");
    for line in lines {
        assert!(manifest.contains(line), "no {line} in {manifest}");
    }
    sandbox.run(["run", "k.toml", "--profile=quick"]).exits(0);
    sandbox
}

#[test]
fn a_row_stride_is_found_together_with_the_grid() {
    let kernel = "
kernel void mat_vec_q8_0(global const char *w, global const float *x, global float *dst,
        int ncols, int nrows, ulong row_stride) {
    int row = get_group_id(0) * 4 + get_local_id(0);
    if (row >= nrows || get_local_id(0) >= 4) return;
    float sum = 0;
    for (int i = 0; i < ncols; i++) {
        global const char *block = w + row * row_stride + i / 32 * 34;
        sum += vload_half(0, (global const half *)block) * block[2 + i % 32] * x[i];
    }
    dst[row] = sum;
}";
    manifest_of("k.cl", kernel, &["row_stride = \"src.nb1\"", "groups = \"ceil(rows, 4)\""]);
}

#[test]
fn trials_settle_the_buffers_the_scalars_and_the_grid() {
    let lines = [
        "\"x\", # 0: `a`, read-only; a guess",
        "field_offsets = { qs = 4 } # A guess.",
        "\"params[0].x\" = \"x.ne1\" # u32; a guess",
        "\"params[0].z\" = \"cols\"",
        "\"params[0].w\" = 0",
        "groups = [\"ceil(x.ne1, 4)\", \"ceil(rows, 8)\"]",
        "# spec.UNROLL = 2",
    ];
    manifest_of("k.wgsl", TILED, &lines);
}

#[test]
fn the_names_of_ggml_are_known() {
    let lines = [
        "op = \"mat_mul\"",
        "\"src.qs\", # 0",
        "ne00 = \"cols\" # i32\n",
        "offset1 = \"x.offset\"",
        "nb11 = \"x.nb1\"",
        "stride_d = \"dst.nb1 / 4\"",
        "r2 = \"x.ne2 / ne2\"",
        "\"ceil(rows, 2)\", \"x.ne1\"",
    ];
    manifest_of("k.cl", GGML_STYLE, &lines);
}

#[test]
fn a_stride_that_the_kernel_ignores_is_not_guessed_away() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", GGML_STYLE.replace("column * nb11", "column * ne00 * 4"));
    sandbox.run(["init", "k.cl"]).exits(0).says("fails in others");
    sandbox.run(["run", "k.toml", "--profile=quick"]).exits(1).says("x.nb1");
}

#[test]
fn a_quantiser_is_not_called_a_dequantiser() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", "kernel void quantize_q8_0(global const float *src, global uchar *dst) { dst[0] = src[0]; }");
    sandbox.run(["init", "k.cl"]).exits(0);
    assert!(sandbox.read("k.toml").contains("op = \"quantize\""));
}

#[test]
fn a_kernel_that_does_not_build_is_told_which_macros_it_lacks() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "k.comp",
        "#version 450
        #if defined(DATA_A_Q4_0)
        #define BYTES 18
        #elif defined(DATA_A_Q8_0)
        #define BYTES 34
        #endif
        layout(constant_id = 3) const uint WIDTH = 7;
        layout(binding = 1) buffer D { D_TYPE d[]; };
        void main() { d[BYTES * WIDTH] = D_TYPE(1); }",
    );
    sandbox
        .run(["init", "k.comp"])
        .exits(2)
        .says("may need -D D_TYPE=...;")
        .says("-D DATA_A_Q4_0 -D DATA_A_Q8_0");
    sandbox.run(["init", "k.comp", "-DD_TYPE=float", "-DBYTES=1"]).exits(0);
    assert!(sandbox.read("k.toml").contains("# spec.3 = 7 # WIDTH"));
}

/// Q8_0 experts times a row of `x` for each slot, which is a pair of a token and an expert.
const SLOTS: &str = "
kernel void moe_q8_0(global const uchar *w, global const float *x, global const uint *ids, global float *y,
                     uint nout, uint k, uint slots) {
    size_t slot = get_global_id(0) / nout, row = get_global_id(0) % nout;
    if (slot >= slots) return;
    float sum = 0;
    for (uint i = 0; i < k; i++) {
        global const uchar *block = w + ((ids[slot] * nout + row) * k + i) / 32 * 34;
        sum += vload_half(0, (global const half *)block) * (char)block[2 + i % 32] * x[slot * k + i];
    }
    y[slot * nout + row] = sum;
}";

#[test]
fn experts_that_are_counted_in_slots_are_found() {
    manifest_of("k.cl", SLOTS, &["op = \"mat_mul_id\"", "broadcast = false # A guess"]);
}

#[test]
fn a_manifest_for_less_than_the_names_suggest_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", SLOTS.replace("ids[slot]", "ids[slot] % 1"));
    sandbox
        .run(["init", "k.cl"])
        .exits(0)
        .says("suggest `mat_mul_id`, but it was right only as `mat_");
}
