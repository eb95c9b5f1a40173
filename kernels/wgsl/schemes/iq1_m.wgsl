// IQ1_M: an entry of iq1s_grid and a shift for each 8; a multiplier for each 16.
// Fields: qs@0 qh@32 scales@48
#define BLOCK_LEN 256
#define BLOCK_BYTES 56
#include "../codebook.wgsl"

fn scale(block: u32, i: u32) -> f32 {
    // The f16 scale is spread over the top nibbles of the four 16-bit words of `scales`.
    let low = bits(block + 48, 12, 4) + 16 * bits(block + 48, 28, 4);
    let high = bits(block + 48, 44, 4) + 16 * bits(block + 48, 60, 4);
    let multiplier = extractBits(load_u16(block + 48 + i / 64 * 2), i / 16 % 4 * 3, 3);
    return widen_f16(low + 256 * high) * f32(2 * multiplier + 1);
}

fn codes(block: u32, i: u32) -> vec4f {
    let qh = bits(block + 32, i / 8 * 4, 4);
    let entry = load_u8(block + i / 8) + 256 * (qh & 0x7);
    return entry_of_8(entry, i) + (0.125 - 0.25 * f32(qh >> 3));
}
