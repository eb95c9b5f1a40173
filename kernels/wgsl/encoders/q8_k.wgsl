// Q8_K: the extreme gets the level -127, ties go to even, and each 16 codes have their sum.
// Fields: d@0 qs@4 bsums@260
#define BLOCK_LEN 256
#define BLOCK_BYTES 292
#include "../encode.wgsl"

fn encode(x: u32) {
    let factor = quotient(-127.0, extreme(x));
    put(0, bitcast<u32>(quotient(1.0, factor)));
    for (var first = 0u; first < BLOCK_LEN; first += 16) {
        var sum = 0.0;
        for (var i = first; i < first + 16; i += 4) {
            let q = round(numbers(x, i) * factor);
            put(4 + i, pack_signed(q));
            sum += sum_of(q);
        }
        put(260 + first / 8, u32(i32(sum)) & 0xffff);
    }
}
