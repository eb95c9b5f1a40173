// Q4_0: 4-bit codes centred on 8.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18

float scale(bytes block, uint i) {
    return load_f16(block);
}

float4 codes(bytes block, uint i, codebook book) {
    return convert_float4(stripe(block + 2, i, 4, 16)) - 8.0f;
}
