// IQ4_NL: 4-bit indices into kvalues_iq4nl.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18
#include "../codebook.wgsl"

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block);
}

fn codes(block: u32, i: u32) -> vec4f {
    return look_up(stripe(block + 2, i, 4, 16));
}
