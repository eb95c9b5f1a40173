#version 450
// Decodes consecutive blocks to f32. One invocation writes one slice.
#define CODEBOOK_BINDING 2
#include "decode.glsl"

layout(local_size_x = 64) in;

layout(binding = 1) writeonly buffer Dst { Slice dst[]; };
layout(push_constant) uniform Params { uint elements; };

void main() {
    uint n = gl_GlobalInvocationID.x;
    uint first = n * SLICE_LEN;
    if (first >= elements) {
        return;
    }
    dst[n] = decode(0, first);
}
