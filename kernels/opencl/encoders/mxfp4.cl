// MXFP4: a power of two takes the largest magnitude to at least 4 and less than 8.
// Fields: e@0 qs@1
#define BLOCK_LEN 32
#define BLOCK_BYTES 17
#include "../encode.cl"

uint4 exceeds(float4 t, float boundary) {
    return one_if(fabs(t) > boundary);
}

// The magnitudes are 0, 0.5, 1, 1.5, 2, 3, 4 and 6. A tie goes towards zero, and zero has no sign.
uint4 nearest(float4 t) {
    uint4 up_to_2 = exceeds(t, 0.25f) + exceeds(t, 0.75f) + exceeds(t, 1.25f) + exceeds(t, 1.75f);
    uint4 beyond = exceeds(t, 2.5f) + exceeds(t, 3.5f) + exceeds(t, 5.0f);
    return up_to_2 + beyond + 8 * one_if(t < -0.25f);
}

void encode(global uchar *block, floats x, codebook book) {
    // From the exponent's bits: `log2` can round up just under a power of two.
    uint e = max(as_uint(fabs(extreme(x))) >> 23, 2u) - 2;
    float factor = as_float((254 - e) << 23); // 2^(127 - e)
    block[0] = e;
    for (uint i = 0; i < 16; i += 4) {
        uint4 low = nearest(numbers(x, i) * factor);
        uint4 high = nearest(numbers(x, i + 16) * factor);
        put_u32(block + 1 + i, pack_nibbles(low, high));
    }
}
