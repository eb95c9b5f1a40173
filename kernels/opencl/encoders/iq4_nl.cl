// IQ4_NL: the extreme gets the level -127, and the scale is then fitted to the codes.
// Fields: d@0 qs@2
#define BLOCK_LEN 32
#define BLOCK_BYTES 18
#include "../encode.cl"
#include "../codebook.cl"

// The codebook rises, so four halvings find the nearest of its entries.
uint4 nearest(codebook book, float4 t) {
    uint4 q = 0;
    for (uint stride = 8; stride != 0; stride /= 2) {
        uint4 above = q + stride;
        q = select(above, q, 2.0f * t < look_up(book, above - 1) + look_up(book, above));
    }
    return q;
}

// The two sums of a least-squares fit of levels to numbers, each weighted by its square.
float2 fit(codebook book, float4 t, uint4 q) {
    float4 level = look_up(book, q);
    float4 weighted = t * t * level;
    return make_float2(sum_of(weighted * t), sum_of(weighted * level));
}

void encode(global uchar *block, floats x, codebook book) {
    float d = extreme(x) / -127.0f;
    float factor = quotient(1.0f, d);
    float2 sums = 0.0f;
    for (uint i = 0; i < 16; i += 4) {
        float4 first = numbers(x, i) * factor;
        float4 second = numbers(x, i + 16) * factor;
        uint4 low = nearest(book, first);
        uint4 high = nearest(book, second);
        put_u32(block + 2 + i, pack_nibbles(low, high));
        sums += fit(book, first, low) + fit(book, second, high);
    }
    put_f16(block, d * quotient(sums.x, sums.y));
}
