// Q1_0: the scale is the mean magnitude, and a bit is set unless its number is negative.
// Fields: d@0 qs@2
#define BLOCK_LEN 128
#define BLOCK_BYTES 18
#include "../encode.glsl"

void encode(uint x) {
    float sum = 0.0;
    for (uint first = 0; first < BLOCK_LEN; first += 32) {
        uint word = 0;
        for (uint i = 0; i < 32; i += 4) {
            vec4 v = numbers(x, first + i);
            word |= pack(uvec4(greaterThanEqual(v, vec4(0.0))), 1) << i;
            sum += sum_of(abs(v));
        }
        put(2 + first / 8, word);
    }
    put_f16(0, sum / BLOCK_LEN);
}
