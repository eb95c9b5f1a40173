// Reads keys in the scheme of KEY_FILE and values in that of VALUE_FILE.
// Each file is included under its own names; neither may be AFFINE or need a codebook.
#include "fields.cl"

#define NO_CODEBOOK 0

#define scale key_scale
#define codes key_codes
#include KEY_FILE

// The 4 elements from `col` of a key.
float4 key_part(bytes row, uint col) {
    bytes block = row + col / BLOCK_LEN * BLOCK_BYTES;
    uint i = col % BLOCK_LEN;
    return scale(block, i) * codes(block, i, NO_CODEBOOK);
}

#undef BLOCK_LEN
#undef BLOCK_BYTES
#undef scale
#undef codes
#include VALUE_FILE

// The same of a value.
float4 value_part(bytes row, uint col) {
    bytes block = row + col / BLOCK_LEN * BLOCK_BYTES;
    uint i = col % BLOCK_LEN;
    return scale(block, i) * codes(block, i, NO_CODEBOOK);
}
