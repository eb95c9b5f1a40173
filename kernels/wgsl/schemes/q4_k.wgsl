// Q4_K: 4-bit codes; each 32 have a 6-bit multiplier and a 6-bit offset.
// Fields: d@0 dmin@2 scales@4 qs@16
#define BLOCK_LEN 256
#define BLOCK_BYTES 144
#include "k_scales.wgsl"

fn codes(block: u32, i: u32) -> vec4f {
    return vec4f(stripe(block + 16, i, 4, 32));
}
