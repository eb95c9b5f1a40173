// Multiplies matrices by the columns of `x`, a tile in each work-group. Needs tile.cl.

// `broadcast` batches of `x` share each matrix. The offset and the strides of `src` count bytes,
// and those of `x` floats. `dst` is dense.
__attribute__((reqd_work_group_size(TILE_LANES, 1, 1)))
kernel void mat_mul(global const uchar *src, global const float *x, global float *dst,
                    global const char *book, uint cols, uint rows, uint columns, uint broadcast,
                    ulong src_offset, ulong src_stride1, ulong src_stride2,
                    ulong x_stride1, ulong x_stride2) {
    local Tile tile;
    uint2 first = make_uint2(get_group_id(0), get_group_id(1)) * TILE;
    size_t batch = get_group_id(2);
    uint lane = get_local_id(0);
    uint2 size = min(make_uint2(rows, columns) - first, TILE);
    uint2 loaded = first + lane % TILE;
    src += src_offset + loaded.x * src_stride1 + batch / broadcast * src_stride2;
    x += loaded.y * x_stride1 + batch * x_stride2;
    float sums[PATCH][PATCH] = {{0.0f}};
    multiply_tile(sums, &tile, lane, size, cols, src, x, book);

    uint2 at = patch_of(lane);
    for (uint column = at.y; column < min(at.y + PATCH, size.y); column++) {
        size_t out = (batch * columns + first.y + column) * rows + first.x;
        for (uint row = at.x; row < min(at.x + PATCH, size.x); row++) {
            dst[out + row] = sums[column % PATCH][row % PATCH];
        }
    }
}
