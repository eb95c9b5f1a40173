// TQ2_0: ternary digits in two bits each.
// Fields: qs@0 d@64
#define BLOCK_LEN 256
#define BLOCK_BYTES 66

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block + 64);
}

fn codes(block: u32, i: u32) -> vec4f {
    return vec4f(stripe(block, i, 2, 32)) - 1.0;
}
