// Converts a plain type to f16 or bf16. One work-item writes one element. `src_offset` counts bytes.
#include "fields.cl"
#include "narrow.cl"
#include SCHEME_FILE

kernel void convert_to_f16(global const uchar *src, global ushort *dst, ulong elements,
                           ulong src_offset) {
    size_t n = get_global_id(0);
    if (n < elements) {
        store_f16(dst + n, as_float(element_bits(src + src_offset + n * BLOCK_BYTES)));
    }
}

kernel void convert_to_bf16(global const uchar *src, global ushort *dst, ulong elements,
                            ulong src_offset) {
    size_t n = get_global_id(0);
    if (n < elements) {
        store_bf16(dst + n, as_float(element_bits(src + src_offset + n * BLOCK_BYTES)));
    }
}
