// IQ4_NL: 4-bit indices into kvalues_iq4nl.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18
#include "../codebook.cl"

float scale(bytes block, uint i) {
    return load_f16(block);
}

float4 codes(bytes block, uint i, codebook book) {
    return look_up(book, stripe(block + 2, i, 4, 16));
}
