// MXFP4: a power of two takes the largest magnitude to at least 4 and less than 8.
// Fields: e@0 qs@1
#define BLOCK_LEN 32
#define BLOCK_BYTES 17
#include "../encode.glsl"

uvec4 exceeds(vec4 t, float boundary) {
    return uvec4(greaterThan(abs(t), vec4(boundary)));
}

// The magnitudes are 0, 0.5, 1, 1.5, 2, 3, 4 and 6. A tie goes towards zero, and zero has no sign.
uvec4 nearest(vec4 t) {
    uvec4 up_to_2 = exceeds(t, 0.25) + exceeds(t, 0.75) + exceeds(t, 1.25) + exceeds(t, 1.75);
    uvec4 beyond = exceeds(t, 2.5) + exceeds(t, 3.5) + exceeds(t, 5.0);
    return up_to_2 + beyond + 8 * uvec4(lessThan(t, vec4(-0.25)));
}

void encode(uint x) {
    // From the exponent's bits: `log2` can round up just under a power of two.
    uint e = max(floatBitsToUint(abs(extreme(x))) >> 23, 2u) - 2;
    float factor = uintBitsToFloat((254 - e) << 23); // 2^(127 - e)
    put(0, e);
    for (uint i = 0; i < 16; i += 4) {
        uvec4 low = nearest(numbers(x, i) * factor);
        uvec4 high = nearest(numbers(x, i + 16) * factor);
        put(1 + i, pack_nibbles(low, high));
    }
}
