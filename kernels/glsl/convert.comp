#version 450
// Converts a plain type to f16 or bf16 with the function NARROW. One invocation writes one word.
#include "decode.glsl"
#include "narrow.glsl"

layout(local_size_x = 64) in;

layout(binding = 1) buffer Dst { uint dst[]; };
layout(push_constant) uniform Params {
    uint elements;
    uint src_offset; // bytes
} p;

void main() {
    uint n = gl_GlobalInvocationID.x;
    uint first = n * 2;
    if (first >= p.elements) {
        return;
    }
    // After an odd count, the rest of the word is not ours to change.
    uint high = first + 1 < p.elements ? NARROW(decode(p.src_offset, first + 1)) : dst[n] >> 16;
    dst[n] = NARROW(decode(p.src_offset, first)) | (high << 16);
}
