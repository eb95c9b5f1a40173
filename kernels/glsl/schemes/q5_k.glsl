// Q5_K: Q4_K with a fifth bit for each code.
// Fields: d@0 dmin@2 scales@4 qh@16 qs@48
#define BLOCK_LEN 256
#define BLOCK_BYTES 176
#include "k_scales.glsl"

vec4 codes(uint block, uint i) {
    return vec4(stripe(block + 48, i, 4, 32) + 16 * stripe(block + 16, i, 1, 32));
}
