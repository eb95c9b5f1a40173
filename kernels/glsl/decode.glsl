// Decodes a row of the scheme in SCHEME_FILE, a slice at a time.
//
// A quantised scheme defines `scale` and, if it is AFFINE, `minimum`, for the 16 elements from i,
// and `codes` for the 4 elements from i. A plain type defines `element_bits`.
#include "fields.glsl"
#include SCHEME_FILE

#if BLOCK_LEN == 1

// One f32 as its bits: a float could lose a subnormal value on the way.
#define Slice uint
const uint SLICE_LEN = 1;

Slice decode(uint row, uint col) {
    return element_bits(row + col * BLOCK_BYTES);
}

#else

// The most elements that share a scale in every scheme.
#define Slice mat4
const uint SLICE_LEN = 16;

// The slice from element `col` of the row that starts at byte `row`.
Slice decode(uint row, uint col) {
    uint block = row + col / BLOCK_LEN * BLOCK_BYTES;
    uint i = col % BLOCK_LEN;
    mat4 q = mat4(codes(block, i), codes(block, i + 4), codes(block, i + 8), codes(block, i + 12));
#ifdef AFFINE
    return scale(block, i) * q - minimum(block, i);
#else
    return scale(block, i) * q;
#endif
}

#endif
