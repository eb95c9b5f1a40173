// Q4_1: 4-bit codes and an offset.
// Fields: d@0 m@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 20
#define AFFINE

float scale(bytes block, uint i) {
    return load_f16(block);
}

float minimum(bytes block, uint i) {
    return -load_f16(block + 2);
}

float4 codes(bytes block, uint i, codebook book) {
    return convert_float4(stripe(block + 4, i, 4, 16));
}
