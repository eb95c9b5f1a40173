// Multiplies each matrix of a batch by its own vector. Needs decode.cl.
// One work-group sums four rows.
#if BLOCK_LEN > 1

#define LANES 16

// The offset and the strides count bytes. `x` and `dst` are dense.
__attribute__((reqd_work_group_size(LANES, 1, 1)))
kernel void mat_vec(global const uchar *src, global const float *x, global float *dst,
                    global const char *book, uint cols, uint rows,
                    ulong src_offset, ulong src_stride1, ulong src_stride2) {
    // Each lane's share of the four sums.
    local float partial[LANES][4];
    // The rows take two dimensions, as they must where one holds only 65,535 work-groups.
    size_t first = (get_group_id(1) * get_num_groups(0) + get_group_id(0)) * 4;
    size_t batch = get_group_id(2);
    uint lane = get_local_id(0);
    if (first >= rows) {
        return;
    }
    uint count = min((uint)(rows - first), 4u);
    src += src_offset + first * src_stride1 + batch * src_stride2;
    x += batch * cols;
    float sums[4] = {0.0f};
    for (uint col = lane * SLICE_LEN; col < cols; col += LANES * SLICE_LEN) {
        for (uint row = 0; row < count; row++) {
            Slice slice;
            decode(slice, src + row * src_stride1, col, book);
            // Not `dot`, for which OpenCL promises only an error bound.
            float4 products = 0.0f;
            for (uint k = 0; k < SLICE_LEN / 4; k++) {
                products += slice[k] * vload4(k, x + col);
            }
            sums[row] += products.x + products.y + products.z + products.w;
        }
    }
    for (uint row = 0; row < count; row++) {
        partial[lane][row] = sums[row];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < count) {
        float total = 0.0f;
        for (uint other = 0; other < LANES; other++) {
            total += partial[other][lane];
        }
        dst[batch * rows + first + lane] = total;
    }
}

#endif
