#version 450
// Multiplies each token's activations by the experts that `ids` names for it. A workgroup takes a
// tile of one expert's rows, and of the tokens that use that expert.
#define CODEBOOK_BINDING 5
#include "tile.glsl"

layout(binding = 2) readonly buffer Ids { uint ids[]; };
// How many tokens use each expert.
layout(binding = 3) readonly buffer Counts { uint counts[]; };
layout(binding = 4) writeonly buffer Dst { float dst[]; };

// The strides of `src` count bytes, and that of `ids` items. `x` and `dst` are dense.
layout(push_constant) uniform Params {
    uint cols, rows, tokens;
    // Each token uses this many experts. It has a row of `x` for each, or one for all.
    uint used, x_rows;
    uint src_stride1, src_stride2, ids_stride1;
} p;

// The column of `dst` for each column of the tile.
shared uint outputs[TILE];
// How often each lane met the expert in its stretch of `ids`.
shared uint found[LANES];

uint expert_of(uint place) {
    return ids[place / p.used * p.ids_stride1 + place % p.used];
}

// Fills `outputs` with the expert's uses from number `first` on. The lanes share the search.
void find_uses(uint lane, uint expert, uint first) {
    uint start = p.tokens * p.used * lane / LANES;
    uint end = p.tokens * p.used * (lane + 1) / LANES;
    uint own = 0;
    for (uint place = start; place < end; place++) {
        own += uint(expert_of(place) == expert);
    }
    found[lane] = own;
    barrier();
    if (own != 0) {
        // Below `first` this wraps around, and so lies past the tile.
        uint column = -first;
        for (uint other = 0; other < lane; other++) {
            column += found[other];
        }
        for (uint place = start; place < end; place++) {
            if (expert_of(place) == expert) {
                if (column < TILE) {
                    outputs[column] = place;
                }
                column++;
            }
        }
    }
    barrier();
}

void main() {
    uvec2 first = gl_WorkGroupID.xy * TILE;
    uint expert = gl_WorkGroupID.z;
    uint lane = gl_LocalInvocationIndex;
    if (first.y >= counts[expert]) {
        return;
    }
    uvec2 size = min(uvec2(p.rows, counts[expert]) - first, TILE);
    find_uses(lane, expert, first.y);
    uint loaded = outputs[lane % TILE];
    uint x_row = loaded / p.used * p.x_rows + loaded % p.x_rows;
    uint src_row = (first.x + lane % TILE) * p.src_stride1 + expert * p.src_stride2;
    mat4 sums = multiply_tile(lane, size, p.cols, src_row, x_row * p.cols / 4);

    uvec2 at = patch_of(lane);
    for (uint column = at.y; column < min(at.y + PATCH, size.y); column++) {
        uint start = outputs[column] * p.rows + first.x;
        for (uint row = at.x; row < min(at.x + PATCH, size.x); row++) {
            dst[start + row] = sums[column % PATCH][row % PATCH];
        }
    }
}
