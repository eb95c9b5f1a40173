// Q8_1: signed bytes, and their scaled sum, which decoding does not need.
// Fields: d@0 s@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 36

float scale(uint block, uint i) {
    return load_f16(block);
}

vec4 codes(uint block, uint i) {
    return signed_bytes(load_u32(block + 4 + i));
}
