// Q2_K: 2-bit codes; each 16 have a 4-bit multiplier and a 4-bit offset.
// Fields: scales@0 qs@16 d@80 dmin@82
#define BLOCK_LEN 256
#define BLOCK_BYTES 84
#define AFFINE

float scale(uint block, uint i) {
    return load_f16(block + 80) * float(load_u8(block + i / 16) & 0xf);
}

float minimum(uint block, uint i) {
    return load_f16(block + 82) * float(load_u8(block + i / 16) >> 4);
}

vec4 codes(uint block, uint i) {
    return vec4(stripe(block + 16, i, 2, 32));
}
