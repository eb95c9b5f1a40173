// Q2_0: 2-bit codes in element order.
// Fields: d@0 qs@2
#define BLOCK_LEN 64
#define BLOCK_BYTES 18

float scale(uint block, uint i) {
    return load_f16(block);
}

vec4 codes(uint block, uint i) {
    return vec4(consecutive(block + 2, i, 2)) - 1.0;
}
