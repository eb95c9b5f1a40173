// Q8_K: the extreme gets the level -127, ties go to even, and each 16 codes have their sum.
// Fields: d@0 qs@4 bsums@260
#define BLOCK_LEN 256
#define BLOCK_BYTES 292
#include "../encode.glsl"

void encode(uint x) {
    float factor = quotient(-127.0, extreme(x));
    put(0, floatBitsToUint(quotient(1.0, factor)));
    for (uint first = 0; first < BLOCK_LEN; first += 16) {
        float sum = 0.0;
        for (uint i = first; i < first + 16; i += 4) {
            vec4 q = roundEven(numbers(x, i) * factor);
            put(4 + i, pack_signed(q));
            sum += sum_of(q);
        }
        put(260 + first / 8, uint(int(sum)) & 0xffff);
    }
}
