// Q8_K: the extreme gets the level -127, ties go to even, and each 16 codes have their sum.
// Fields: d@0 qs@4 bsums@260
#define BLOCK_LEN 256
#define BLOCK_BYTES 292
#include "../encode.cl"

void encode(global uchar *block, floats x, codebook book) {
    float factor = quotient(-127.0f, extreme(x));
    put_u32(block, as_uint(quotient(1.0f, factor)));
    for (uint first = 0; first < BLOCK_LEN; first += 16) {
        float sum = 0.0f;
        for (uint i = first; i < first + 16; i += 4) {
            float4 q = rint(numbers(x, i) * factor);
            put_u32(block + 4 + i, pack_signed(q));
            sum += sum_of(q);
        }
        vstore2(as_uchar2((short)sum), 0, block + 260 + first / 8);
    }
}
