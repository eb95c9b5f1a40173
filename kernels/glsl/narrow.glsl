// Rounds the bits of an f32 to the nearest f16 or bf16, ties to even. `packHalf2x16` promises
// neither that rounding nor subnormal results.

uint drop_bits(uint value, uint count) {
    uint odd = (value >> count) & 1;
    return (value + (1u << (count - 1)) - 1 + odd) >> count;
}

uint narrow_f16(uint value) {
    uint sign_bit = (value >> 31) << 15;
    uint magnitude = value & 0x7fffffff;
    if (magnitude > 0x7f800000) {
        return 0x7e00;
    }
    // Below 2^-14 an f16 is a count of 2^-24.
    if (magnitude < (113u << 23)) {
        return sign_bit | uint(roundEven(uintBitsToFloat(magnitude) * 16777216.0));
    }
    return sign_bit | min(drop_bits(magnitude - (112u << 23), 13), 0x7c00u);
}

uint narrow_bf16(uint value) {
    // Rounding could turn a NaN into an infinity or a zero.
    if ((value & 0x7fffffff) > 0x7f800000) {
        return 0x7fc0;
    }
    return drop_bits(value, 16);
}
