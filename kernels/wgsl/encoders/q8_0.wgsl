// Q8_0: the largest magnitude gets the level 127.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 34
#include "../encode.wgsl"

fn encode(x: u32) {
    let d = abs(extreme(x)) / 127.0;
    let factor = quotient(1.0, d);
    put_f16(0, d);
    for (var i = 0u; i < BLOCK_LEN; i += 4) {
        put(2 + i, pack_signed(round_away(numbers(x, i) * factor)));
    }
}
