// MXFP4: E2M1 codes under a power of two.
// Fields: e@0 qs@1
#define BLOCK_LEN 32
#define BLOCK_BYTES 17
#include "../codebook.wgsl"

// 2^(e - 128): half of the E8M0 value, because kvalues_mxfp4 holds twice the E2M1 values.
fn scale(block: u32, i: u32) -> f32 {
    let e = load_u8(block);
    return bitcast<f32>(select((e - 1) << 23, 0x200000u << e, e < 2));
}

fn codes(block: u32, i: u32) -> vec4f {
    return look_up(stripe(block + 1, i, 4, 16));
}
