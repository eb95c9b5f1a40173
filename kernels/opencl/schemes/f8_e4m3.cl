// F8_E4M3: a sign, four bits of exponent and three of mantissa. A magnitude of all ones is NaN.
#define BLOCK_LEN 1
#define BLOCK_BYTES 1

uint element_bits(bytes block) {
    uint stored = block[0];
    uint magnitude = stored & 0x7f;
    uint bits = (magnitude << 20) + (120u << 23);
    if (magnitude < 8) {
        bits = as_uint((float)magnitude * 0.001953125f);
    } else if (magnitude == 0x7f) {
        bits = 0x7fc00000u;
    }
    return bits | (stored >> 7 << 31);
}
