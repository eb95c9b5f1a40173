// Codebooks and sign masks.

float4 entry_of_4(codebook book, uint entry) {
    return convert_float4(vload4(entry, book));
}

// The half of an entry of eight values that holds elements i to i + 3.
float4 entry_of_8(codebook book, uint entry, uint i) {
    return entry_of_4(book, 2 * entry + i / 4 % 2);
}

// Four entries of one value each.
float4 look_up(codebook book, uint4 q) {
    return convert_float4(make_char4(book[q.x], book[q.y], book[q.z], book[q.w]));
}

// 1 or -1 for elements i to i + 3, from a mask in which each of eight elements has a bit.
float4 signs(uint mask, uint i) {
    return 1.0f - 2.0f * convert_float4(((uint4)(mask >> (i % 8)) >> make_uint4(0, 1, 2, 3)) & 1u);
}

// The same from a 7-bit code. The eighth bit makes the number of negative elements even.
float4 even_signs(uint code, uint i) {
    return signs(code | (popcount(code) << 7), i);
}
