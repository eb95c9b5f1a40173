// Gathers rows by index and decodes them. One invocation writes one slice.
#define CODEBOOK_BINDING 4
#include "decode.wgsl"

// Offsets and strides count bytes in `src`, and elements in `ids` and `dst`.
struct Params {
    cols: u32, picked: u32, ne2: u32, ne3: u32,
    ids_ne1: u32, ids_ne2: u32,
    src_offset: u32, src_stride1: u32, src_stride2: u32, src_stride3: u32,
    ids_offset: u32, ids_stride0: u32, ids_stride1: u32, ids_stride2: u32,
    dst_offset: u32, dst_stride1: u32, dst_stride2: u32, dst_stride3: u32,
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read> ids: array<u32>;
@group(0) @binding(2) var<storage, read_write> dst: array<u32>;
@group(0) @binding(3) var<uniform> p: Params;

#if BLOCK_LEN == 1
fn store(at: u32, slice: Slice) {
    dst[at] = slice;
}
#else
// Rows of `dst` start at any element, so they cannot be written as vectors.
fn store4(at: u32, values: vec4f) {
    let words = bitcast<vec4u>(values);
    dst[at] = words.x;
    dst[at + 1] = words.y;
    dst[at + 2] = words.z;
    dst[at + 3] = words.w;
}

fn store(at: u32, slice: Slice) {
    store4(at, slice[0]);
    store4(at + 4, slice[1]);
    store4(at + 8, slice[2]);
    store4(at + 12, slice[3]);
}
#endif

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let first = id.x * SLICE_LEN;
    let col = first % p.cols;
    let line = first / p.cols;
    let i1 = line % p.picked;
    let batch = line / p.picked;
    let i2 = batch % p.ne2;
    let i3 = batch / p.ne2;
    if (i3 >= p.ne3) {
        return;
    }
    let list = p.ids_offset + i2 % p.ids_ne1 * p.ids_stride1 + i3 % p.ids_ne2 * p.ids_stride2;
    let index = ids[list + i1 * p.ids_stride0];
    let src_row = p.src_offset + index * p.src_stride1 + i2 * p.src_stride2 + i3 * p.src_stride3;
    let dst_row = p.dst_offset + i1 * p.dst_stride1 + i2 * p.dst_stride2 + i3 * p.dst_stride3;
    store(dst_row + col, decode(src_row, col));
}
