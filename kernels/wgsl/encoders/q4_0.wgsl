// Q4_0: the extreme gets the level -8, so the scale has either sign.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18
#include "../encode.wgsl"

// A number opposite the extreme can reach the level 8, which has no code.
fn nearest(t: vec4f) -> vec4u {
    return vec4u(min(t + 8.5, vec4(15.0)));
}

fn encode(x: u32) {
    let d = extreme(x) / -8.0;
    let factor = quotient(1.0, d);
    put_f16(0, d);
    for (var i = 0u; i < 16; i += 4) {
        let low = nearest(numbers(x, i) * factor);
        let high = nearest(numbers(x, i + 16) * factor);
        put(2 + i, pack_nibbles(low, high));
    }
}
