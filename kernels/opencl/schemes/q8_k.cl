// Q8_K: signed bytes under an f32 scale; decoding does not need the sums.
// Fields: d@0 qs@4 bsums@260
#define BLOCK_LEN 256
#define BLOCK_BYTES 292

float scale(bytes block, uint i) {
    return as_float(load_u32(block));
}

float4 codes(bytes block, uint i, codebook book) {
    return convert_float4(as_char4(vload4(0, block + 4 + i)));
}
