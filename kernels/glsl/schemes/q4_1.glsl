// Q4_1: 4-bit codes and an offset.
// Fields: d@0 m@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 20
#define AFFINE

float scale(uint block, uint i) {
    return load_f16(block);
}

float minimum(uint block, uint i) {
    return -load_f16(block + 2);
}

vec4 codes(uint block, uint i) {
    return vec4(stripe(block + 4, i, 4, 16));
}
