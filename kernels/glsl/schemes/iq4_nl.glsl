// IQ4_NL: 4-bit indices into kvalues_iq4nl.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18
#include "../codebook.glsl"

float scale(uint block, uint i) {
    return load_f16(block);
}

vec4 codes(uint block, uint i) {
    return look_up(stripe(block + 2, i, 4, 16));
}
