// F32: IEEE binary32.
#define BLOCK_LEN 1
#define BLOCK_BYTES 4

fn element_bits(block: u32) -> u32 {
    return load_u32(block);
}
