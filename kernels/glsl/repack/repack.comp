#version 450
// Splits blocks into one plane for each field. One invocation moves one block.
#include "../fields.glsl"
#include "planes.glsl"

layout(local_size_x = 64) in;

layout(binding = 1) writeonly buffer Qs { uint qs[]; };
layout(binding = 2) writeonly buffer Qh { uint qh[]; };
layout(binding = 3) writeonly buffer Scales { uint scales[]; };
// Several blocks share a word of these planes, so each changes its own bytes atomically.
layout(binding = 4) buffer D { uint d[]; };
layout(binding = 5) buffer M { uint m[]; };

// Word k of a field once its codes are in element order.
uint unshuffled(uint field, uint k, uint width, uint run) {
    if (width == 0) {
        return load_u32(field + 4 * k);
    }
    uint count = 32 / width;
    uint word = 0;
    for (uint i = 0; i < count; i += 4) {
        uvec4 q = stripe(field, k * count + i, width, run) << ((i + uvec4(0, 1, 2, 3)) * width);
        word |= q.x | q.y | q.z | q.w;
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
        qs[qs_first + k * p.rows] = unshuffled(block + p.qs_at, k, QS_BITS, QS_RUN);
    }
    uint qh_first = first_piece(n, p.qh_size / 4);
    for (uint k = 0; k < p.qh_size / 4; k++) {
        qh[qh_first + k * p.rows] = unshuffled(block + p.qh_at, k, QH_BITS, QH_RUN);
    }
    uint scales_first = first_piece(n, p.scales_size / 4);
    for (uint k = 0; k < p.scales_size / 4; k++) {
        scales[scales_first + k * p.rows] = load_u32(block + p.scales_at + 4 * k);
    }

    uint at = first_piece(n, 1) * p.d_size;
    uint shift = at % 4 * 8;
    uint mask = low_bytes(p.d_size) << shift;
    atomicAnd(d[at / 4], ~mask);
    atomicOr(d[at / 4], (load_u16(block + p.d_at) << shift) & mask);
    // Where there is an `m`, it is as wide as `d`.
    if (p.m_size != 0) {
        atomicAnd(m[at / 4], ~mask);
        atomicOr(m[at / 4], load_u16(block + p.m_at) << shift);
    }
}
