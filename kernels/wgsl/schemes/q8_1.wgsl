// Q8_1: signed bytes, and their scaled sum, which decoding does not need.
// Fields: d@0 s@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 36

fn scale(block: u32, i: u32) -> f32 {
    return load_f16(block);
}

fn codes(block: u32, i: u32) -> vec4f {
    return signed_bytes(load_u32(block + 4 + i));
}
