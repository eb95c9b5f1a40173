#version 450
// Multiplies each matrix of a batch by its own vector.
// One workgroup sums four rows, which share each load of `x`.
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

// Each lane's share of the four sums.
shared vec4 partial[LANES];

void main() {
    // A dimension holds only 65,535 workgroups, so the rows take two.
    uint first = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * 4;
    uint batch = gl_WorkGroupID.z;
    uint lane = gl_LocalInvocationIndex;
    if (first >= p.rows) {
        return;
    }
    uint rows = min(p.rows - first, 4);
    uint src_first = p.src_offset + first * p.src_stride1 + batch * p.src_stride2;
    vec4 sums = vec4(0.0);
    for (uint col = lane * SLICE_LEN; col < p.cols; col += LANES * SLICE_LEN) {
        Slice v = x[(batch * p.cols + col) / SLICE_LEN];
        for (uint row = 0; row < rows; row++) {
            Slice w = decode(src_first + row * p.src_stride1, col);
            vec4 products = w[0] * v[0] + w[1] * v[1] + w[2] * v[2] + w[3] * v[3];
            sums[row] += products.x + products.y + products.z + products.w;
        }
    }
    partial[lane] = sums;
    barrier();
    if (lane < rows) {
        float total = 0.0;
        for (uint other = 0; other < LANES; other++) {
            total += partial[other][lane];
        }
        dst[batch * p.rows + first + lane] = total;
    }
}
