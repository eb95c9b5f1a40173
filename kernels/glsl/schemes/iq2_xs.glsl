// IQ2_XS: each 8 take an entry of iq2xs_grid and a sign code; each 16 a multiplier.
// Fields: d@0 qs@2 scales@66
#define BLOCK_LEN 256
#define BLOCK_BYTES 74
#include "../codebook.glsl"

float scale(uint block, uint i) {
    return load_f16(block) * (float(bits(block + 66, i / 16 * 4, 4)) + 0.5) * 0.25;
}

vec4 codes(uint block, uint i) {
    uint q = load_u16(block + 2 + i / 8 * 2);
    return entry_of_8(q & 0x1ff, i) * even_signs(q >> 9, i);
}
