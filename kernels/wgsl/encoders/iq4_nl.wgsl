// IQ4_NL: the extreme gets the level -127, and the scale is then fitted to the codes.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18
#include "../encode.wgsl"
#include "../codebook.wgsl"

// The codebook rises, so four halvings find the nearest of its entries.
fn nearest(t: vec4f) -> vec4u {
    var q = vec4u(0);
    for (var stride = 8u; stride != 0; stride /= 2) {
        let above = q + stride;
        q = select(above, q, 2.0 * t < look_up(above - 1) + look_up(above));
    }
    return q;
}

// The two sums of a least-squares fit of levels to numbers, each weighted by its square.
fn fit(t: vec4f, q: vec4u) -> vec2f {
    let level = look_up(q);
    let weighted = t * t * level;
    return vec2(sum_of(weighted * t), sum_of(weighted * level));
}

fn encode(x: u32) {
    let d = extreme(x) / -127.0;
    let factor = quotient(1.0, d);
    var sums = vec2(0.0);
    for (var i = 0u; i < 16; i += 4) {
        let first = numbers(x, i) * factor;
        let second = numbers(x, i + 16) * factor;
        let low = nearest(first);
        let high = nearest(second);
        put(2 + i, pack_nibbles(low, high));
        sums += fit(first, low) + fit(second, high);
    }
    put_f16(0, d * quotient(sums.x, sums.y));
}
