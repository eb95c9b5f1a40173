// Q8_1: signed bytes, and their scaled sum, which decoding does not need.
// Fields: d@0 s@2 qs@4
#define BLOCK_LEN 32
#define BLOCK_BYTES 36

float scale(bytes block, uint i) {
    return load_f16(block);
}

float4 codes(bytes block, uint i, codebook book) {
    return convert_float4(as_char4(vload4(0, block + 4 + i)));
}
