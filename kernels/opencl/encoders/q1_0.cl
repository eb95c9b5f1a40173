// Q1_0: the scale is the mean magnitude, and a bit is set unless its number is negative.
// Fields: d@0 qs@2
#define BLOCK_LEN 128
#define BLOCK_BYTES 18
#include "../encode.cl"

void encode(global uchar *block, floats x, codebook book) {
    float sum = 0.0f;
    for (uint first = 0; first < BLOCK_LEN; first += 32) {
        uint word = 0;
        for (uint i = 0; i < 32; i += 4) {
            float4 v = numbers(x, first + i);
            word |= pack(one_if(v >= 0.0f), 1) << i;
            sum += sum_of(fabs(v));
        }
        put_u32(block + 2 + first / 8, word);
    }
    put_f16(block, sum / BLOCK_LEN);
}
