//! Scales that kernels get wrong, mixed in among usual ones.
//!
//! The suites send such scales in a few shapes only. A kernel with a path for whole tiles, for gaps
//! or for a single token has a second copy of its decoding there, and that copy must meet them too.

use qconform_reference::Scheme;

use crate::anatomy::Anatomy;
use crate::draw::{Draw, Key};
use crate::narrow::{has_f16_subnormals, make_f16_subnormal};

/// The greatest exponent of a number that is subnormal in f16.
const F16_SUBNORMAL_EXPONENT: i32 = -15;

/// Gives about half of the blocks subnormal scales. In a scheme with a minimum, one block in eight
/// gets a first scale of zero, and often codes of zero, as a quantiser gives to equal weights. One in
/// eight starts from the scales of the first block, so that equal scales meet at any distance.
///
/// With `in_f16`, the blocks must be exact in f16 arithmetic, and they stay so.
pub fn make_awkward(scheme: &'static Scheme, seed: u64, in_f16: bool, blocks: &mut [u8]) {
    let anatomy = Anatomy::of(scheme);
    let mut draw = Key::new(seed, scheme, "awkward").stream(0);
    let shared: Vec<_> = anatomy.scales.iter().map(|scale| scale.get(blocks)).collect();
    for block in blocks.chunks_exact_mut(scheme.block_bytes) {
        if scheme.is_quantised() && draw.bits(3) == 0 {
            anatomy.scales.iter().zip(&shared).for_each(|(scale, raw)| scale.set(block, *raw));
        }
        match draw.coin() {
            true if !in_f16 => {
                for scale in anatomy.scales {
                    scale.set(block, anatomy.format.without_exponent(scale.get(block)));
                }
            }
            true if has_f16_subnormals(scheme) => make_f16_subnormal(scheme, block),
            _ => {}
        }
        finish(anatomy, &mut draw, block);
    }
}

/// The same for rows whose scales are powers of two. All the scales of a row move by one factor, so
/// a sum that was exact stays exact.
pub fn make_rows_awkward(scheme: &'static Scheme, seed: u64, row_blocks: usize, blocks: &mut [u8]) {
    let anatomy @ Anatomy { scales, format, .. } = Anatomy::of(scheme);
    let mut draw = Key::new(seed, scheme, "awkward rows").stream(0);
    let top = (format.exponents.start() - 1).max(F16_SUBNORMAL_EXPONENT);
    for row in blocks.chunks_exact_mut(row_blocks * scheme.block_bytes) {
        let blocks = row.chunks_exact(scheme.block_bytes);
        let exponents =
            blocks.flat_map(|block| scales.iter().map(|scale| format.exponent(scale.get(block))));
        let (least, most) = exponents
            .fold((i32::MAX, i32::MIN), |(least, most), own| (least.min(own), most.max(own)));
        let is_moved = draw.coin() && least + top - most >= format.least_exponent();
        for block in row.chunks_exact_mut(scheme.block_bytes) {
            for scale in scales.iter().filter(|_| is_moved) {
                let raw = scale.get(block);
                scale.set(
                    block,
                    format.compose(scale.number(raw) < 0.0, format.exponent(raw) + top - most, 0),
                );
            }
            finish(anatomy, &mut draw, block);
        }
    }
}

fn finish(anatomy: &Anatomy, draw: &mut Draw, block: &mut [u8]) {
    if anatomy.window.is_some() && draw.bits(3) == 0 {
        anatomy.scales[0].set(block, 0);
        if draw.coin() {
            anatomy.codes.iter().for_each(|&code| anatomy.scheme.values()[code].set(block, 0));
        }
    }
    anatomy.scheme.derive(block);
}
