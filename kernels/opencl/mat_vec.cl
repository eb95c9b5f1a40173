// Multiplies each matrix of a batch by its own vector. One work-group sums one row. Needs decode.cl.
#if BLOCK_LEN > 1

#define LANES 16

// The offset and the strides count bytes. `x` and `dst` are dense.
__attribute__((reqd_work_group_size(LANES, 1, 1)))
kernel void mat_vec(global const uchar *src, global const float *x, global float *dst,
                    global const char *book, uint cols, uint rows,
                    ulong src_offset, ulong src_stride1, ulong src_stride2) {
    local float partial[LANES];
    // The rows take two dimensions, as they must where one holds only 65,535 work-groups.
    size_t row = get_group_id(1) * get_num_groups(0) + get_group_id(0);
    size_t batch = get_group_id(2);
    uint lane = get_local_id(0);
    if (row >= rows) {
        return;
    }
    src += src_offset + row * src_stride1 + batch * src_stride2;
    x += batch * cols;
    // Not `dot`, for which OpenCL promises only an error bound.
    float4 sums = 0.0f;
    for (uint col = lane * SLICE_LEN; col < cols; col += LANES * SLICE_LEN) {
        Slice slice;
        decode(slice, src, col, book);
        for (uint k = 0; k < SLICE_LEN / 4; k++) {
            sums += slice[k] * vload4(k, x + col);
        }
    }
    partial[lane] = sums.x + sums.y + sums.z + sums.w;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane == 0) {
        float total = 0.0f;
        for (uint other = 0; other < LANES; other++) {
            total += partial[other];
        }
        dst[batch * rows + row] = total;
    }
}

#endif
