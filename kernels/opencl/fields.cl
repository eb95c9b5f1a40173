// Reads the fields of blocks, which need not be aligned. The device is little-endian.

// The CUDA kernels include these files too, and C++ would read `(uint2)(a, b)` as a cast of `b`.
// For their sake too, `local` declares memory and `__local` qualifies a pointer.
#ifndef __CUDACC__
#define make_char4 (char4)
#define make_uint2 (uint2)
#define make_uint4 (uint4)
#define make_float2 (float2)
#define make_float4 (float4)
#define make_float8 (float8)
#endif

typedef global const uchar *bytes;
// One signed byte for each value.
typedef global const char *codebook;

uint load_u16(bytes at) {
    return as_ushort(vload2(0, at));
}

uint load_u32(bytes at) {
    return as_uint(vload4(0, at));
}

// `vload_half` needs no extension, and keeps subnormals. `at` is even.
float load_f16(bytes at) {
    return vload_half(0, (global const half *)at);
}

float widen_f16(ushort h) {
    return vload_half(0, (private const half *)&h);
}

uint extract(uint word, uint first, uint width) {
    return (word >> first) & ((1u << width) - 1);
}

// The `width` bits from bit `first` of a field. They lie in one byte.
uint bits(bytes field, uint first, uint width) {
    return extract(field[first / 8], first % 8, width);
}

// Items i to i + 3 of a field whose items, of one or two bits, follow one another.
uint4 consecutive(bytes field, uint i, uint width) {
    uint items = bits(field, i * width, 4 * width);
    return ((uint4)(items) >> (make_uint4(0, 1, 2, 3) * width)) & ((1u << width) - 1);
}

// Items i to i + 3 of a field whose items are dealt across runs of bytes: the first `run` items
// take the lowest bits of `run` bytes, the next take the bits above, until those bytes are full.
uint4 stripe(bytes field, uint i, uint width, uint run) {
    uint per_run = run * 8 / width;
    uint4 stored = convert_uint4(vload4(0, field + i / per_run * run + i % run));
    return (stored >> (i % per_run / run * width)) & ((1u << width) - 1);
}
