// NVFP4: E2M1 codes; each 16 have an unsigned E4M3 scale.
// Fields: scales@0 qs@4
#define BLOCK_LEN 64
#define BLOCK_BYTES 36
#include "../codebook.cl"

// Half of the E4M3 value, because kvalues_mxfp4 holds twice the E2M1 values.
float scale(bytes block, uint i) {
    uint stored = block[i / 16];
    // E4M3's NaN, which ggml reads as zero.
    if (stored 