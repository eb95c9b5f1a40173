// One work-group multiplies a tile of 32 rows by 32 columns, 32 elements of them at a time.
// Needs decode.cl.

#define TILE 32u
// Each lane keeps a patch of four rows by four columns.
#define PATCH 4u
#define PATCHES (TILE / PATCH)
#define TILE_LANES (PATCHES * PATCHES)

// The elements of each row and of each column, with those of one place in the row side by side.
typedef struct {
    float src[2 * SLICE_LEN][TILE];
    float x[2 * SLICE_LEN][TILE];
} Tile;

// The first row and the first column of a lane's patch.
uint2 patch_of(uint lane) {
    return PATCH * make_uint2(lane % PATCHES, lane / PATCHES);
}

// Adds a lane's patch of the product to `sums[column][row]`. `size` is how many of the tile's rows
// and columns exist. The lane loads row and column `lane % TILE`, which are `src_row` and `x_column`.
void multiply_tile(float sums[PATCH][PATCH], __local Tile *tile, uint lane, uint2 size, uint cols,
                   bytes src_row, global const float *x_column, codebook book) {
    uint line = lane % TILE;
    uint within = lane / TILE * SLICE_LEN;
    uint2 at = patch_of(lane);
    for (uint start = 0; start < cols; start += 2 * SLICE_LEN) {
        if (line < size.x) {
            Slice slice;
            decode(slice, src_row, start + within, book);
            for (uint k = 0; k < SLICE_LEN; k++) {
                tile->src[within + k][line] = ((private float *)slice)[k];
            }
        }
        if (line < size.y) {
            for (uint k = 0; k < SLICE_LEN; k++) {
                tile->x[within + k][line] = x_column[start + within + k];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        // What lies past the tile's edge spoils only sums that are never stored.
        if (all(at < size)) {
            for (uint k = 0; k < 2 * SLICE_LEN; k++) {
                for (uint n = 0; n < PATCH * PATCH; n++) {
                    uint column = n / PATCH, row = n % PATCH;
                    sums[column][row] += tile->src[k][at.x + row] * tile->x[k][at.y + column];
                }
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
