// Q8_1: as Q8_0, with the sum of the codes times the scale before it is narrowed.
// Fields: d@0 s@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 36
#include "../encode.cl"

void encode(global uchar *block, floats x, codebook book) {
    float d = fabs(extreme(x)) / 127.0f;
    float factor = quotient(1.0f, d);
    float sum = 0.0f;
    for (uint i = 0; i < BLOCK_LEN; i += 4) {
        float4 q = round(numbers(x, i) * factor);
        put_u32(block + 4 + i, pack_signed(q));
        sum += sum_of(q);
    }
    put_f16(block, d);
    put_f16(block + 2, sum * d);
}
