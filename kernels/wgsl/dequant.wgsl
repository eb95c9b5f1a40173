// Decodes consecutive blocks to f32. One invocation writes one slice.
#define CODEBOOK_BINDING 3
#include "decode.wgsl"

struct Params {
    elements: u32,
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read_write> dst: array<Slice>;
@group(0) @binding(2) var<uniform> params: Params;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let first = id.x * SLICE_LEN;
    if (first >= params.elements) {
        return;
    }
    dst[id.x] = decode(0, first);
}
