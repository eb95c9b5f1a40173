// Decodes a strided view of a quantised tensor to a dense one: of f32, or with the function NARROW
// of f16 or bf16. One invocation writes one slice.
#define CODEBOOK_BINDING 3
#include "decode.wgsl"
#include "narrow.wgsl"

// The offset and the strides count bytes.
struct Params {
    cols: u32, rows: u32, ne2: u32, ne3: u32,
    src_offset: u32, src_stride1: u32, src_stride2: u32, src_stride3: u32,
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(2) var<uniform> p: Params;

#ifdef NARROW
@group(0) @binding(1) var<storage, read_write> dst: array<vec4u>;

fn narrow4(values: vec4f) -> vec2u {
    let v = bitcast<vec4u>(values);
    return vec2(NARROW(v.x) | (NARROW(v.y) << 16), NARROW(v.z) | (NARROW(v.w) << 16));
}

fn store(n: u32, slice: Slice) {
    dst[2 * n] = vec4(narrow4(slice[0]), narrow4(slice[1]));
    dst[2 * n + 1] = vec4(narrow4(slice[2]), narrow4(slice[3]));
}
#else
@group(0) @binding(1) var<storage, read_write> dst: array<Slice>;

fn store(n: u32, slice: Slice) {
    dst[n] = slice;
}
#endif

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let first = id.x * SLICE_LEN;
    let line = first / p.cols;
    let i1 = line % p.rows;
    let batch = line / p.rows;
    let i2 = batch % p.ne2;
    let i3 = batch / p.ne2;
    if (i3 >= p.ne3) {
        return;
    }
    let row = p.src_offset + i1 * p.src_stride1 + i2 * p.src_stride2 + i3 * p.src_stride3;
    store(id.x, decode(row, first % p.cols));
}
