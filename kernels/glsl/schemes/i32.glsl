// I32: a signed integer, which decodes to the nearest f32.
#define BLOCK_LEN 1
#define BLOCK_BYTES 4

uint element_bits(uint block) {
    return floatBitsToUint(float(int(load_u32(block))));
}
