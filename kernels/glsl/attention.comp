#version 450
// Attention over a quantised cache, in one pass over the keys with a running softmax. One workgroup
// serves one head of one query, and goes through the keys in tiles. Each lane scores one key of a
// tile, and then adds up its own 8 elements of the tile's values. Masked keys are never read.
#include "cache.glsl"

// A word has a bit for each lane, and 32 lanes of 8 elements hold a head of up to 256.
#define LANES 32
#define MASKED 0xfc00 // -infinity as an f16
// Under any score. Vulkan promises no infinity.
#define LOWEST -1e30

layout(local_size_x = LANES) in;

layout(binding = 1) readonly buffer Q { vec4 q[]; };
layout(binding = 2) readonly buffer Mask { uint mask[]; };
layout(binding = 3) writeonly buffer Dst { mat2x4 dst[]; };

// Offsets and strides count bytes in `k` and `v`, f16s in `mask`, and fours of floats in `q`.
// `dst` is dense, with a query's heads together.
layout(push_constant) uniform Params {
    uint cols, v_cols, keys;
    float scale;
    // The heads of `q` that share each head of `k` and `v`.
    uint sharing;
    uint q_offset, q_stride1, q_stride2, q_stride3;
    uint k_offset, k_stride1, k_stride2, k_stride3;
    uint v_offset, v_stride1, v_stride2, v_stride3;
    uint mask_offset, mask_stride1, mask_stride3;
} p;

shared float scores[LANES];
// A bit for each key of the tile that has a score. Each lane sets or clears its own.
shared uint live;

// The bits of the mask for a key. Keys past the last are masked.
uint mask_of(uint mask_row, uint key) {
    if (key >= p.keys) {
        return MASKED;
    }
    uint at = mask_row + key;
    return (mask[at / 2] >> (at % 2 * 16)) & 0xffff;
}

float product(uint q_row, uint k_row) {
    vec4 sums = vec4(0.0);
    for (uint col = 0; col < p.cols; col += 16) {
        mat4 k = key_slice(k_row, col);
        uint at = q_row + col / 4;
        sums += k[0] * q[at] + k[1] * q[at + 1] + k[2] * q[at + 2] + k[3] * q[at + 3];
    }
    return sums.x + sums.y + sums.z + sums.w;
}

void main() {
    uint head = gl_WorkGroupID.x;
    uint query = gl_WorkGroupID.y;
    uint sequence = gl_WorkGroupID.z;
    uint lane = gl_LocalInvocationIndex;
    uint q_row = p.q_offset + query * p.q_stride1 + head * p.q_stride2 + sequence * p.q_stride3;
    uint k_head = p.k_offset + head / p.sharing * p.k_stride2 + sequence * p.k_stride3;
    uint v_head = p.v_offset + head / p.sharing * p.v_stride2 + sequence * p.v_stride3;
    uint mask_row = p.mask_offset + query * p.mask_stride1 + sequence * p.mask_stride3;
    uint col = lane * 8;

    // The largest score so far, the sum of the weights relative to it, and that of the weighted values.
    float top = LOWEST;
    float total = 0.0;
    mat2x4 sums = mat2x4(0.0);
    for (uint first = 0; first < p.keys; first += LANES) {
        uint bias = mask_of(mask_row, first + lane);
        if (bias == MASKED) {
            atomicAnd(live, ~(1u << lane));
        } else {
            atomicOr(live, 1u << lane);
            uint k_row = k_head + (first + lane) * p.k_stride1;
            scores[lane] = product(q_row, k_row) * p.scale + widen_f16(bias);
        }
        barrier();
        for (uint rest = live; rest != 0; rest &= rest - 1) {
            uint at = findLSB(rest);
            float score = scores[at];
            if (score > top) {
                float fade = exp(top - score);
                total *= fade;
                sums *= fade;
                top = score;
            }
            float weight = exp(score - top);
            total += weight;
            if (col < p.v_cols) {
                sums += weight * value_part(v_head + (first + at) * p.v_stride1, col);
            }
        }
        barrier();
    }
    if (col < p.v_cols) {
        uint dst_row = (sequence * gl_NumWorkGroups.y + query) * gl_NumWorkGroups.x + head;
        // The heaviest key weighs 1. A query without any key gets zeros.
        dst[dst_row * (p.v_cols / 8) + lane] = sums / max(total, 1.0);
    }
}
