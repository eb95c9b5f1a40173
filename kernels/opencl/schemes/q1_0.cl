// Q1_0: one sign bit for each element.
// Fields: d@0 qs@2
#define BLOCK_LEN 128
#define BLOCK_BYTES 18

float scale(bytes block, uint i) {
    return load_f16(block);
}

float4 codes(bytes block, uint i, codebook book) {
    return 2.0f * convert_float4(consecutive(block + 2, i, 1)) - 1.0f;
}
