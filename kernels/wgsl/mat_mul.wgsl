// Multiplies matrices by the columns of `x`, a tile in each workgroup. Several batches of `x` can
// share one matrix.
#define CODEBOOK_BINDING 4
#include "tile.wgsl"

// The offset and the strides of `src` count bytes, and those of `x` fours of floats. `dst` is dense.
struct Params {
    cols: u32, rows: u32, columns: u32,
    // The batches of `x` that share each matrix.
    broadcast: u32,
    src_offset: u32, src_stride1: u32, src_stride2: u32,
    x_stride1: u32, x_stride2: u32,
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read> x: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> dst: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let first = group.xy * TILE;
    let batch = group.z;
    let size = min(vec2(p.rows, p.columns) - first, vec2(TILE));
    let loaded = first + lane % TILE;
    let src_row = p.src_offset + loaded.x * p.src_stride1 + batch / p.broadcast * p.src_stride2;
    let sums = multiply_tile(lane, size, src_row, loaded.y * p.x_stride1 + batch * p.x_stride2);

    let at = patch_of(lane);
    for (var column = at.y; column < min(at.y + PATCH, size.y); column++) {
        let out = (batch * p.columns + first.y + column) * p.rows + first.x;
        for (var row = at.x; row < min(at.x + PATCH, size.x); row++) {
            dst[out + row] = sums[column % PATCH][row % PATCH];
        }
    }
}
