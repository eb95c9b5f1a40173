// Multiplies matrices by vectors that are held as Q8_1 blocks. Codes are multiplied and added as
// integers, and each 16 are scaled once. One work-group sums four rows. Needs decode.cl.

#define LANES 16

// `d` and `s` are f16s: the scale, and the sum of the block's elements.
typedef struct {
    ushort d, s;
    char codes[32];
} Q8_1;

int sum_of(int4 four) {
    return four.x + four.y + four.z + four.w;
}

// The 16 weights from element `col` of a row, times 16 codes of `x`.
float dot_16(bytes row, uint col, global const char *q, codebook book) {
    bytes block = row + col / BLOCK_LEN * BLOCK_BYTES;
    uint i = col % BLOCK_LEN;
    // IQ1's codes are whole only when they are counted in eighths.
    int4 eighths = 0;
    int4 of_x = 0;
    for (uint k = 0; k < 4; k++) {
        int4 four = convert_int4(vload4(k, q));
        eighths += convert_int4(8.0f * codes(block, i + 4 * k, book)) * four;
        of_x += four;
    }
    float sum = scale(block, i) * (0.125f * sum_of(eighths));
#ifdef AFFINE
    sum -= minimum(block, i) * sum_of(of_x);
#endif
    return sum;
}

// `broadcast` vectors share each matrix. The offset and the strides count bytes. `x` and `dst` are dense.
__attribute__((reqd_work_group_size(LANES, 1, 1)))
kernel void mat_vec_q8(global const uchar *src, global const Q8_1 *x, global float *dst,
                       global const char *book, uint cols, uint rows, uint broadcast,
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
    src += src_offset + first * src_stride1 + batch / broadcast * src_stride2;
    float sums[4] = {0.0f};
    for (uint col = lane * 16; col < cols; col += LANES * 16) {
        global const Q8_1 *block = x + (batch * cols + col) / 32;
        float d = widen_f16(block->d);
        for (uint row = 0; row < count; row++) {
            sums[row] += d * dot_16(src + row * src_stride1, col, block->codes + col % 32, book);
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
