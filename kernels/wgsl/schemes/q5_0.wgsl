// Q5_0: 5-bit codes centred on 16, their top bits apart.
// Fields: d@0 qh@2 qs@6
#define BLOCK_LEN 32
#define BLOCK_BYTES 22
#define CODE_BIAS 16.0

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block);
}

fn codes(block: u32, i: u32) -> vec4f {
    let q = stripe(block + 6, i, 4, 16) + 16 * consecutive(block + 2, i, 1);
    return vec4f(q) - CODE_BIAS;
}
