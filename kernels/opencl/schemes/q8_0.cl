// Q8_0: signed bytes.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 34

float scale(bytes block, uint i) {
    return load_f16(block);
}

float4 codes(bytes block, uint i, codebook book) {
    return convert_float4(as_char4(vload4(0, block + 2 + i)));
}
