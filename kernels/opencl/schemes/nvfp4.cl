// NVFP4: E2M1 codes; each 16 have an unsigned E4M3 scale.
// Fields: scales@0 qs@4
#define BLOCK_LEN 64
#define BLOCK_BYTES 36
#include "../codebook.cl"

// Half of the E4M3 value, because kvalues_mxfp4 holds twice the E2M1 values.
float scale(bytes block, uint i) {
    uint stored = block[i / 16];
    // E4M3's NaN, which ggml reads as zero.
    if (stored == 0x7f) {
        return 0.0f;
    }
    uint magnitude = stored & 0x7f;
    if (magnitude < 8) {
        return (float)magnitude * 0.0009765625f;
    }
    return as_float((magnitude << 20) + (119u << 23));
}

float4 codes(bytes block, uint i, codebook book) {
    return look_up(book, stripe(block + 4, i, 4, 8));
}
