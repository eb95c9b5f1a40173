// F32: IEEE binary32.
#define BLOCK_LEN 1
#define BLOCK_BYTES 4

uint element_bits(uint block) {
    return load_u32(block);
}
