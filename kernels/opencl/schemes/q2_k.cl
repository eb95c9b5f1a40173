// Q2_K: 2-bit codes; each 16 have a 4-bit multiplier and a 4-bit offset.
// Fields: scales@0 qs@16 d@80 dmin@82
#define BLOCK_LEN 256
#define BLOCK_BYTES 84
#define AFFINE

float scale(bytes block, uint i) {
    return load_f16(block + 80) * (float)(block[i / 16] & 0xf);
}

float minimum(bytes block, uint i) {
    return load_f16(block + 82) * (float)(block[i / 16] >> 4);
}

float4 codes(bytes block, uint i, codebook book) {
    return convert_float4(stripe(block + 16, i, 2, 32));
}
