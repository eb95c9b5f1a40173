// Q5_K: Q4_K with a fifth bit for each code.
// Fields: d@0 dmin@2 scales@4 qh@16 qs@48
#define BLOCK_LEN 256
#define BLOCK_BYTES 176
#include "k_scales.cl"

float4 codes(bytes block, uint i, codebook book) {
    return convert_float4(stripe(block + 48, i, 4, 32) + 16 * stripe(block + 16, i, 1, 32));
}
