// Q4_1: the least number gets the code 0, and the greatest 15.
// Fields: d@0 m@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 20
#include "../encode.wgsl"

fn encode(x: u32) {
    let ends = bounds(x);
    let m = ends.x;
    let d = (ends.y - m) / 15.0;
    let factor = quotient(1.0, d);
    put_f16(0, d);
    put_f16(2, m);
    for (var i = 0u; i < 16; i += 4) {
        let low = vec4u((numbers(x, i) - m) * factor + 0.5);
        let high = vec4u((numbers(x, i + 16) - m) * factor + 0.5);
        put(4 + i, pack_nibbles(low, high));
    }
}
