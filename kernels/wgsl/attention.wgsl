// Attention over a quantised cache, in one pass over the keys with a running softmax. One workgroup
// serves one head of one query, and goes through the keys in tiles. Each lane scores one key of a
// tile, and then adds up its own 8 elements of the tile's values. Masked keys are never read.
#include "cache.wgsl"

// A word has a bit for each lane, and 32 lanes of 8 elements hold a head of up to 256.
#define LANES 32
#define MASKED 0xfc00 // -infinity as an f16
// Under any score. WGSL promises no infinity.
#define LOWEST -1e30

// Offsets and strides count bytes in `k` and `v`, f16s in `mask`, and fours of floats in `q`.
// `dst` is dense, with a query's heads together.
struct Params {
    cols: u32, v_cols: u32, keys: u32, scale: f32,
    // The heads of `q` that share each head of `k` and `v`.
    sharing: u32,
    q_offset: u32, q_stride1: u32, q_stride2: u32, q_stride3: u32,
    k_offset: u32, k_stride1: u32, k_stride2: u32, k_stride3: u32,
    v_offset: u32, v_stride1: u32, v_stride2: u32, v_stride3: u32,
    mask_offset: u32, mask_stride1: u32, mask_stride3: u32,
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read> q: array<vec4f>;
@group(0) @binding(2) var<storage, read> mask: array<u32>;
@group(0) @binding(3) var<storage, read_write> dst: array<mat2x4f>;
@group(0) @binding(4) var<uniform> p: Params;

var<workgroup> scores: array<f32, LANES>;
// A bit for each key of the tile that has a score. Each lane sets or clears its own.
var<workgroup> live: atomic<u32>;

// The bits of the mask for a key. Keys past the last are masked.
fn mask_of(mask_row: u32, key: u32) -> u32 {
    if (key >= p.keys) {
        return MASKED;
    }
    let at = mask_row + key;
    return (mask[at / 2] >> (at % 2 * 16)) & 0xffff;
}

fn product(q_row: u32, k_row: u32) -> f32 {
    var sums = vec4f();
    for (var col = 0u; col < p.cols; col += 16) {
        let k = key_slice(k_row, col);
        let at = q_row + col / 4;
        sums += k[0] * q[at] + k[1] * q[at + 1] + k[2] * q[at + 2] + k[3] * q[at + 3];
    }
    return sums.x + sums.y + sums.z + sums.w;
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    let head = group.x;
    let query = group.y;
    let sequence = group.z;
    let q_row = p.q_offset + query * p.q_stride1 + head * p.q_stride2 + sequence * p.q_stride3;
    let k_head = p.k_offset + head / p.sharing * p.k_stride2 + sequence * p.k_stride3;
    let v_head = p.v_offset + head / p.sharing * p.v_stride2 + sequence * p.v_stride3;
    let mask_row = p.mask_offset + query * p.mask_stride1 + sequence * p.mask_stride3;
    let col = lane * 8;

    // The largest score so far, the sum of the weights relative to it, and that of the weighted values.
    var top: f32 = LOWEST;
    var total = 0.0;
    var sums = mat2x4f();
    for (var first = 0u; first < p.keys; first += LANES) {
        let bias = mask_of(mask_row, first + lane);
        if (bias == MASKED) {
            atomicAnd(&live, ~(1u << lane));
        } else {
            atomicOr(&live, 1u << lane);
            let k_row = k_head + (first + lane) * p.k_stride1;
            scores[lane] = product(q_row, k_row) * p.scale + widen_f16(bias);
        }
        workgroupBarrier();
        for (var rest = atomicLoad(&live); rest != 0; rest &= rest - 1) {
            let at = firstTrailingBit(rest);
            let score = scores[at];
            if (score > top) {
                let fade = exp(top - score);
                total *= fade;
                sums *= fade;
                top = score;
            }
            let weight = exp(score - top);
            total += weight;
            if (col < p.v_cols) {
                sums += weight * value_part(v_head + (first + at) * p.v_stride1, col);
            }
        }
        workgroupBarrier();
    }
    if (col < p.v_cols) {
        let dst_row = (sequence * groups.y + query) * groups.x + head;
        // The heaviest key weighs 1. A query without any key gets zeros.
        dst[dst_row * (p.v_cols / 8) + lane] = sums * (1.0 / max(total, 1.0));
    }
}
