// Q6_K: 6-bit codes centred on 32; each 16 have a signed 8-bit multiplier.
// Fields: ql@0 qh@128 scales@192 d@208
#define BLOCK_LEN 256
#define BLOCK_BYTES 210

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block + 208) * signed_bytes(load_u8(block + 192 + i / 16)).x;
}

fn codes(block: u32, i: u32) -> vec4f {
    return vec4f(stripe(block, i, 4, 64) + 16 * stripe(block + 128, i, 2, 32)) - 32.0;
}
