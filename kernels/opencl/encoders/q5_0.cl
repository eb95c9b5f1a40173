// Q5_0: the extreme gets the level -16, so the scale has either sign.
// Fields: d@0 qh@2 qs@6
#define BLOCK_LEN 32
#define BLOCK_BYTES 22
#include "../encode.cl"

// A number opposite the extreme can reach the level 16, which has no code.
uint4 nearest(float4 t) {
    return convert_uint4(min(t + 16.5f, 31.0f));
}

void encode(global uchar *block, floats x, codebook book) {
    float d = extreme(x) / -16.0f;
    float factor = quotient(1.0f, d);
    uint qh = 0;
    for (uint i = 0; i < 16; i += 4) {
        uint4 low = nearest(numbers(x, i) * factor);
        uint4 high = nearest(numbers(x, i + 16) * factor);
        put_u32(block + 6 + i, pack_nibbles(low, high));
        qh |= (pack(low / 16, 1) << i) | (pack(high / 16, 1) << (i + 16));
    }
    put_f16(block, d);
    put_u32(block + 2, qh);
}
