// Q4_0: the extreme gets the level -8, so the scale has either sign.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18
#include "../encode.glsl"

// A number opposite the extreme can reach the level 8, which has no code.
uvec4 nearest(vec4 t) {
    return uvec4(min(t + 8.5, 15.0));
}

void encode(uint x) {
    float d = extreme(x) / -8.0;
    float factor = quotient(1.0, d);
    put_f16(0, d);
    for (uint i = 0; i < 16; i += 4) {
        uvec4 low = nearest(numbers(x, i) * factor);
        uvec4 high = nearest(numbers(x, i + 16) * factor);
        put(2 + i, pack_nibbles(low, high));
    }
}
