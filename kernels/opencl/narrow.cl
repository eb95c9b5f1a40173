// Stores an f32 as the nearest f16 or bf16, ties to even.

void store_f16(global ushort *out, float value) {
    vstore_half_rte(value, 0, (global half *)out);
}

void store_bf16(global ushort *out, float value) {
    uint word = as_uint(value);
    uint odd = (word >> 16) & 1;
    // Rounding could turn a NaN into an infinity or a zero.
    *out = isnan(value) ? 0x7fc0 : (word + 0x7fff + odd) >> 16;
}
