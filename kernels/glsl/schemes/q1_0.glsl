// Q1_0: one sign bit for each element.
// Fields: d@0 qs@2
#define BLOCK_LEN 128
#define BLOCK_BYTES 18

float scale(uint block, uint i) {
    return load_f16(block);
}

vec4 codes(uint block, uint i) {
    return 2.0 * vec4(consecutive(block + 2, i, 1)) - 1.0;
}
