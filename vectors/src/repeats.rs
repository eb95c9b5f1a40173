//! Equal neighbours, which random blocks never have, and which tempt a kernel to take a short cut.

use std::ops::Range;

use qconform_reference::{Role, Scheme};

use crate::anatomy::{Anatomy, raw_for};
use crate::draw::{Draw, Key};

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
        match draw.below(8) {
            0 | 1 => {
                let word = any_word(scheme, &mut draw);
                block[..word.start].copy_from_slice(&previous[..word.start]);
                block[word.end..].copy_from_slice(&previous[word.end..]);
                anatomy.scales.iter().for_each(|scale| scale.set(block, scale.get(&previous)));
            }
            2 => {
                let own = block.to_vec();
                block[any_word(scheme, &mut draw)].fill(0);
                anatomy.scales.iter().for_each(|scale| scale.set(block, scale.get(&own)));
            }
            _ => families
                .iter()
                .for_each(|family| level(scheme, family, &previous, &mut draw, block)),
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

/// Makes some of a family's values equal to those of the block before, to one another, or to zero.
/// It takes all of them, or one half or quarter, since a short cut may look at no more.
fn level(scheme: &Scheme, family: &[usize], previous: &[u8], draw: &mut Draw, block: &mut [u8]) {
    let len = family.len().div_ceil([1, 1, 2, 2, 4][draw.below(5)]);
    let part = &family[len * draw.below(family.len() / len)..][..len];
    let values = part.iter().map(|&place| &scheme.values()[place]);
    let first = &scheme.values()[part[0]];
    let raw = match draw.below(5) {
        0 => return values.for_each(|value| value.set(block, value.get(previous))),
        1 => first.get(block),
        2 if first.role != Role::Entry => raw_for(first, 0.0).unwrap_or_default(),
        _ => return,
    };
    values.for_each(|value| value.set(block, raw));
}

/// Up to four bytes of one field, which a kernel may load and test as one.
fn any_word(scheme: &Scheme, draw: &mut Draw) -> Range<usize> {
    let field = &scheme.fields[draw.below(scheme.fields.len())];
    let start = field.offset + 4 * draw.below(field.size.div_ceil(4));
    start..(start + 4).min(field.offset + field.size)
}
