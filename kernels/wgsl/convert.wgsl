// Converts a plain type to f16 or bf16 with the function NARROW. One invocation writes one word.
#include "decode.wgsl"
#include "narrow.wgsl"

struct Params {
    elements: u32,
    src_offset: u32, // bytes
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read_write> dst: array<u32>;
@group(0) @binding(2) var<uniform> p: Params;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let first = id.x * 2;
    if (first >= p.elements) {
        return;
    }
    var high: u32;
    if (first + 1 < p.elements) {
        high = NARROW(decode(p.src_offset, first + 1));
    } else {
        // After an odd count, the rest of the word is not ours to change.
        high = dst[id.x] >> 16;
    }
    dst[id.x] = NARROW(decode(p.src_offset, first)) | (high << 16);
}
