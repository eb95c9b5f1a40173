// Decodes a row of the scheme in SCHEME_FILE, a slice at a time.
//
// A quantised scheme defines `scale` and, if it is AFFINE, `minimum`, for the 16 elements from i,
// and `codes` for the 4 elements from i. A plain type defines `element_bits`.
#include "fields.cl"
#include SCHEME_FILE

#if BLOCK_LEN == 1

#define SLICE_LEN 1

// The element travels as bits: a float could lose a subnormal value on the way.
void decode_to(global float *out, bytes row, size_t col, codebook book) {
    *(global uint *)out = element_bits(row + col * BLOCK_BYTES);
}

#else

// The most elements that share a scale in every scheme.
#define SLICE_LEN 16
typedef float4 Slice[SLICE_LEN / 4];

// The slice from element `col` of a row.
void decode(Slice slice, bytes row, size_t col, codebook book) {
    bytes block = row + col / BLOCK_LEN * BLOCK_BYTES;
    uint i = col % BLOCK_LEN;
    float s = scale(block, i);
#ifdef AFFINE
    float m = minimum(block, i);
#endif
    for (uint k = 0; k < SLICE_LEN / 4; k++) {
        slice[k] = s * codes(block, i + 4 * k, book);
#ifdef AFFINE
        slice[k] -= m;
#endif
    }
}

void decode_to(global float *out, bytes row, size_t col, codebook book) {
    Slice slice;
    decode(slice, row, col, book);
    for (uint k = 0; k < SLICE_LEN / 4; k++) {
        vstore4(slice[k], k, out);
    }
}

#endif
