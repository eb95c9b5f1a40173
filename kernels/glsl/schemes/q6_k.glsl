// Q6_K: 6-bit codes centred on 32; each 16 have a signed 8-bit multiplier.
// Fields: ql@0 qh@128 scales@192 d@208
#define BLOCK_LEN 256
#define BLOCK_BYTES 210

float scale(uint block, uint i) {
    return load_f16(block + 208) * signed_bytes(load_u8(block + 192 + i / 16)).x;
}

vec4 codes(uint block, uint i) {
    return vec4(stripe(block, i, 4, 64) + 16 * stripe(block + 128, i, 2, 32)) - 32.0;
}
