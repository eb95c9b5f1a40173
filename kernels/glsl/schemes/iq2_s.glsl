// IQ2_S: each 8 take an entry of iq2s_grid and 8 sign bits; each 16 a multiplier.
// Fields: d@0 qs@2 signs@34 qh@66 scales@74
#define BLOCK_LEN 256
#define BLOCK_BYTES 82
#include "../codebook.glsl"

float scale(uint block, uint i) {
    return load_f16(block) * (float(bits(block + 74, i / 16 * 4, 4)) + 0.5) * 0.25;
}

vec4 codes(uint block, uint i) {
    uint entry = load_u8(block + 2 + i / 8) + 256 * bits(block + 66, i / 8 * 2, 2);
    return entry_of_8(entry, i) * signs(load_u8(block + 34 + i / 8), i);
}
