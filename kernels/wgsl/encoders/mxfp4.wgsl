// MXFP4: a power of two takes the largest magnitude to at least 4 and less than 8.
// Fields: e@0 qs@1
#define BLOCK_LEN 32
#define BLOCK_BYTES 17
#include "../encode.wgsl"

fn exceeds(t: vec4f, boundary: f32) -> vec4u {
    return vec4u(abs(t) > vec4(boundary));
}

// The magnitudes are 0, 0.5, 1, 1.5, 2, 3, 4 and 6. A tie goes towards zero, and zero has no sign.
fn nearest(t: vec4f) -> vec4u {
    let up_to_2 = exceeds(t, 0.25) + exceeds(t, 0.75) + exceeds(t, 1.25) + exceeds(t, 1.75);
    let beyond = exceeds(t, 2.5) + exceeds(t, 3.5) + exceeds(t, 5.0);
    return up_to_2 + beyond + 8 * vec4u(t < vec4(-0.25));
}

fn encode(x: u32) {
    // From the exponent's bits: `log2` can round up just under a power of two.
    let e = max(bitcast<u32>(abs(extreme(x))) >> 23, 2) - 2;
    let factor = bitcast<f32>((254 - e) << 23); // 2^(127 - e)
    put(0, e);
    for (var i = 0u; i < 16; i += 4) {
        let low = nearest(numbers(x, i) * factor);
        let high = nearest(numbers(x, i + 16) * factor);
        put(1 + i, pack_nibbles(low, high));
    }
}
