// Q5_0: the extreme gets the level -16, so the scale has either sign.
// Fields: d@0 qh@2 qs@6
#define BLOCK_LEN 32
#define BLOCK_BYTES 22
#include "../encode.glsl"

// A number opposite the extreme can reach the level 16, which has no code.
uvec4 nearest(vec4 t) {
    return uvec4(min(t + 16.5, 31.0));
}

void encode(uint x) {
    float d = extreme(x) / -16.0;
    float factor = quotient(1.0, d);
    uint qh = 0;
    for (uint i = 0; i < 16; i += 4) {
        uvec4 low = nearest(numbers(x, i) * factor);
        uvec4 high = nearest(numbers(x, i + 16) * factor);
        put(6 + i, pack_nibbles(low, high));
        qh |= (pack(low / 16, 1) << i) | (pack(high / 16, 1) << (i + 16));
    }
    put_f16(0, d);
    put(2, qh);
}
