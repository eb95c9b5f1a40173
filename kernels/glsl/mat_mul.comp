#version 450
// Multiplies matrices by the columns of `x`, a tile in each workgroup. Several batches of `x` can
// share one matrix.
#define CODEBOOK_BINDING 3
#include "tile.glsl"

layout(binding = 2) writeonly buffer Dst { float dst[]; };

// The offset and the strides of `src` count bytes, and those of `x` fours of floats. `dst` is dense.
layout(push_constant) uniform Params {
    uint cols, rows, columns;
    // The batches of `x` that share each matrix.
    uint broadcast;
    uint src_offset, src_stride1, src_stride2;
    uint x_stride1, x_stride2;
} p;

void main() {
    uvec2 first = gl_WorkGroupID.xy * TILE;
    uint batch = gl_WorkGroupID.z;
    uint lane = gl_LocalInvocationIndex;
    uvec2 size = min(uvec2(p.rows, p.columns) - first, TILE);
    uvec2 loaded = first + lane % TILE;
    uint src_row = p.src_offset + loaded.x * p.src_stride1 + batch / p.broadcast * p.src_stride2;
    uint x_column = loaded.y * p.x_stride1 + batch * p.x_stride2;
    mat4 sums = multiply_tile(lane, size, p.cols, src_row, x_column);

    uvec2 at = patch_of(lane);
    for (uint column = at.y; column < min(at.y + PATCH, size.y); column++) {
        uint start = (batch * p.columns + first.y + column) * p.rows + first.x;
        for (uint row = at.x; row < min(at.x + PATCH, size.x); row++) {
            dst[start + row] = sums[column % PATCH][row % PATCH];
        }
    }
}
