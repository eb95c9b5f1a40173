// Q5_1: the least number gets the code 0, and the greatest 31.
// Fields: d@0 m@2 qh@4 qs@8
#define BLOCK_LEN 32
#define BLOCK_BYTES 24
#include "../encode.cl"

void encode(global uchar *block, floats x, codebook book) {
    float2 ends = bounds(x);
    float m = ends.x;
    float d = (ends.y - m) / 31.0f;
    float factor = quotient(1.0f, d);
    uint qh = 0;
    for (uint i = 0; i < 16; i += 4) {
        uint4 low = convert_uint4((numbers(x, i) - m) * factor + 0.5f);
        uint4 high = convert_uint4((numbers(x, i + 16) - m) * factor + 0.5f);
        put_u32(block + 8 + i, pack_nibbles(low, high));
        qh |= (pack(low / 16, 1) << i) | (pack(high / 16, 1) << (i + 16));
    }
    put_f16(block, d);
    put_f16(block + 2, m);
    put_u32(block + 4, qh);
}
