// Assembles a block in private memory, and then writes it at any byte of `dst`, an array of atomics.
#include "narrow.wgsl"

// With room for the further word that the block reaches when it starts within one.
var<private> assembled: array<u32, BLOCK_BYTES / 4 + 2>;

// Sets up to four bytes from byte `at` of the block. The value has no bit beyond its field.
fn put(at: u32, value: u32) {
    let shift = at % 4 * 8;
    assembled[at / 4] |= value << shift;
    if (shift != 0) {
        assembled[at / 4 + 1] |= value >> (32 - shift);
    }
}

fn put_f16(at: u32, value: f32) {
    put(at, narrow_f16(bitcast<u32>(value)));
}

// The first and last words can hold bytes of other blocks, which other invocations are writing or
// which must stay as they are. So a word that is not wholly this block's changes atomically.
fn write_block(at: u32) {
    let shift = at % 4 * 8;
    let end = at % 4 + BLOCK_BYTES;
    var carried = 0u;
    var mask = 0xffffffffu << shift;
    for (var k = 0u; 4 * k < end; k++) {
        let word = (assembled[k] << shift) | carried;
        if (k == end / 4) {
            mask = (1u << (end % 4 * 8)) - 1;
        }
        if (mask == 0xffffffffu) {
            atomicStore(&dst[at / 4 + k], word);
        } else {
            atomicAnd(&dst[at / 4 + k], ~mask);
            atomicOr(&dst[at / 4 + k], word);
        }
        carried = select(assembled[k] >> (32 - shift), 0u, shift == 0);
        mask = 0xffffffffu;
    }
}
