// F16: IEEE binary16.
#define BLOCK_LEN 1
#define BLOCK_BYTES 2

uint element_bits(bytes block) {
    return as_uint(load_f16(block));
}
