// Q4_0: 4-bit codes centred on 8.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block);
}

fn codes(block: u32, i: u32) -> vec4f {
    return vec4f(stripe(block + 2, i, 4, 16)) - 8.0;
}
