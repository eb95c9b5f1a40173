// Codebooks and sign masks. A codebook holds one signed byte for each value. It comes in a buffer
// because some drivers take minutes to compile a large constant array.

layout(binding = CODEBOOK_BINDING) readonly buffer Codebook { uint codebook[]; };

vec4 entry_of_4(uint entry) {
    return signed_bytes(codebook[entry]);
}

// The half of an entry of eight values that holds elements i to i + 3.
vec4 entry_of_8(uint entry, uint i) {
    return entry_of_4(2 * entry + i / 4 % 2);
}

// Four entries of one value each.
vec4 look_up(uvec4 q) {
    uvec4 at = q / 4;
    uvec4 words = uvec4(codebook[at.x], codebook[at.y], codebook[at.z], codebook[at.w]);
    return vec4(ivec4(words << (24 - q % 4 * 8)) >> 24);
}

// 1 or -1 for elements i to i + 3, from a mask in which each of eight elements has a bit.
vec4 signs(uint mask, uint i) {
    return 1.0 - 2.0 * vec4((uvec4(mask >> (i % 8)) >> uvec4(0, 1, 2, 3)) & 1u);
}

// The same from a 7-bit code. The eighth bit makes the number of negative elements even.
vec4 even_signs(uint code, uint i) {
    return signs(code | (uint(bitCount(code)) << 7), i);
}
