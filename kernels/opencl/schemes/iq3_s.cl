// IQ3_S: each 4 take an entry of iq3s_grid and 4 sign bits; each 32 a multiplier.
// Fields: d@0 qs@2 qh@66 signs@74 scales@106
#define BLOCK_LEN 256
#define BLOCK_BYTES 110
#include "../codebook.cl"

float scale(bytes block, uint i) {
    return load_f16(block) * (float)(2 * bits(block + 106, i / 32 * 4, 4) + 1);
}

float4 codes(bytes block, uint i, codebook book) {
    uint entry = block[2 + i / 4] + 256 * bits(block + 66, i / 4, 1);
    return entry_of_4(book, entry) * signs(block[74 + i / 8], i);
}
