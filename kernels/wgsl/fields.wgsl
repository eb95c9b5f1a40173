// Reads the fields of blocks from `src`, an array of words. Addresses are in bytes.

fn load_u8(at: u32) -> u32 {
    return (src[at / 4] >> (at % 4 * 8)) & 0xff;
}

// Stops at the end of a word, so both bytes are read only where `at` is even.
fn load_u16(at: u32) -> u32 {
    return (src[at / 4] >> (at % 4 * 8)) & 0xffff;
}

// Reads no word past the four bytes.
fn load_u32(at: u32) -> u32 {
    let shift = at % 4 * 8;
    var word = src[at / 4] >> shift;
    if (shift != 0) {
        word |= src[at / 4 + 1] << (32 - shift);
    }
    return word;
}

// `unpack2x16float` may flush subnormals, and most scales of a real Q6_K tensor are subnormal.
fn widen_f16(h: u32) -> f32 {
    if ((h & 0x7c00) != 0) {
        return unpack2x16float(h).x;
    }
    let magnitude = f32(h & 0x3ff) * 5.9604644775390625e-8; // 2^-24
    return bitcast<f32>(bitcast<u32>(magnitude) | ((h >> 15) << 31));
}

fn load_f16(at: u32) -> f32 {
    return widen_f16(load_u16(at));
}

// The `width` bits from bit `first` of a field. They lie in one byte.
fn bits(field: u32, first: u32, width: u32) -> u32 {
    return extractBits(load_u8(field + first / 8), first % 8, width);
}

fn unsigned_bytes(word: u32) -> vec4u {
    return (vec4(word) >> vec4u(0, 8, 16, 24)) & vec4u(0xff);
}

fn signed_bytes(word: u32) -> vec4f {
    return vec4f(bitcast<vec4i>(vec4(word) << vec4u(24, 16, 8, 0)) >> vec4u(24));
}

// Items i to i + 3 of a field whose items, of one or two bits, follow one another.
fn consecutive(field: u32, i: u32, width: u32) -> vec4u {
    let items = bits(field, i * width, 4 * width);
    return (vec4(items) >> (vec4u(0, 1, 2, 3) * width)) & vec4((1u << width) - 1);
}

// Items i to i + 3 of a field whose items are dealt across runs of bytes: the first `run` items
// take the lowest bits of `run` bytes, the next take the bits above, until those bytes are full.
fn stripe(field: u32, i: u32, width: u32, run: u32) -> vec4u {
    let per_run = run * 8 / width;
    let word = load_u32(field + i / per_run * run + i % run);
    return unsigned_bytes(word >> (i % per_run / run * width)) & vec4((1u << width) - 1);
}
