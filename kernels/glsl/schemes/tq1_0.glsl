// TQ1_0: ternary digits, five to a byte of `qs` and four to a byte of `qh`.
// Fields: qs@0 qh@48 d@52
#define BLOCK_LEN 256
#define BLOCK_BYTES 54

const uint POWERS_OF_3[5] = {3, 9, 27, 81, 243};

float scale(uint block, uint i) {
    return load_f16(block + 52);
}

vec4 codes(uint block, uint i) {
    // Digits are dealt across three runs, of 32, 16 and 4 bytes.
    uint at = i % 32;
    uint digit = i / 32;
    if (i >= 240) {
        at = 48;
        digit = (i - 240) / 4;
    } else if (i >= 160) {
        at = 32 + i % 16;
        digit = (i - 160) / 16;
    }
    // A byte is a fraction of 256. Multiplying by a power of 3 moves a digit before the point.
    uvec4 moved = unsigned_bytes(load_u32(block + at)) * POWERS_OF_3[digit];
    return vec4(moved / 256 % 3) - 1.0;
}
