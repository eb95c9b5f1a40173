// BF16: the upper half of a binary32.
#define BLOCK_LEN 1
#define BLOCK_BYTES 2

uint element_bits(bytes block) {
    return load_u16(block) << 16;
}
