// IQ4_XS: 4-bit indices into kvalues_iq4nl; each 32 have a 6-bit multiplier centred on 32.
// Fields: d@0 scales_h@2 scales_l@4 qs@8
#define BLOCK_LEN 256
#define BLOCK_BYTES 136
#include "../codebook.cl"

float scale(bytes block, uint i) {
    uint j = i / 32;
    uint multiplier = bits(block + 4, 4 * j, 4) + 16 * bits(block + 2, 2 * j, 2);
    return load_f16(block) * ((float)multiplier - 32.0f);
}

float4 codes(bytes block, uint i, codebook book) {
    return look_up(book, stripe(block + 8, i, 4, 16));
}
