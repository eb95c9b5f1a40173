// Decodes consecutive blocks to f32. One work-item writes one slice. Needs decode.cl.

kernel void dequant(global const uchar *src, global float *dst, global const char *book,
                    ulong elements) {
    size_t first = get_global_id(0) * SLICE_LEN;
    if (first >= elements) {
        return;
    }
    decode_to(dst + first, src, first, book);
}
