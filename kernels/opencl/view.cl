// Decodes a strided view of a quantised tensor to a dense one: of f32, or with the function STORE
// of f16 or bf16. One work-item writes one slice.
#include "decode.cl"
#include "narrow.cl"

#ifdef STORE
typedef ushort element;
#else
typedef float element;
#endif

// The offset and the strides count bytes.
kernel void view(global const uchar *src, global element *dst, global const char *book,
                 uint cols, uint rows, uint ne2, uint ne3,
                 ulong src_offset, ulong src_stride1, ulong src_stride2, ulong src_stride3) {
    uint first = get_global_id(0) * SLICE_LEN;
    uint line = first / cols;
    uint i1 = line % rows;
    uint batch = line / rows;
    uint i2 = batch % ne2;
    uint i3 = batch / ne2;
    if (i3 >= ne3) {
        return;
    }
    src += src_offset + i1 * src_stride1 + i2 * src_stride2 + i3 * src_stride3;
#ifdef STORE
    Slice slice;
    decode(slice, src, first % cols, book);
    for (uint k = 0; k < SLICE_LEN / 4; k++) {
        global element *out = dst + first + 4 * k;
        STORE(out, slice[k].x);
        STORE(out + 1, slice[k].y);
        STORE(out + 2, slice[k].z);
        STORE(out + 3, slice[k].w);
    }
#else
    decode_to(dst + first, src, first % cols, book);
#endif
}
