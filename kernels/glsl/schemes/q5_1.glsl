// Q5_1: 5-bit codes, their top bits apart, and an offset.
// Fields: d@0 m@2 qh@4 qs@8
#define BLOCK_LEN 32
#define BLOCK_BYTES 24
#define AFFINE

float scale(uint block, uint i) {
    return load_f16(block);
}

float minimum(uint block, uint i) {
    return -load_f16(block + 2);
}

vec4 codes(uint block, uint i) {
    return vec4(stripe(block + 8, i, 4, 16) + 16 * consecutive(block + 4, i, 1));
}
