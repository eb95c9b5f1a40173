// Q8_K: signed bytes under an f32 scale; decoding does not need the sums.
// Fields: d@0 qs@4 bsums@260
#define BLOCK_LEN 256
#define BLOCK_BYTES 292

fn scale(block: u32, i: u32) -> f32 {
    return bitcast<f32>(load_u32(block));
}

fn codes(block: u32, i: u32) -> vec4f {
    return signed_bytes(load_u32(block + 4 + i));
}
