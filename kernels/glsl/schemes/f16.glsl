// F16: IEEE binary16.
#define BLOCK_LEN 1
#define BLOCK_BYTES 2

uint element_bits(uint block) {
    return floatBitsToUint(load_f16(block));
}
