// F8_E4M3: a sign, four bits of exponent and three of mantissa. A magnitude of all ones is NaN.
#define BLOCK_LEN 1
#define BLOCK_BYTES 1

fn element_bits(block: u32) -> u32 {
    let stored = load_u8(block);
    let magnitude = stored & 0x7f;
    var bits = (magnitude << 20) + (120u << 23);
    if magnitude < 8 {
        bits = bitcast<u32>(f32(magnitude) * 0.001953125);
    } else if magnitude == 0x7f {
        bits = 0x7fc00000u;
    }
    return bits | ((stored >> 7) << 31);
}
