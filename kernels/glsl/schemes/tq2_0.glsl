// TQ2_0: ternary digits in two bits each.
// Fields: qs@0 d@64
#define BLOCK_LEN 256
#define BLOCK_BYTES 66

float scale(uint block, uint i) {
    return load_f16(block + 64);
}

vec4 codes(uint block, uint i) {
    return vec4(stripe(block, i, 2, 32)) - 1.0;
}
