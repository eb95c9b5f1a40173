// Q2_0: the largest magnitude gets the level 1, so no number gets the level 2.
// Fields: d@0 qs@2
#define BLOCK_LEN 64
#define BLOCK_BYTES 18
#include "../encode.cl"

void encode(global uchar *block, floats x, codebook book) {
    float d = fabs(extreme(x));
    float factor = quotient(1.0f, d);
    put_f16(block, d);
    for (uint first = 0; first < BLOCK_LEN; first += 16) {
        uint word = 0;
        for (uint i = 0; i < 16; i += 4) {
            float4 q = round(numbers(x, first + i) * factor);
            word |= pack(convert_uint4(q + 1.0f), 2) << (2 * i);
        }
        put_u32(block + 2 + first / 4, word);
    }
}
