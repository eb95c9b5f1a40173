// Q8_0: the largest magnitude gets the level 127.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 34
#include "../encode.cl"

void encode(global uchar *block, floats x, codebook book) {
    float d = fabs(extreme(x)) / 127.0f;
    float factor = quotient(1.0f, d);
    put_f16(block, d);
    for (uint i = 0; i < BLOCK_LEN; i += 4) {
        put_u32(block + 2 + i, pack_signed(round(numbers(x, i) * factor)));
    }
}
