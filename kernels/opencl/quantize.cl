// Turns rows of floats into rows of blocks, with the encoder in ENCODER_FILE. If INDEXED, each goes
// to the row that `ids` names, as in a cache, and all other rows stay. One work-item writes one block.
#include ENCODER_FILE

// The extents are those of `src`. Offsets and strides count bytes, and in `ids` words: of a 64-bit
// index only the low word is read.
kernel void quantize(global const uchar *src, global uchar *dst, global const char *book,
#ifdef INDEXED
                     global const uint *ids, uint ids_ne1, uint ids_ne2,
                     ulong ids_offset, ulong ids_stride0, ulong ids_stride1, ulong ids_stride2,
#endif
                     uint row_blocks, uint rows, uint ne2, uint ne3,
                     ulong src_offset, ulong src_stride1, ulong src_stride2, ulong src_stride3,
                     ulong dst_offset, ulong dst_stride1, ulong dst_stride2, ulong dst_stride3) {
    uint id = get_global_id(0);
    size_t block = id % row_blocks;
    uint line = id / row_blocks;
    uint i1 = line % rows;
    uint batch = line / rows;
    uint i2 = batch % ne2;
    uint i3 = batch / ne2;
    if (i3 >= ne3) {
        return;
    }
#ifdef INDEXED
    ids += ids_offset + i2 % ids_ne1 * ids_stride1 + i3 % ids_ne2 * ids_stride2;
    uint index = ids[i1 * ids_stride0];
#else
    uint index = i1;
#endif
    src += src_offset + i1 * src_stride1 + i2 * src_stride2 + i3 * src_stride3;
    dst += dst_offset + index * dst_stride1 + i2 * dst_stride2 + i3 * dst_stride3;
    encode(dst + block * BLOCK_BYTES, (floats)src + block * BLOCK_LEN, book);
}
