// Multiplies each token's activations by the experts that `ids` names for it. A workgroup takes a
// tile of one expert's rows, and of the tokens that use that expert.
#define CODEBOOK_BINDING 6
#include "tile.wgsl"

// The strides of `src` count bytes, and that of `ids` items. `x` and `dst` are dense.
struct Params {
    cols: u32, rows: u32, tokens: u32,
    // Each token uses this many experts. It has a row of `x` for each, or one for all.
    used: u32, x_rows: u32,
    src_stride1: u32, src_stride2: u32, ids_stride1: u32,
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read> x: array<vec4f>;
@group(0) @binding(2) var<storage, read> ids: array<u32>;
// How many tokens use each expert.
@group(0) @binding(3) var<storage, read> counts: array<u32>;
@group(0) @binding(4) var<storage, read_write> dst: array<f32>;
@group(0) @binding(5) var<uniform> p: Params;

// The column of `dst` for each column of the tile.
var<workgroup> outputs: array<u32, TILE>;
// How often each lane met the expert in its stretch of `ids`.
var<workgroup> found: array<u32, LANES>;

fn expert_of(output: u32) -> u32 {
    return ids[output / p.used * p.ids_stride1 + output % p.used];
}

// Fills `outputs` with the expert's uses from number `first` on. The lanes share the search.
fn find_uses(lane: u32, expert: u32, first: u32) {
    let start = p.tokens * p.used * lane / LANES;
    let end = p.tokens * p.used * (lane + 1) / LANES;
    var own = 0u;
    for (var output = start; output < end; output++) {
        own += u32(expert_of(output) == expert);
    }
    found[lane] = own;
    workgroupBarrier();
    if (own != 0) {
        // Below `first` this wraps around, and so lies past the tile.
        var column = 0 - first;
        for (var other = 0u; other < lane; other++) {
            column += found[other];
        }
        for (var output = start; output < end; output++) {
            if (expert_of(output) == expert) {
                if (column < TILE) {
                    outputs[column] = output;
                }
                column++;
            }
        }
    }
    workgroupBarrier();
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let first = group.xy * TILE;
    let expert = group.z;
    if (first.y >= counts[expert]) {
        return;
    }
    let size = min(vec2(p.rows, counts[expert]) - first, vec2(TILE));
    find_uses(lane, expert, first.y);
    let output = outputs[lane % TILE];
    let x_row = output / p.used * p.x_rows + output % p.x_rows;
    let src_row = (first.x + lane % TILE) * p.src_stride1 + expert * p.src_stride2;
    let sums = multiply_tile(lane, size, src_row, x_row * p.cols / 4);

    let at = patch_of(lane);
    for (var column = at.y; column < min(at.y + PATCH, size.y); column++) {
        let out = outputs[column] * p.rows + first.x;
        for (var row = at.x; row < min(at.x + PATCH, size.x); row++) {
            dst[out + row] = sums[column % PATCH][row % PATCH];
        }
    }
}
