// Q5_0: 5-bit codes centred on 16, their top bits apart.
// Fields: d@0 qh@2 qs@6
#define BLOCK_LEN 32
#define BLOCK_BYTES 22
#define CODE_BIAS 16.0f

float scale(bytes block, uint i) {
    return load_f16(block);
}

float4 codes(bytes block, uint i, codebook book) {
    uint4 q = stripe(block + 6, i, 4, 16) + 16 * consecutive(block + 2, i, 1);
    return convert_float4(q) - CODE_BIAS;
}
