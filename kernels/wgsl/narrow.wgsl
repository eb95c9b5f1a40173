// Rounds the bits of an f32 to the nearest f16 or bf16, ties to even. `pack2x16float` promises
// neither that rounding nor subnormal results.

fn drop_bits(value: u32, count: u32) -> u32 {
    let odd = (value >> count) & 1;
    return (value + (1u << (count - 1)) - 1 + odd) >> count;
}

fn narrow_f16(value: u32) -> u32 {
    let sign_bit = (value >> 31) << 15;
    let magnitude = value & 0x7fffffff;
    if (magnitude > 0x7f800000) {
        return 0x7e00;
    }
    // Below 2^-14 an f16 is a count of 2^-24.
    if (magnitude < (113u << 23)) {
        return sign_bit | u32(round(bitcast<f32>(magnitude) * 16777216.0));
    }
    return sign_bit | min(drop_bits(magnitude - (112u << 23), 13), 0x7c00);
}

fn narrow_bf16(value: u32) -> u32 {
    // Rounding could turn a NaN into an infinity or a zero.
    if ((value & 0x7fffffff) > 0x7f800000) {
        return 0x7fc0;
    }
    return drop_bits(value, 16);
}
