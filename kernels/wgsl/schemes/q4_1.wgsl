// Q4_1: 4-bit codes and an offset.
// Fields: d@0 m@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 20
#define AFFINE

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block);
}

fn minimum(block: u32, i: u32) -> f32 {
    return -load_f16(block + 2);
}

fn codes(block: u32, i: u32) -> vec4f {
    return vec4f(stripe(block + 4, i, 4, 16));
}
