// MXFP4: E2M1 codes under a power of two.
// Fields: e@0 qs@1
#define BLOCK_LEN 32
#define BLOCK_BYTES 17
#include "../codebook.glsl"

// 2^(e - 128): half of the E8M0 value, because kvalues_mxfp4 holds twice the E2M1 values.
float scale(uint block, uint i) {
    uint e = load_u8(block);
    return uintBitsToFloat(e < 2 ? 0x200000u << e : (e - 1) << 23);
}

vec4 codes(uint block, uint i) {
    return look_up(stripe(block + 1, i, 4, 16));
}
