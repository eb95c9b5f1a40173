// What the encoders share: reading a block's numbers, finding its scale, and packing its codes.
// `x` is the byte of `src` at which the numbers start. They are f32s, or f16s with FROM_F16.
#include "fields.wgsl"
#include "assemble.wgsl"

#ifdef FROM_F16
const NUMBER_BYTES = 2u;

fn number(x: u32, i: u32) -> f32 {
    return load_f16(x + i * NUMBER_BYTES);
}
#else
const NUMBER_BYTES = 4u;

fn number(x: u32, i: u32) -> f32 {
    return bitcast<f32>(src[x / NUMBER_BYTES + i]);
}
#endif

// Numbers i to i + 3.
fn numbers(x: u32, i: u32) -> vec4f {
    return vec4(number(x, i), number(x, i + 1), number(x, i + 2), number(x, i + 3));
}

// The first number of the largest magnitude, with its sign.
fn extreme(x: u32) -> f32 {
    var found = 0.0;
    for (var i = 0u; i < BLOCK_LEN; i++) {
        let next = number(x, i);
        found = select(found, next, abs(next) > abs(found));
    }
    return found;
}

// The least number and the greatest.
fn bounds(x: u32) -> vec2f {
    var found = vec2(number(x, 0));
    for (var i = 1u; i < BLOCK_LEN; i++) {
        let next = number(x, i);
        found = vec2(min(found.x, next), max(found.y, next));
    }
    return found;
}

// Zero where the divisor is, so that a block of zeros gets no NaN.
fn quotient(dividend: f32, divisor: f32) -> f32 {
    return select(dividend / divisor, 0.0, divisor == 0.0);
}

// `round` takes a tie to the even neighbour, and this takes it away from zero.
fn round_away(t: vec4f) -> vec4f {
    return sign(t) * floor(abs(t) + 0.5);
}

fn sum_of(v: vec4f) -> f32 {
    return v.x + v.y + v.z + v.w;
}

// The lowest `width` bits of four codes, one after another.
fn pack(q: vec4u, width: u32) -> u32 {
    let placed = (q & vec4((1u << width) - 1)) << (vec4u(0, 1, 2, 3) * width);
    return placed.x | placed.y | placed.z | placed.w;
}

// Four bytes, each with the lowest four bits of two codes.
fn pack_nibbles(low: vec4u, high: vec4u) -> u32 {
    return pack((low & vec4u(15)) | (high << vec4u(4)), 8);
}

// Four whole numbers as signed bytes.
fn pack_signed(q: vec4f) -> u32 {
    return pack(vec4u(vec4i(q)), 8);
}
