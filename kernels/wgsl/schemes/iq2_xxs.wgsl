// IQ2_XXS: each 32 take four entries of iq2xxs_grid, four sign codes and a multiplier.
// Fields: d@0 qs@2
#define BLOCK_LEN 256
#define BLOCK_BYTES 66
#include "../codebook.wgsl"

fn scale(block: u32, i: u32) -> f32 {
    let multiplier = bits(block + 2 + i / 32 * 8, 60, 4);
    return load_f16(block) * (f32(multiplier) + 0.5) * 0.25;
}

fn codes(block: u32, i: u32) -> vec4f {
    let group = block + 2 + i / 32 * 8;
    let slot = i / 8 % 4;
    let sign_code = extractBits(load_u32(group + 4), 7 * slot, 7);
    return entry_of_8(load_u8(group + slot), i) * even_signs(sign_code, i);
}
