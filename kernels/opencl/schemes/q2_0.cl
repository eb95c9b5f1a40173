// Q2_0: 2-bit codes in element order.
// Fields: d@0 qs@2
#define BLOCK_LEN 64
#define BLOCK_BYTES 18

float scale(bytes block, uint i) {
    return load_f16(block);
}

float4 codes(bytes block, uint i, codebook book) {
    return convert_float4(consecutive(block + 2, i, 2)) - 1.0f;
}
