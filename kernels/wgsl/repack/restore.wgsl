// Joins planes into blocks. One invocation moves one block.
#include "planes.wgsl"

// Neighbouring blocks can share a word, so each changes its own bytes atomically.
@group(0) @binding(0) var<storage, read_write> dst: array<atomic<u32>>;
@group(0) @binding(1) var<storage, read> qs: array<u32>;
@group(0) @binding(2) var<storage, read> qh: array<u32>;
@group(0) @binding(3) var<storage, read> scales: array<u32>;
@group(0) @binding(4) var<storage, read> d: array<u32>;
@group(0) @binding(5) var<storage, read> m: array<u32>;

fn merge(word: u32, value: u32, mask: u32) {
    if (mask == 0xffffffffu) {
        atomicStore(&dst[word], value);
    } else {
        atomicAnd(&dst[word], ~mask);
        atomicOr(&dst[word], value & mask);
    }
}

// Writes the lowest `count` bytes of a value at any address.
fn store(at: u32, value: u32, count: u32) {
    let shift = at % 4 * 8;
    merge(at / 4, value << shift, low_bytes(count) << shift);
    if (at % 4 + count > 4) {
        merge(at / 4 + 1, value >> (32 - shift), low_bytes(count) >> (32 - shift));
    }
}

fn code_word(high: bool, index: u32) -> u32 {
    if (high) {
        return qh[index];
    }
    return qs[index];
}

// Word k of `qs` or `qh` as the block stores it, from a plane whose codes are in element order.
fn shuffled(high: bool, first: u32, k: u32, width: u32, run: u32) -> u32 {
    if (width == 0) {
        return code_word(high, first + k * p.rows);
    }
    let in_run = 4 * k % run;
    let start = (4 * k - in_run) * 8 + in_run * width;
    var word = 0u;
    for (var shift = 0u; shift < 8; shift += width) {
        let bit = start + shift * run;
        let items = code_word(high, first + bit / 32 * p.rows) >> (bit % 32);
        let q = (vec4(items) >> (vec4u(0, 1, 2, 3) * width)) & vec4((1u << width) - 1);
        word |= (q.x | (q.y << 8) | (q.z << 16) | (q.w << 24)) << shift;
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
        store(block + p.qs_at + 4 * k, shuffled(false, qs_first, k, QS_BITS, QS_RUN), 4);
    }
    let qh_first = first_piece(n, p.qh_size / 4);
    for (var k = 0u; k < p.qh_size / 4; k++) {
        store(block + p.qh_at + 4 * k, shuffled(true, qh_first, k, QH_BITS, QH_RUN), 4);
    }
    let scales_first = first_piece(n, p.scales_size / 4);
    for (var k = 0u; k < p.scales_size / 4; k++) {
        store(block + p.scales_at + 4 * k, scales[scales_first + k * p.rows], 4);
    }

    let at = first_piece(n, 1) * p.d_size;
    let shift = at % 4 * 8;
    store(block + p.d_at, d[at / 4] >> shift, p.d_size);
    // Where there is an `m`, it is as wide as `d`.
    if (p.m_size != 0) {
        store(block + p.m_at, m[at / 4] >> shift, p.m_size);
    }
}
