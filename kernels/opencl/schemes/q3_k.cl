// Q3_K: 3-bit codes centred on 4; each 16 have a 6-bit multiplier centred on 32.
// Fields: hmask@0 qs@32 scales_l@96 scales_h@104 d@108
#define BLOCK_LEN 256
#define BLOCK_BYTES 110

float scale(bytes block, uint i) {
    uint j = i / 16;
    uint low = bits(block + 96 + j % 8, j / 8 * 4, 4);
    uint high = bits(block + 104 + j % 4, j / 4 * 2, 2);
    return load_f16(block + 108) * ((float)(low + 16 * high) - 32.0f);
}

float4 codes(bytes block, uint i, codebook book) {
    return convert_float4(stripe(block + 32, i, 2, 32) + 4 * stripe(block, i, 1, 32)) - 4.0f;
}
