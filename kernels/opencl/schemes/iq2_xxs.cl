// IQ2_XXS: each 32 take four entries of iq2xxs_grid, four sign codes and a multiplier.
// Fields: d@0 qs@2
#define BLOCK_LEN 256
#define BLOCK_BYTES 66
#include "../codebook.cl"

float scale(bytes block, uint i) {
    uint multiplier = bits(block + 2 + i / 32 * 8, 60, 4);
    return load_f16(block) * ((float)multiplier + 0.5f) * 0.25f;
}

float4 codes(bytes block, uint i, codebook book) {
    bytes group = block + 2 + i / 32 * 8;
    uint slot = i / 8 % 4;
    uint sign_code = extract(load_u32(group + 4), 7 * slot, 7);
    return entry_of_8(book, group[slot], i) * even_signs(sign_code, i);
}
