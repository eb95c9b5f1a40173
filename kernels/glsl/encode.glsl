// What the encoders share: reading a block's numbers, finding its scale, and packing its codes.
// `x` is the byte of `src` at which the numbers start. They are f32s, or f16s with FROM_F16.
#include "fields.glsl"
#include "assemble.glsl"

#ifdef FROM_F16
const uint NUMBER_BYTES = 2;

float number(uint x, uint i) {
    return load_f16(x + i * NUMBER_BYTES);
}
#else
const uint NUMBER_BYTES = 4;

float number(uint x, uint i) {
    return uintBitsToFloat(src[x / NUMBER_BYTES + i]);
}
#endif

// Numbers i to i + 3.
vec4 numbers(uint x, uint i) {
    return vec4(number(x, i), number(x, i + 1), number(x, i + 2), number(x, i + 3));
}

// The first number of the largest magnitude, with its sign.
float extreme(uint x) {
    float found = 0.0;
    for (uint i = 0; i < BLOCK_LEN; i++) {
        float next = number(x, i);
        found = abs(next) > abs(found) ? next : found;
    }
    return found;
}

// The least number and the greatest.
vec2 bounds(uint x) {
    vec2 found = vec2(number(x, 0));
    for (uint i = 1; i < BLOCK_LEN; i++) {
        float next = number(x, i);
        found = vec2(min(found.x, next), max(found.y, next));
    }
    return found;
}

// Zero where the divisor is, so that a block of zeros gets no NaN.
float quotient(float dividend, float divisor) {
    return divisor == 0.0 ? 0.0 : dividend / divisor;
}

// `round` may take a tie either way, and this takes it away from zero.
vec4 round_away(vec4 t) {
    return sign(t) * floor(abs(t) + 0.5);
}

float sum_of(vec4 v) {
    return v.x + v.y + v.z + v.w;
}

// The lowest `width` bits of four codes, one after another.
uint pack(uvec4 q, uint width) {
    uvec4 placed = (q & ((1u << width) - 1)) << (uvec4(0, 1, 2, 3) * width);
    return placed.x | placed.y | placed.z | placed.w;
}

// Four bytes, each with the lowest four bits of two codes.
uint pack_nibbles(uvec4 low, uvec4 high) {
    return pack((low & 15u) | (high << 4), 8);
}

// Four whole numbers as signed bytes.
uint pack_signed(vec4 q) {
    return pack(uvec4(ivec4(q)), 8);
}
