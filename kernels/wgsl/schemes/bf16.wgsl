// BF16: the upper half of a binary32.
#define BLOCK_LEN 1
#define BLOCK_BYTES 2

fn element_bits(block: u32) -> u32 {
    return load_u16(block) << 16;
}
