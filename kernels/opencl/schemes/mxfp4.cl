// MXFP4: E2M1 codes under a power of two.
// Fields: e@0 qs@1
#define BLOCK_LEN 32
#define BLOCK_BYTES 17
#include "../codebook.cl"

// 2^(e - 128): half of the E8M0 value, because kvalues_mxfp4 holds twice the E2M1 values.
float scale(bytes block, uint i) {
    uint e = block[0];
    return as_float(e < 2 ? 0x200000u << e : (e - 1) << 23);
}

float4 codes(bytes block, uint i, codebook book) {
    return look_up(book, stripe(block + 1, i, 4, 16));
}
