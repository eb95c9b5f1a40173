// Q8_0: signed bytes.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 34

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block);
}

fn codes(block: u32, i: u32) -> vec4f {
    return signed_bytes(load_u32(block + 2 + i));
}
