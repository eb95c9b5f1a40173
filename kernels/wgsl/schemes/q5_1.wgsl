// Q5_1: 5-bit codes, their top bits apart, and an offset.
// Fields: d@0 m@2 qh@4 qs@8
#define BLOCK_LEN 32
#define BLOCK_BYTES 24
#define AFFINE

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block);
}

fn minimum(block: u32, i: u32) -> f32 {
    return -load_f16(block + 2);
}

fn codes(block: u32, i: u32) -> vec4f {
    return vec4f(stripe(block + 8, i, 4, 16) + 16 * consecutive(block + 4, i, 1));
}
