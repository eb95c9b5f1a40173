// Q8_0: signed bytes.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 34

float scale(uint block, uint i) {
    return load_f16(block);
}

vec4 codes(uint block, uint i) {
    return signed_bytes(load_u32(block + 2 + i));
}
