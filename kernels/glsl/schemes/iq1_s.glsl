// IQ1_S: an entry of iq1s_grid for each 8; a multiplier and a shift for each 32.
// Fields: d@0 qs@2 qh@34
#define BLOCK_LEN 256
#define BLOCK_BYTES 50
#include "../codebook.glsl"

float scale(uint block, uint i) {
    uint qh = load_u16(block + 34 + i / 32 * 2);
    return load_f16(block) * float(2 * extract(qh, 12, 3) + 1);
}

vec4 codes(uint block, uint i) {
    uint qh = load_u16(block + 34 + i / 32 * 2);
    uint entry = load_u8(block + 2 + i / 8) + 256 * extract(qh, i / 8 % 4 * 3, 3);
    return entry_of_8(entry, i) + (0.125 - 0.25 * float(qh >> 15));
}
