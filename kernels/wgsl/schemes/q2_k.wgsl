// Q2_K: 2-bit codes; each 16 have a 4-bit multiplier and a 4-bit offset.
// Fields: scales@0 qs@16 d@80 dmin@82
#define BLOCK_LEN 256
#define BLOCK_BYTES 84
#define AFFINE

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block + 80) * f32(load_u8(block + i / 16) & 0xf);
}

fn minimum(block: u32, i: u32) -> f32 {
    return load_f16(block + 82) * f32(load_u8(block + i / 16) >> 4);
}

fn codes(block: u32, i: u32) -> vec4f {
    return vec4f(stripe(block + 16, i, 2, 32));
}
