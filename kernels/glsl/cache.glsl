// Reads keys in the scheme of KEY_FILE and values in that of VALUE_FILE. Both lie in `src`.
// Each file is included under its own names; neither may be AFFINE or need a codebook.
#include "fields.glsl"

#define scale key_scale
#define codes key_codes
#include KEY_FILE

// The 16 elements from `col` of the key that starts at byte `row`.
mat4 key_slice(uint row, uint col) {
    uint block = row + col / BLOCK_LEN * BLOCK_BYTES;
    uint i = col % BLOCK_LEN;
    mat4 q = mat4(codes(block, i), codes(block, i + 4), codes(block, i + 8), codes(block, i + 12));
    return scale(block, i) * q;
}

#undef BLOCK_LEN
#undef BLOCK_BYTES
#undef scale
#undef codes
#include VALUE_FILE

// The 8 elements from `col` of the value that starts at byte `row`.
mat2x4 value_part(uint row, uint col) {
    uint block = row + col / BLOCK_LEN * BLOCK_BYTES;
    uint i = col % BLOCK_LEN;
    return scale(block, i) * mat2x4(codes(block, i), codes(block, i + 4));
}
