// One workgroup multiplies a tile of 32 rows by 32 columns, 32 elements of them at a time.
#include "decode.glsl"

const uint TILE = 32;
// Each lane keeps a patch of four rows by four columns.
const uint PATCH = 4;
const uint PATCHES = TILE / PATCH;
const uint LANES = PATCHES * PATCHES;

layout(local_size_x = LANES) in;

layout(binding = 1) readonly buffer X { vec4 x[]; };

const uint FOURS = SLICE_LEN / 4;
// Two slices of each row and of each column, in fours.
shared vec4 tile_src[2 * FOURS][TILE];
shared vec4 tile_x[2 * FOURS][TILE];

// The first row and the first column of a lane's patch.
uvec2 patch_of(uint lane) {
    return PATCH * uvec2(lane % PATCHES, lane / PATCHES);
}

// A lane's patch of the product, as `sums[column][row]`. `size` is how many of the tile's rows and
// columns exist. The lane loads row and column `lane % TILE`, which start at byte `src_row` and at
// four number `x_column`.
mat4 multiply_tile(uint lane, uvec2 size, uint cols, uint src_row, uint x_column) {
    uint line = lane % TILE;
    uint slice = lane / TILE;
    uvec2 at = patch_of(lane);
    mat4 sums = mat4(0.0);
    for (uint start = 0; start < cols; start += 2 * SLICE_LEN) {
        uint col = start + slice * SLICE_LEN;
        if (line < size.x) {
            Slice w = decode(src_row, col);
            for (uint k = 0; k < FOURS; k++) {
                tile_src[FOURS * slice + k][line] = w[k];
            }
        }
        if (line < size.y) {
            for (uint k = 0; k < FOURS; k++) {
                tile_x[FOURS * slice + k][line] = x[x_column + col / 4 + k];
            }
        }
        barrier();
        // What lies past the tile's edge spoils only sums that are never stored.
        if (all(lessThan(at, size))) {
            for (uint k = 0; k < 2 * FOURS; k++) {
                mat4 rows, columns;
                for (uint n = 0; n < 4; n++) {
                    rows[n] = tile_src[k][at.x + n];
                    columns[n] = tile_x[k][at.y + n];
                }
                sums += transpose(rows) * columns;
            }
        }
        barrier();
    }
    return sums;
}
