// Splits blocks into one plane for each field. One invocation moves one block.
#include "../fields.wgsl"
#include "planes.wgsl"

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read_write> qs: array<u32>;
@group(0) @binding(2) var<storage, read_write> qh: array<u32>;
@group(0) @binding(3) var<storage, read_write> scales: array<u32>;
// Several blocks share a word of these planes, so each changes its own bytes atomically.
@group(0) @binding(4) var<storage, read_write> d: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read_write> m: array<atomic<u32>>;

// Word k of a field once its codes are in element order.
fn unshuffled(field: u32, k: u32, width: u32, run: u32) -> u32 {
    if (width == 0) {
        return load_u32(field + 4 * k);
    }
    let count = 32 / width;
    var word = 0u;
    for (var i = 0u; i < count; i += 4) {
        let q = stripe(field, k * count + i, width, run) << ((i + vec4u(0, 1, 2, 3)) * width);
        word |= q.x | q.y | q.z | q.w;
    }
    return word;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let n = id.x;
    if (n >= p.blocks) {
        return;
    }
    let block = n * p.block_bytes;

    let qs_first = first_piece(n, p.qs_size / 4);
    for (var k = 0u; k < p.qs_size / 4; k++) {
        qs[qs_first + k * p.rows] = unshuffled(block + p.qs_at, k, QS_BITS, QS_RUN);
    }
    let qh_first = first_piece(n, p.qh_size / 4);
    for (var k = 0u; k < p.qh_size / 4; k++) {
        qh[qh_first + k * p.rows] = unshuffled(block + p.qh_at, k, QH_BITS, QH_RUN);
    }
    let scales_first = first_piece(n, p.scales_size / 4);
    for (var k = 0u; k < p.scales_size / 4; k++) {
        scales[scales_first + k * p.rows] = load_u32(block + p.scales_at + 4 * k);
    }

    let at = first_piece(n, 1) * p.d_size;
    let shift = at % 4 * 8;
    let mask = low_bytes(p.d_size) << shift;
    atomicAnd(&d[at / 4], ~mask);
    atomicOr(&d[at / 4], (load_u16(block + p.d_at) << shift) & mask);
    // Where there is an `m`, it is as wide as `d`.
    if (p.m_size != 0) {
        atomicAnd(&m[at / 4], ~mask);
        atomicOr(&m[at / 4], load_u16(block + p.m_at) << shift);
    }
}
