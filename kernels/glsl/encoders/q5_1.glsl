// Q5_1: the least number gets the code 0, and the greatest 31.
// Fields: d@0 m@2 qh@4 qs@8
#define BLOCK_LEN 32
#define BLOCK_BYTES 24
#include "../encode.glsl"

void encode(uint x) {
    vec2 ends = bounds(x);
    float m = ends.x;
    float d = (ends.y - m) / 31.0;
    float factor = quotient(1.0, d);
    uint qh = 0;
    for (uint i = 0; i < 16; i += 4) {
        uvec4 low = uvec4((numbers(x, i) - m) * factor + 0.5);
        uvec4 high = uvec4((numbers(x, i + 16) - m) * factor + 0.5);
        put(8 + i, pack_nibbles(low, high));
        qh |= (pack(low / 16, 1) << i) | (pack(high / 16, 1) << (i + 16));
    }
    put_f16(0, d);
    put_f16(2, m);
    put(4, qh);
}
