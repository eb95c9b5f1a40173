// What the encoders share: reading a block's numbers, finding its scale, and packing and storing its
// codes. The numbers are f32s, or f16s with FROM_F16.
#include "fields.cl"
#include "narrow.cl"

#ifdef FROM_F16
typedef global const half *floats;

float number(floats x, uint i) {
    return vload_half(i, x);
}
#else
typedef global const float *floats;

float number(floats x, uint i) {
    return x[i];
}
#endif

// Numbers i to i + 3.
float4 numbers(floats x, uint i) {
    return make_float4(number(x, i), number(x, i + 1), number(x, i + 2), number(x, i + 3));
}

// The first number of the largest magnitude, with its sign.
float extreme(floats x) {
    float found = 0.0f;
    for (uint i = 0; i < BLOCK_LEN; i++) {
        float next = number(x, i);
        found = fabs(next) > fabs(found) ? next : found;
    }
    return found;
}

// The least number and the greatest.
float2 bounds(floats x) {
    float2 found = number(x, 0);
    for (uint i = 1; i < BLOCK_LEN; i++) {
        float next = number(x, i);
        found = make_float2(min(found.x, next), max(found.y, next));
    }
    return found;
}

// Zero where the divisor is, so that a block of zeros gets no NaN.
float quotient(float dividend, float divisor) {
    return divisor == 0.0f ? 0.0f : dividend / divisor;
}

// A comparison of vectors gives -1 for true.
uint4 one_if(int4 holds) {
    return as_uint4(-holds);
}

float sum_of(float4 v) {
    return v.x + v.y + v.z + v.w;
}

// The lowest `width` bits of four codes, one after another.
uint pack(uint4 q, uint width) {
    uint4 placed = (q & ((1u << width) - 1)) << (make_uint4(0, 1, 2, 3) * width);
    return placed.x | placed.y | placed.z | placed.w;
}

// Four bytes, each with the lowest four bits of two codes.
uint pack_nibbles(uint4 low, uint4 high) {
    return pack((low & 15u) | (high << 4), 8);
}

// Four whole numbers as signed bytes.
uint pack_signed(float4 q) {
    return as_uint(convert_char4(q));
}

// Bytes can be stored singly, so blocks that share a word need no care.
void put_u32(global uchar *at, uint value) {
    vstore4(as_uchar4(value), 0, at);
}

// `at` is even.
void put_f16(global uchar *at, float value) {
    store_f16((global ushort *)at, value);
}
