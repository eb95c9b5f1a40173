#version 450
// Decodes a strided view of a quantised tensor to a dense one: of f32, or with the function NARROW
// of f16 or bf16. One invocation writes one slice.
#define CODEBOOK_BINDING 2
#include "decode.glsl"
#include "narrow.glsl"

layout(local_size_x = 64) in;

// The offset and the strides count bytes.
layout(push_constant) uniform Params {
    uint cols, rows, ne2, ne3;
    uint src_offset, src_stride1, src_stride2, src_stride3;
} p;

#ifdef NARROW
layout(binding = 1) writeonly buffer Dst { uvec4 dst[]; };

uvec2 narrow4(vec4 values) {
    uvec4 v = floatBitsToUint(values);
    return uvec2(NARROW(v.x) | (NARROW(v.y) << 16), NARROW(v.z) | (NARROW(v.w) << 16));
}

void store(uint n, Slice slice) {
    dst[2 * n] = uvec4(narrow4(slice[0]), narrow4(slice[1]));
    dst[2 * n + 1] = uvec4(narrow4(slice[2]), narrow4(slice[3]));
}
#else
layout(binding = 1) writeonly buffer Dst { Slice dst[]; };

void store(uint n, Slice slice) {
    dst[n] = slice;
}
#endif

void main() {
    uint n = gl_GlobalInvocationID.x;
    uint first = n * SLICE_LEN;
    uint line = first / p.cols;
    uint i1 = line % p.rows;
    uint batch = line / p.rows;
    uint i2 = batch % p.ne2;
    uint i3 = batch / p.ne2;
    if (i3 >= p.ne3) {
        return;
    }
    uint row = p.src_offset + i1 * p.src_stride1 + i2 * p.src_stride2 + i3 * p.src_stride3;
    store(n, decode(row, first % p.cols));
}
