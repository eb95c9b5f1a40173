// Q2_0: 2-bit codes in element order.
// Fields: d@0 qs@2
#define BLOCK_LEN 64
#define BLOCK_BYTES 18

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block);
}

fn codes(block: u32, i: u32) -> vec4f {
    return vec4f(consecutive(block + 2, i, 2)) - 1.0;
}
