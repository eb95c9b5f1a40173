// IQ3_S: each 4 take an entry of iq3s_grid and 4 sign bits; each 32 a multiplier.
// Fields: d@0 qs@2 qh@66 signs@74 scales@106
#define BLOCK_LEN 256
#define BLOCK_BYTES 110
#include "../codebook.wgsl"

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block) * f32(2 * bits(block + 106, i / 32 * 4, 4) + 1);
}

fn codes(block: u32, i: u32) -> vec4f {
    let entry = load_u8(block + 2 + i / 4) + 256 * bits(block + 66, i / 4, 1);
    return entry_of_4(entry) * signs(load_u8(block + 74 + i / 8), i);
}
