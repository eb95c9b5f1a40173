// Q4_1: the least number gets the code 0, and the greatest 15.
// Fields: d@0 m@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 20
#include "../encode.glsl"

void encode(uint x) {
    vec2 ends = bounds(x);
    float m = ends.x;
    float d = (ends.y - m) / 15.0;
    float factor = quotient(1.0, d);
    put_f16(0, d);
    put_f16(2, m);
    for (uint i = 0; i < 16; i += 4) {
        uvec4 low = uvec4((numbers(x, i) - m) * factor + 0.5);
        uvec4 high = uvec4((numbers(x, i + 16) - m) * factor + 0.5);
        put(4 + i, pack_nibbles(low, high));
    }
}
