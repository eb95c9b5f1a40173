// Q8_1: as Q8_0, with the sum of the codes times the scale before it is narrowed.
// Fields: d@0 s@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 36
#include "../encode.wgsl"

fn encode(x: u32) {
    let d = abs(extreme(x)) / 127.0;
    let factor = quotient(1.0, d);
    var sum = 0.0;
    for (var i = 0u; i < BLOCK_LEN; i += 4) {
        let q = round_away(numbers(x, i) * factor);
        put(4 + i, pack_signed(q));
        sum += sum_of(q);
    }
    put_f16(0, d);
    put_f16(2, sum * d);
}
