// IQ1_M: an entry of iq1s_grid and a shift for each 8; a multiplier for each 16.
// Fields: qs@0 qh@32 scales@48
#define BLOCK_LEN 256
#define BLOCK_BYTES 56
#include "../codebook.glsl"

float scale(uint block, uint i) {
    // The f16 scale is spread over the top nibbles of the four 16-bit words of `scales`.
    uint low = bits(block + 48, 12, 4) + 16 * bits(block + 48, 28, 4);
    uint high = bits(block + 48, 44, 4) + 16 * bits(block + 48, 60, 4);
    uint multiplier = extract(load_u16(block + 48 + i / 64 * 2), i / 16 % 4 * 3, 3);
    return widen_f16(low + 256 * high) * float(2 * multiplier + 1);
}

vec4 codes(uint block, uint i) {
    uint qh = bits(block + 32, i / 8 * 4, 4);
    uint entry = load_u8(block + i / 8) + 256 * (qh & 0x7);
    return entry_of_8(entry, i) + (0.125 - 0.25 * float(qh >> 3));
}
