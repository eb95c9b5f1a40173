// Decodes a row of the scheme in SCHEME_FILE, a slice at a time. The kernel declares `src`.
//
// A quantised scheme defines `scale` and, if it is AFFINE, `minimum`, for the 16 elements from i,
// and `codes` for the 4 elements from i. A plain type defines `element_bits`.
#include "fields.wgsl"
#include SCHEME_FILE

#if BLOCK_LEN == 1

// One f32 as its bits: a float could lose a subnormal value on the way.
alias Slice = u32;
const SLICE_LEN = 1u;

fn decode(row: u32, col: u32) -> Slice {
    return element_bits(row + col * BLOCK_BYTES);
}

#else

// The most elements that share a scale in every scheme.
alias Slice = mat4x4f;
const SLICE_LEN = 16u;

// The slice from element `col` of the row that starts at byte `row`.
fn decode(row: u32, col: u32) -> Slice {
    let block = row + col / BLOCK_LEN * BLOCK_BYTES;
    let i = col % BLOCK_LEN;
    let q = Slice(codes(block, i), codes(block, i + 4), codes(block, i + 8), codes(block, i + 12));
#ifdef AFFINE
    let m = vec4(minimum(block, i));
    return scale(block, i) * q - Slice(m, m, m, m);
#else
    return scale(block, i) * q;
#endif
}

#endif
