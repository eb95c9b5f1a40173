#version 450
// Gathers rows by index and decodes them. One invocation writes one slice.
#define CODEBOOK_BINDING 3
#include "decode.glsl"

layout(local_size_x = 64) in;

layout(binding = 1) readonly buffer Ids { uint ids[]; };
layout(binding = 2) writeonly buffer Dst { uint dst[]; };

// Offsets and strides count bytes in `src`, and elements in `ids` and `dst`.
layout(push_constant) uniform Params {
    uint cols, picked, ne2, ne3;
    uint ids_ne1, ids_ne2;
    uint src_offset, src_stride1, src_stride2, src_stride3;
    uint ids_offset, ids_stride0, ids_stride1, ids_stride2;
    uint dst_offset, dst_stride1, dst_stride2, dst_stride3;
} p;

#if BLOCK_LEN == 1
void store(uint at, Slice slice) {
    dst[at] = slice;
}
#else
// Rows of `dst` start at any element, so they cannot be written as vectors.
void store4(uint at, vec4 values) {
    uvec4 words = floatBitsToUint(values);
    dst[at] = words.x;
    dst[at + 1] = words.y;
    dst[at + 2] = words.z;
    dst[at + 3] = words.w;
}

void store(uint at, Slice slice) {
    store4(at, slice[0]);
    store4(at + 4, slice[1]);
    store4(at + 8, slice[2]);
    store4(at + 12, slice[3]);
}
#endif

void main() {
    uint first = gl_GlobalInvocationID.x * SLICE_LEN;
    uint col = first % p.cols;
    uint line = first / p.cols;
    uint i1 = line % p.picked;
    uint batch = line / p.picked;
    uint i2 = batch % p.ne2;
    uint i3 = batch / p.ne2;
    if (i3 >= p.ne3) {
        return;
    }
    uint list = p.ids_offset + i2 % p.ids_ne1 * p.ids_stride1 + i3 % p.ids_ne2 * p.ids_stride2;
    uint index = ids[list + i1 * p.ids_stride0];
    uint src_row = p.src_offset + index * p.src_stride1 + i2 * p.src_stride2 + i3 * p.src_stride3;
    uint dst_row = p.dst_offset + i1 * p.dst_stride1 + i2 * p.dst_stride2 + i3 * p.dst_stride3;
    store(dst_row + col, decode(src_row, col));
}
