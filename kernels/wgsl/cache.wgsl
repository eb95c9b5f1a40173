// Reads keys in the scheme of KEY_FILE and values in that of VALUE_FILE. Both lie in `src`, which the
// kernel declares. Each file is included under its own names; neither may be AFFINE or need a codebook.
#include "fields.wgsl"

#define scale key_scale
#define codes key_codes
#include KEY_FILE

// The 16 elements from `col` of the key that starts at byte `row`.
fn key_slice(row: u32, col: u32) -> mat4x4f {
    let block = row + col / BLOCK_LEN * BLOCK_BYTES;
    let i = col % BLOCK_LEN;
    let q = mat4x4f(codes(block, i), codes(block, i + 4), codes(block, i + 8), codes(block, i + 12));
    return scale(block, i) * q;
}

#undef BLOCK_LEN
#undef BLOCK_BYTES
#undef scale
#undef codes
#include VALUE_FILE

// The 8 elements from `col` of the value that starts at byte `row`.
fn value_part(row: u32, col: u32) -> mat2x4f {
    let block = row + col / BLOCK_LEN * BLOCK_BYTES;
    let i = col % BLOCK_LEN;
    return scale(block, i) * mat2x4f(codes(block, i), codes(block, i + 4));
}
