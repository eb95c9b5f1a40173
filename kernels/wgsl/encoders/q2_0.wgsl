// Q2_0: the largest magnitude gets the level 1, so no number gets the level 2.
// Fields: d@0 qs@2
#define BLOCK_LEN 64
#define BLOCK_BYTES 18
#include "../encode.wgsl"

fn encode(x: u32) {
    let d = abs(extreme(x));
    let factor = quotient(1.0, d);
    put_f16(0, d);
    for (var first = 0u; first < BLOCK_LEN; first += 16) {
        var word = 0u;
        for (var i = 0u; i < 16; i += 4) {
            let q = round_away(numbers(x, first + i) * factor);
            word |= pack(vec4u(q + 1.0), 2) << (2 * i);
        }
        put(2 + first / 4, word);
    }
}
