// Q4_1: the least number gets the code 0, and the greatest 15.
// Fields: d@0 m@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 20
#include "../encode.cl"

void encode(global uchar *block, floats x, codebook book) {
    float2 ends = bounds(x);
    float m = ends.x;
    float d = (ends.y - m) / 15.0f;
    float factor = quotient(1.0f, d);
    put_f16(block, d);
    put_f16(block + 2, m);
    for (uint i = 0; i < 16; i += 4) {
        uint4 low = convert_uint4((numbers(x, i) - m) * factor + 0.5f);
        uint4 high = convert_uint4((numbers(x, i + 16) - m) * factor + 0.5f);
        put_u32(block + 4 + i, pack_nibbles(low, high));
    }
}
