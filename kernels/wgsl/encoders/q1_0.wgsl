// Q1_0: the scale is the mean magnitude, and a bit is set unless its number is negative.
// Fields: d@0 qs@2
#define BLOCK_LEN 128
#define BLOCK_BYTES 18
#include "../encode.wgsl"

fn encode(x: u32) {
    var sum = 0.0;
    for (var first = 0u; first < BLOCK_LEN; first += 32) {
        var word = 0u;
        for (var i = 0u; i < 32; i += 4) {
            let v = numbers(x, first + i);
            word |= pack(vec4u(v >= vec4(0.0)), 1) << i;
            sum += sum_of(abs(v));
        }
        put(2 + first / 8, word);
    }
    put_f16(0, sum / BLOCK_LEN);
}
