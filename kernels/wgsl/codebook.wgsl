// Codebooks and sign masks. A codebook holds one signed byte for each value. It comes in a buffer
// because some drivers take minutes to compile a large constant array.

@group(0) @binding(CODEBOOK_BINDING) var<storage, read> codebook: array<u32>;

fn entry_of_4(entry: u32) -> vec4f {
    return signed_bytes(codebook[entry]);
}

// The half of an entry of eight values that holds elements i to i + 3.
fn entry_of_8(entry: u32, i: u32) -> vec4f {
    return entry_of_4(2 * entry + i / 4 % 2);
}

// Four entries of one value each.
fn look_up(q: vec4u) -> vec4f {
    let at = q / 4;
    let words = vec4(codebook[at.x], codebook[at.y], codebook[at.z], codebook[at.w]);
    return vec4f(bitcast<vec4i>(words << (24 - q % 4 * 8)) >> vec4u(24));
}

// 1 or -1 for elements i to i + 3, from a mask in which each of eight elements has a bit.
fn signs(mask: u32, i: u32) -> vec4f {
    return 1.0 - 2.0 * vec4f((vec4(mask >> (i % 8)) >> vec4u(0, 1, 2, 3)) & vec4u(1));
}

// The same from a 7-bit code. The eighth bit makes the number of negative elements even.
fn even_signs(code: u32, i: u32) -> vec4f {
    return signs(code | (countOneBits(code) << 7), i);
}
