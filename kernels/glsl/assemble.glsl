// Assembles a block in private memory, and then writes it at any byte of `dst`, an array of words.
#include "narrow.glsl"

// With room for the further word that the block reaches when it starts within one.
uint assembled[BLOCK_BYTES / 4 + 2];

void clear_block() {
    for (uint k = 0; k < assembled.length(); k++) {
        assembled[k] = 0;
    }
}

// Sets up to four bytes from byte `at` of the block. The value has no bit beyond its field.
void put(uint at, uint value) {
    uint shift = at % 4 * 8;
    assembled[at / 4] |= value << shift;
    if (shift != 0) {
        assembled[at / 4 + 1] |= value >> (32 - shift);
    }
}

void put_f16(uint at, float value) {
    put(at, narrow_f16(floatBitsToUint(value)));
}

// The first and last words can hold bytes of other blocks, which other invocations are writing or
// which must stay as they are. So a word that is not wholly this block's changes atomically.
void write_block(uint at) {
    uint shift = at % 4 * 8;
    uint end = at % 4 + BLOCK_BYTES;
    uint carried = 0;
    uint mask = 0xffffffffu << shift;
    for (uint k = 0; 4 * k < end; k++) {
        uint word = (assembled[k] << shift) | carried;
        if (k == end / 4) {
            mask = (1u << (end % 4 * 8)) - 1;
        }
        if (mask == 0xffffffffu) {
            dst[at / 4 + k] = word;
        } else {
            atomicAnd(dst[at / 4 + k], ~mask);
            atomicOr(dst[at / 4 + k], word);
        }
        carried = shift == 0 ? 0 : assembled[k] >> (32 - shift);
        mask = 0xffffffffu;
    }
}
