// Q5_0: 5-bit codes centred on 16, their top bits apart.
// Fields: d@0 qh@2 qs@6
#define BLOCK_LEN 32
#define BLOCK_BYTES 22
#define CODE_BIAS 16.0

float scale(uint block, uint i) {
    return load_f16(block);
}

vec4 codes(uint block, uint i) {
    uvec4 q = stripe(block + 6, i, 4, 16) + 16 * consecutive(block + 2, i, 1);
    return vec4(q) - CODE_BIAS;
}
