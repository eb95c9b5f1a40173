// IQ4_NL: the extreme gets the level -127, and the scale is then fitted to the codes.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18
#include "../encode.glsl"
#include "../codebook.glsl"

// The codebook rises, so four halvings find the nearest of its entries.
uvec4 nearest(vec4 t) {
    uvec4 q = uvec4(0);
    for (uint stride = 8; stride != 0; stride /= 2) {
        uvec4 above = q + stride;
        q = mix(above, q, lessThan(2.0 * t, look_up(above - 1) + look_up(above)));
    }
    return q;
}

// The two sums of a least-squares fit of levels to numbers, each weighted by its square.
vec2 fit(vec4 t, uvec4 q) {
    vec4 level = look_up(q);
    vec4 weighted = t * t * level;
    return vec2(sum_of(weighted * t), sum_of(weighted * level));
}

void encode(uint x) {
    float d = extreme(x) / -127.0;
    float factor = quotient(1.0, d);
    vec2 sums = vec2(0.0);
    for (uint i = 0; i < 16; i += 4) {
        vec4 first = numbers(x, i) * factor;
        vec4 second = numbers(x, i + 16) * factor;
        uvec4 low = nearest(first);
        uvec4 high = nearest(second);
        put(2 + i, pack_nibbles(low, high));
        sums += fit(first, low) + fit(second, high);
    }
    put_f16(0, d * quotient(sums.x, sums.y));
}
