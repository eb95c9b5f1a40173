// The header of Q4_K and Q5_K: d@0 dmin@2 scales@4. The first eight bytes of `scales` hold four
// multipliers and four offsets. The other four of each have their low nibbles in the last four
// bytes, and their top two bits in the spare bits of the first eight.
#define AFFINE

float scale(bytes block, uint i) {
    uint j = i / 32;
    uint first = block[4 + j % 4];
    uint last = block[12 + j % 4];
    uint multiplier = j < 4 ? first & 0x3f : (last & 0xf) + 16 * (first >> 6);
    return load_f16(block) * (float)multiplier;
}

float minimum(bytes block, uint i) {
    uint j = i / 32;
    uint first = block[8 + j % 4];
    uint last = block[12 + j % 4];
    uint offset = j < 4 ? first & 0x3f : (last >> 4) + 16 * (first >> 6);
    return load_f16(block + 2) * (float)offset;
}
