#version 450
// Multiplies matrices by vectors that are held as Q8_1 blocks. Codes are multiplied and added as
// integers, and each 16 are scaled once. One workgroup sums four rows.
#define CODEBOOK_BINDING 3
#include "fields.glsl"
#include SCHEME_FILE

const uint LANES = 16;

layout(local_size_x = LANES) in;

// `ds` holds two f16s: the scale, and the sum of the block's elements.
struct Q8_1 { uint ds; uint codes[8]; };

layout(binding = 1) readonly buffer X { Q8_1 x[]; };
layout(binding = 2) writeonly buffer Dst { float dst[]; };

// The offset and the strides count bytes. `x` and `dst` are dense.
layout(push_constant) uniform Params {
    uint cols, rows;
    // The vectors that share each matrix.
    uint broadcast;
    uint src_offset, src_stride1, src_stride2;
} p;

// Each lane's share of the four sums.
shared vec4 partial[LANES];

int sum_of(ivec4 four) {
    return four.x + four.y + four.z + four.w;
}

// The 16 weights from element `col` of a row, times 16 codes of `x`.
float dot_16(uint row, uint col, ivec4 q[4]) {
    uint block = row + col / BLOCK_LEN * BLOCK_BYTES;
    uint i = col % BLOCK_LEN;
    // IQ1's codes are whole only when they are counted in eighths.
    int eighths = 0;
    for (uint k = 0; k < 4; k++) {
        eighths += sum_of(ivec4(8.0 * codes(block, i + 4 * k)) * q[k]);
    }
    float sum = scale(block, i) * (0.125 * float(eighths));
#ifdef AFFINE
    sum -= minimum(block, i) * float(sum_of(q[0] + q[1] + q[2] + q[3]));
#endif
    return sum;
}

void main() {
    // A dimension holds only 65,535 workgroups, so the rows take two.
    uint first = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * 4;
    uint batch = gl_WorkGroupID.z;
    uint lane = gl_LocalInvocationIndex;
    if (first >= p.rows) {
        return;
    }
    uint rows = min(p.rows - first, 4);
    uint src_first = p.src_offset + first * p.src_stride1 + batch / p.broadcast * p.src_stride2;
    vec4 sums = vec4(0.0);
    for (uint col = lane * 16; col < p.cols; col += LANES * 16) {
        uint block = (batch * p.cols + col) / 32;
        ivec4 q[4];
        for (uint k = 0; k < 4; k++) {
            q[k] = ivec4(signed_bytes(x[block].codes[col % 32 / 4 + k]));
        }
        float d = widen_f16(x[block].ds & 0xffff);
        for (uint row = 0; row < rows; row++) {
            sums[row] += d * dot_16(src_first + row * p.src_stride1, col, q);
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
