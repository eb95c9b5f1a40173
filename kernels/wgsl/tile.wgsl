// One workgroup multiplies a tile of 32 rows by 32 columns, 32 elements of them at a time.
// The kernel declares `src`, `x` and `p.cols`.
#include "decode.wgsl"

const TILE = 32u;
// Each lane keeps a patch of four rows by four columns.
const PATCH = 4u;
const PATCHES = TILE / PATCH;
const LANES = PATCHES * PATCHES;

const FOURS = SLICE_LEN / 4;
// Two slices of each row and of each column, in fours.
var<workgroup> tile_src: array<array<vec4f, TILE>, 2 * FOURS>;
var<workgroup> tile_x: array<array<vec4f, TILE>, 2 * FOURS>;

// The first row and the first column of a lane's patch.
fn patch_of(lane: u32) -> vec2u {
    return PATCH * vec2(lane % PATCHES, lane / PATCHES);
}

// A lane's patch of the product, as `sums[column][row]`. `size` is how many of the tile's rows and
// columns exist. The lane loads row and column `lane % TILE`, which start at byte `src_row` and at
// four number `x_column`.
fn multiply_tile(lane: u32, size: vec2u, src_row: u32, x_column: u32) -> mat4x4f {
    let line = lane % TILE;
    let slice = lane / TILE;
    let at = patch_of(lane);
    var sums = mat4x4f();
    for (var start = 0u; start < p.cols; start += 2 * SLICE_LEN) {
        let col = start + slice * SLICE_LEN;
        if (line < size.x) {
            let w = decode(src_row, col);
            for (var k = 0u; k < FOURS; k++) {
                tile_src[FOURS * slice + k][line] = w[k];
            }
        }
        if (line < size.y) {
            for (var k = 0u; k < FOURS; k++) {
                tile_x[FOURS * slice + k][line] = x[x_column + col / 4 + k];
            }
        }
        workgroupBarrier();
        // What lies past the tile's edge spoils only sums that are never stored.
        if (all(at < size)) {
            for (var k = 0u; k < 2 * FOURS; k++) {
                let w = &tile_src[k];
                let v = &tile_x[k];
                let rows = mat4x4f(w[at.x], w[at.x + 1], w[at.x + 2], w[at.x + 3]);
                sums += transpose(rows) * mat4x4f(v[at.y], v[at.y + 1], v[at.y + 2], v[at.y + 3]);
            }
        }
        workgroupBarrier();
    }
    return sums;
}
