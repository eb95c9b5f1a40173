// Reads the fields of blocks from `src`, an array of words. Addresses are in bytes.

layout(binding = 0) readonly buffer Src { uint src[]; };

uint load_u8(uint at) {
    return (src[at / 4] >> (at % 4 * 8)) & 0xff;
}

// Stops at the end of a word, so both bytes are read only where `at` is even.
uint load_u16(uint at) {
    return (src[at / 4] >> (at % 4 * 8)) & 0xffff;
}

// Reads no word past the four bytes.
uint load_u32(uint at) {
    uint shift = at % 4 * 8;
    uint word = src[at / 4] >> shift;
    if (shift != 0) {
        word |= src[at / 4 + 1] << (32 - shift);
    }
    return word;
}

// `unpackHalf2x16` may flush subnormals, and most scales of a real Q6_K tensor are subnormal.
float widen_f16(uint h) {
    if ((h & 0x7c00) != 0) {
        return unpackHalf2x16(h).x;
    }
    float magnitude = float(h & 0x3ff) * 5.9604644775390625e-8; // 2^-24
    return uintBitsToFloat(floatBitsToUint(magnitude) | ((h >> 15) << 31));
}

float load_f16(uint at) {
    return widen_f16(load_u16(at));
}

uint extract(uint word, uint first, uint width) {
    return (word >> first) & ((1u << width) - 1);
}

// The `width` bits from bit `first` of a field. They lie in one byte.
uint bits(uint field, uint first, uint width) {
    return extract(load_u8(field + first / 8), first % 8, width);
}

uvec4 unsigned_bytes(uint word) {
    return (uvec4(word) >> uvec4(0, 8, 16, 24)) & 0xffu;
}

vec4 signed_bytes(uint word) {
    return vec4(ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24);
}

// Items i to i + 3 of a field whose items, of one or two bits, follow one another.
uvec4 consecutive(uint field, uint i, uint width) {
    uint items = bits(field, i * width, 4 * width);
    return (uvec4(items) >> (uvec4(0, 1, 2, 3) * width)) & ((1u << width) - 1);
}

// Items i to i + 3 of a field whose items are dealt across runs of bytes: the first `run` items
// take the lowest bits of `run` bytes, the next take the bits above, until those bytes are full.
uvec4 stripe(uint field, uint i, uint width, uint run) {
    uint per_run = run * 8 / width;
    uint word = load_u32(field + i / per_run * run + i % run);
    return unsigned_bytes(word >> (i % per_run / run * width)) & ((1u << width) - 1);
}
