// Q4_0: the extreme gets the level -8, so the scale has either sign.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18
#include "../encode.cl"

// A number opposite the extreme can reach the level 8, which has no code.
uint4 nearest(float4 t) {
    return convert_uint4(min(t + 8.5f, 15.0f));
}

void encode(global uchar *block, floats x, codebook book) {
    float d = extreme(x) / -8.0f;
    float factor = quotient(1.0f, d);
    put_f16(block, d);
    for (uint i = 0; i < 16; i += 4) {
        uint4 low = nearest(numbers(x, i) * factor);
        uint4 high = nearest(numbers(x, i + 16) * factor);
        put_u32(block + 2 + i, pack_nibbles(low, high));
    }
}
