// Q8_K: signed bytes under an f32 scale; decoding does not need the sums.
// Fields: d@0 qs@4 bsums@260
#define BLOCK_LEN 256
#define BLOCK_BYTES 292

float scale(uint block, uint i) {
    return uintBitsToFloat(load_u32(block));
}

vec4 codes(uint block, uint i) {
    return signed_bytes(load_u32(block + 4 + i));
}
