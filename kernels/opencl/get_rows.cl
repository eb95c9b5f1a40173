// Gathers rows by index and decodes them. One work-item writes one slice. Needs decode.cl.

// Offsets and strides count bytes in `src`, and elements in `ids` and `dst`.
kernel void get_rows(global const uchar *src, global const int *ids, global float *dst,
                     global const char *book,
                     uint cols, uint picked, uint ne2, uint ne3, uint ids_ne1, uint ids_ne2,
                     ulong src_offset, ulong src_stride1, ulong src_stride2, ulong src_stride3,
                     ulong ids_offset, ulong ids_stride0, ulong ids_stride1, ulong ids_stride2,
                     ulong dst_offset, ulong dst_stride1, ulong dst_stride2, ulong dst_stride3) {
    uint first = get_global_id(0) * SLICE_LEN;
    uint col = first % cols;
    uint line = first / cols;
    uint i1 = line % picked;
    uint batch = line / picked;
    uint i2 = batch % ne2;
    uint i3 = batch / ne2;
    if (i3 >= ne3) {
        return;
    }
    ids += ids_offset + i1 * ids_stride0 + i2 % ids_ne1 * ids_stride1 + i3 % ids_ne2 * ids_stride2;
    src += src_offset + ids[0] * src_stride1 + i2 * src_stride2 + i3 * src_stride3;
    dst += dst_offset + i1 * dst_stride1 + i2 * dst_stride2 + i3 * dst_stride3;
    decode_to(dst + col, src, col, book);
}
