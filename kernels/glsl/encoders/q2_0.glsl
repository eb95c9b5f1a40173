// Q2_0: the largest magnitude gets the level 1, so no number gets the level 2.
// Fields: d@0 qs@2
#define BLOCK_LEN 64
#define BLOCK_BYTES 18
#include "../encode.glsl"

void encode(uint x) {
    float d = abs(extreme(x));
    float factor = quotient(1.0, d);
    put_f16(0, d);
    for (uint first = 0; first < BLOCK_LEN; first += 16) {
        uint word = 0;
        for (uint i = 0; i < 16; i += 4) {
            vec4 q = round_away(numbers(x, first + i) * factor);
            word |= pack(uvec4(q + 1.0), 2) << (2 * i);
        }
        put(2 + first / 4, word);
    }
}
