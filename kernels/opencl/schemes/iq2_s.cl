// IQ2_S: each 8 take an entry of iq2s_grid and 8 sign bits; each 16 a multiplier.
// Fields: d@0 qs@2 signs@34 qh@66 scales@74
#define BLOCK_LEN 256
#define BLOCK_BYTES 82
#include "../codebook.cl"

float scale(bytes block, uint i) {
    return load_f16(block) * ((float)bits(block + 74, i / 16 * 4, 4) + 0.5f) * 0.25f;
}

float4 codes(bytes block, uint i, codebook book) {
    uint entry = block[2 + i / 8] + 256 * bits(block + 66, i / 8 * 2, 2);
    return entry_of_8(book, entry, i) * signs(block[34 + i / 8], i);
}
