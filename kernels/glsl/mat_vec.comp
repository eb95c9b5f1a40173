#version 450
// Multiplies each matrix of a batch by its own vector. One workgroup sums one row.
#define CODEBOOK_BINDING 3
#include "decode.glsl"

layout(local_size_x = LANES) in;

layout(binding = 1) readonly buffer X { Slice x[]; };
layout(binding = 2) writeonly buffer Dst { float dst[]; };

// The offset and the strides count bytes. `x` and `dst` are dense.
layout(push_constant) uniform Params {
    uint cols, rows;
    uint src_offset, src_stride1, src_stride2;
} p;

shared float partial[LANES];

void main() {
    // A dimension holds only 65,535 workgroups, so the rows take two.
    uint row = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    uint batch = gl_WorkGroupID.z;
    uint lane = gl_LocalInvocationIndex;
    if (row >= p.rows) {
        return;
    }
    uint src_row = p.src_offset + row * p.src_stride1 + batch * p.src_stride2;
    vec4 sums = vec4(0.0);
    for (uint col = lane * SLICE_LEN; col < p.cols; col += LANES * SLICE_LEN) {
        Slice w = decode(src_row, col);
        Slice v = x[(batch * p.cols + col) / SLICE_LEN];
        sums += w[0] * v[0] + w[1] * v[1] + w[2] * v[2] + w[3] * v[3];
    }
    partial[lane] = sums.x + sums.y + sums.z + sums.w;
    barrier();
    if (lane == 0) {
        float total = 0.0;
        for (uint other = 0; other < LANES; other++) {
            total += partial[other];
        }
        dst[batch * p.rows + row] = total;
    }
}
