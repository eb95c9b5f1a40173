// Q1_0: one sign bit for each element.
// Fields: d@0 qs@2
#define BLOCK_LEN 128
#define BLOCK_BYTES 18

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block);
}

fn codes(block: u32, i: u32) -> vec4f {
    return 2.0 * vec4f(consecutive(block + 2, i, 1)) - 1.0;
}
