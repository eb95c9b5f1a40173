// Q5_0: the extreme gets the level -16, so the scale has either sign.
// Fields: d@0 qh@2 qs@6
#define BLOCK_LEN 32
#define BLOCK_BYTES 22
#include "../encode.wgsl"

// A number opposite the extreme can reach the level 16, which has no code.
fn nearest(t: vec4f) -> vec4u {
    return vec4u(min(t + 16.5, vec4(31.0)));
}

fn encode(x: u32) {
    let d = extreme(x) / -16.0;
    let factor = quotient(1.0, d);
    var qh = 0u;
    for (var i = 0u; i < 16; i += 4) {
        let low = nearest(numbers(x, i) * factor);
        let high = nearest(numbers(x, i + 16) * factor);
        put(6 + i, pack_nibbles(low, high));
        qh |= (pack(low / 16, 1) << i) | (pack(high / 16, 1) << (i + 16));
    }
    put_f16(0, d);
    put(2, qh);
}
