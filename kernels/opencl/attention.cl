// Attention over a quantised cache, in one pass over the keys with a running softmax. One work-group
// serves one head of one query, and goes through the keys in tiles. Each lane scores one key of a
// tile, and then adds up its own 8 elements of the tile's values. Masked keys are never read.
#include "cache.cl"

// A word has a bit for each lane, and 32 lanes of 8 elements hold a head of up to 256.
#define LANES 32

float product(global const float *q, bytes key, uint cols) {
    float4 sums = 0.0f;
    for (uint col = 0; col < cols; col += 4) {
        sums += key_part(key, col) * vload4(0, q + col);
    }
    return sums.x + sums.y + sums.z + sums.w;
}

// OpenCL C 1.2 has no `ctz`.
uint lowest_bit(uint word) {
    return popcount(~word & (word - 1));
}

// `sharing` heads of `q` share each head of `k` and `v`. Offsets and strides count bytes in `k` and
// `v`, and elements in `q` and `mask`. `dst` is dense, with a query's heads together.
__attribute__((reqd_work_group_size(LANES, 1, 1)))
kernel void attention(global const uchar *k, global const uchar *v, global const float *q,
                      global const half *mask, global float *dst,
                      uint cols, uint v_cols, uint keys, float scale, uint sharing,
                      ulong q_offset, ulong q_stride1, ulong q_stride2, ulong q_stride3,
                      ulong k_offset, ulong k_stride1, ulong k_stride2, ulong k_stride3,
                      ulong v_offset, ulong v_stride1, ulong v_stride2, ulong v_stride3,
                      ulong mask_offset, ulong mask_stride1, ulong mask_stride3) {
    local float scores[LANES];
    // A bit for each key of the tile that has a score. Each lane sets or clears its own.
    local uint live;
    uint head = get_group_id(0);
    uint query = get_group_id(1);
    size_t sequence = get_group_id(2);
    uint lane = get_local_id(0);
    q += q_offset + query * q_stride1 + head * q_stride2 + sequence * q_stride3;
    k += k_offset + head / sharing * k_stride2 + sequence * k_stride3;
    v += v_offset + head / sharing * v_stride2 + sequence * v_stride3;
    size_t mask_row = mask_offset + query * mask_stride1 + sequence * mask_stride3;
    uint col = lane * 8;

    // The largest score so far, the sum of the weights relative to it, and that of the weighted values.
    float top = -INFINITY;
    float total = 0.0f;
    float4 low = 0.0f;
    float4 high = 0.0f;
    for (uint first = 0; first < keys; first += LANES) {
        uint key = first + lane;
        float bias = key < keys ? vload_half(mask_row + key, mask) : -INFINITY;
        if (bias == -INFINITY) {
            atomic_and(&live, ~(1u << lane));
        } else {
            atomic_or(&live, 1u << lane);
            scores[lane] = product(q, k + key * k_stride1, cols) * scale + bias;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint rest = live; rest != 0; rest &= rest - 1) {
            uint at = lowest_bit(rest);
            float score = scores[at];
            if (score > top) {
                float fade = exp(top - score);
                total *= fade;
                low *= fade;
                high *= fade;
                top = score;
            }
            float weight = exp(score - top);
            total += weight;
            if (col < v_cols) {
                bytes value = v + (first + at) * v_stride1;
                low += weight * value_part(value, col);
                high += weight * value_part(value, col + 4);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (col < v_cols) {
        dst += ((sequence * get_num_groups(1) + query) * get_num_groups(0) + head) * v_cols;
        // The heaviest key weighs 1. A query without any key gets zeros.
        vstore8(make_float8(low, high) / max(total, 1.0f), lane, dst);
    }
}
