// Multiplies each token's activations by the experts that `ids` names for it. A work-group takes a
// tile of one expert's rows, and of the tokens that use that expert. Needs tile.cl.

uint expert_of(global const uint *ids, uint used, uint stride, uint output) {
    return ids[output / used * stride + output % used];
}

// Fills `outputs` with the expert's uses from number `first` on. The lanes share the search, and
// `found` is how often each met the expert in its stretch of `ids`.
void find_uses(__local uint *outputs, __local uint *found, global const uint *ids, uint tokens,
               uint used, uint stride, uint lane, uint expert, uint first) {
    uint start = tokens * used * lane / TILE_LANES;
    uint end = tokens * used * (lane + 1) / TILE_LANES;
    uint own = 0;
    for (uint output = start; output < end; output++) {
        own += expert_of(ids, used, stride, output) == expert;
    }
    found[lane] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own != 0) {
        // Below `first` this wraps around, and so lies past the tile.
        uint column = -first;
        for (uint other = 0; other < lane; other++) {
            column += found[other];
        }
        for (uint output = start; output < end; output++) {
            if (expert_of(ids, used, stride, output) == expert) {
                if (column < TILE) {
                    outputs[column] = output;
                }
                column++;
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// `counts` has how many tokens use each expert. Each token uses `used` experts, and has a row of `x`
// for each, or one for all. The strides of `src` count bytes, and that of `ids` items. `x` and
// `dst` are dense.
__attribute__((reqd_work_group_size(TILE_LANES, 1, 1)))
kernel void mat_mul_id(global const uchar *src, global const float *x, global const uint *ids,
                       global const uint *counts, global float *dst, global const char *book,
                       uint cols, uint rows, uint tokens, uint used, uint x_rows,
                       ulong src_stride1, ulong src_stride2, uint ids_stride1) {
    local Tile tile;
    // The column of `dst` for each column of the tile.
    local uint outputs[TILE];
    local uint found[TILE_LANES];
    uint2 first = make_uint2(get_group_id(0), get_group_id(1)) * TILE;
    uint expert = get_group_id(2);
    uint lane = get_local_id(0);
    if (first.y >= counts[expert]) {
        return;
    }
    uint2 size = min(make_uint2(rows, counts[expert]) - first, TILE);
    find_uses(outputs, found, ids, tokens, used, ids_stride1, lane, expert, first.y);
    uint loaded = outputs[lane % TILE % size.y];
    src += (first.x + lane % TILE) * src_stride1 + expert * src_stride2;
    x += (size_t)(loaded / used * x_rows + loaded % x_rows) * cols;
    float sums[PATCH][PATCH] = {{0.0f}};
    multiply_tile(sums, &tile, lane, size, cols, src, x, book);

    uint2 at = patch_of(lane);
    for (uint column = at.y; column < min(at.y + PATCH, size.y); column++) {
        size_t out = (size_t)outputs[column] * rows + first.x;
        for (uint row = at.x; row < min(at.x + PATCH, size.x); row++) {
            dst[out + row] = sums[column % PATCH][row % PATCH];
        }
    }
}
