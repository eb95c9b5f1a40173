// IQ3_XXS: each 4 take an entry of iq3xxs_grid; each 32 four sign codes and a multiplier.
// Fields: d@0 qs@2 aux@66
#define BLOCK_LEN 256
#define BLOCK_BYTES 98
#include "../codebook.cl"

float scale(bytes block, uint i) {
    uint multiplier = bits(block + 66 + i / 32 * 4, 28, 4);
    return load_f16(block) * ((float)multiplier + 0.5f) * 0.5f;
}

float4 codes(bytes block, uint i, codebook book) {
    uint sign_code = extract(load_u32(block + 66 + i / 32 * 4), i / 8 % 4 * 7, 7);
    return entry_of_4(book, block[2 + i / 4]) * even_signs(sign_code, i);
}
