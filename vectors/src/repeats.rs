//! Equal neighbours, which random blocks never have, and which tempt a kernel to take a short cut.

use qconform_reference::Scheme;

use crate::anatomy::Anatomy;
use crate::draw::Key;

/// Makes parts of each block equal to one another or to the block before. Scales are only copied
/// all together or made zero, so results that were exact stay exact.
pub fn make_repetitive(scheme: &'static Scheme, seed: u64, blocks: &mut [u8]) {
    let anatomy = Anatomy::of(scheme);
    let mut draw = Key::new(seed, scheme, "repeats").stream(0);
    let payload = [&anatomy.sub_scales[..], &anatomy.codes, &anatomy.signs].concat();
    let families = anatomy.families(&payload);
    let mut previous = blocks[..scheme.block_bytes].to_vec();
    for block in blocks.chunks_exact_mut(scheme.block_bytes) {
        if draw.coin() {
            anatomy.scales.iter().for_each(|scale| scale.set(block, scale.get(&previous)));
        }
        for family in &families {
            let values = family.iter().map(|&place| &scheme.values()[place]);
            let first = scheme.values()[family[0]].get(block);
            match draw.below(4) {
                0 => values.for_each(|value| value.set(block, value.get(&previous))),
                1 => values.for_each(|value| value.set(block, first)),
                _ => {}
            }
        }
        previous.copy_from_slice(block);
        for scale in anatomy.scales.iter().filter(|scale| scale.number(0) == 0.0) {
            if draw.below(8) == 0 {
                scale.set(block, 0);
            }
        }
        scheme.derive(block);
    }
}
