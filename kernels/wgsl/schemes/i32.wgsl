// I32: a signed integer, which decodes to the nearest f32.
#define BLOCK_LEN 1
#define BLOCK_BYTES 4

fn element_bits(block: u32) -> u32 {
    return bitcast<u32>(f32(bitcast<i32>(load_u32(block))));
}
