#version 450
// Joins planes into blocks. One invocation moves one block.
#include "planes.glsl"

layout(local_size_x = 64) in;

// Neighbouring blocks can share a word, so each changes its own bytes atomically.
layout(binding = 0) buffer Dst { uint dst[]; };
layout(binding = 1) readonly buffer Qs { uint qs[]; };
layout(binding = 2) readonly buffer Qh { uint qh[]; };
layout(binding = 3) readonly buffer Scales { uint scales[]; };
layout(binding = 4) readonly buffer D { uint d[]; };
layout(binding = 5) readonly buffer M { uint m[]; };

void merge(uint word, uint value, uint mask) {
    if (mask == 0xffffffffu) {
        dst[word] = value;
    } else {
        atomicAnd(dst[word], ~mask);
        atomicOr(dst[word], value & mask);
    }
}

// Writes the lowest `count` bytes of a value at any address.
void store(uint at, uint value, uint count) {
    uint shift = at % 4 * 8;
    merge(at / 4, value << shift, low_bytes(count) << shift);
    if (at % 4 + count > 4) {
        merge(at / 4 + 1, value >> (32 - shift), low_bytes(count) >> (32 - shift));
    }
}

uint code_word(bool high, uint index) {
    return high ? qh[index] : qs[index];
}

// Word k of `qs` or `qh` as the block stores it, from a plane whose codes are in element order.
uint shuffled(bool high, uint first, uint k, uint width, uint run) {
    if (width == 0) {
        return code_word(high, first + k * p.rows);
    }
    uint in_run = 4 * k % run;
    uint start = (4 * k - in_run) * 8 + in_run * width;
    uint word = 0;
    for (uint shift = 0; shift < 8; shift += width) {
        uint bit = start + shift * run;
        uint items = code_word(high, first + bit / 32 * p.rows) >> (bit % 32);
        uvec4 q = (uvec4(items) >> (uvec4(0, 1, 2, 3) * width)) & ((1u << width) - 1);
        word |= (q.x | (q.y << 8) | (q.z << 16) | (q.w << 24)) << shift;
    }
    return word;
}

void main() {
    uint n = gl_GlobalInvocationID.x;
    if (n >= p.blocks) {
        return;
    }
    uint block = n * p.block_bytes;

    uint qs_first = first_piece(n, p.qs_size / 4);
    for (uint k = 0; k < p.qs_size / 4; k++) {
        store(block + p.qs_at + 4 * k, shuffled(false, qs_first, k, QS_BITS, QS_RUN), 4);
    }
    uint qh_first = first_piece(n, p.qh_size / 4);
    for (uint k = 0; k < p.qh_size / 4; k++) {
        store(block + p.qh_at + 4 * k, shuffled(true, qh_first, k, QH_BITS, QH_RUN), 4);
    }
    uint scales_first = first_piece(n, p.scales_size / 4);
    for (uint k = 0; k < p.scales_size / 4; k++) {
        store(block + p.scales_at + 4 * k, scales[scales_first + k * p.rows], 4);
    }

    uint at = first_piece(n, 1) * p.d_size;
    uint shift = at % 4 * 8;
    store(block + p.d_at, d[at / 4] >> shift, p.d_size);
    // Where there is an `m`, it is as wide as `d`.
    if (p.m_size != 0) {
        store(block + p.m_at, m[at / 4] >> shift, p.m_size);
    }
}
