// F16: IEEE binary16.
#define BLOCK_LEN 1
#define BLOCK_BYTES 2

fn element_bits(block: u32) -> u32 {
    return bitcast<u32>(load_f16(block));
}
