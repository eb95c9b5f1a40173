// Writes the scale and minimum of every 32 elements, so that element = scale * code - minimum for
// the code as it is stored. One invocation writes one pair.
#include "fields.wgsl"
#include SCHEME_FILE

struct Params {
    elements: u32,
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read_write> scales: array<f32>;
@group(0) @binding(2) var<storage, read_write> mins: array<f32>;
@group(0) @binding(3) var<uniform> params: Params;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let first = id.x * 32;
    if (first >= params.elements) {
        return;
    }
    let block = first / BLOCK_LEN * BLOCK_BYTES;
    let i = first % BLOCK_LEN;
    let s = scale(block, i);
    scales[id.x] = s;
#if defined(AFFINE)
    mins[id.x] = minimum(block, i);
#elif defined(CODE_BIAS)
    mins[id.x] = CODE_BIAS * s;
#else
    mins[id.x] = 0.0;
#endif
}
