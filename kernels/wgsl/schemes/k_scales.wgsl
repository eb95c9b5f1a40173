// The header of Q4_K and Q5_K: d@0 dmin@2 scales@4. The first eight bytes of `scales` hold four
// multipliers and four offsets. The other four of each have their low nibbles in the last four
// bytes, and their top two bits in the spare bits of the first eight.
#define AFFINE

fn scale(block: u32, i: u32) -> f32 {
    let j = i / 32;
    let first = load_u8(block + 4 + j % 4);
    let last = load_u8(block + 12 + j % 4);
    let multiplier = select((last & 0xf) + 16 * (first >> 6), first & 0x3f, j < 4);
    return load_f16(block) * f32(multiplier);
}

fn minimum(block: u32, i: u32) -> f32 {
    let j = i / 32;
    let first = load_u8(block + 8 + j % 4);
    let last = load_u8(block + 12 + j % 4);
    let offset = select((last >> 4) + 16 * (first >> 6), first & 0x3f, j < 4);
    return load_f16(block + 2) * f32(offset);
}
