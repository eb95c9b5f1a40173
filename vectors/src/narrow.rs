//! Rewrites blocks so that arithmetic on them needs fewer significant bits.

use std::ops::RangeInclusive;

use qconform_reference::Scheme;

use crate::anatomy::{Anatomy, overlap};

/// Every whole number up to this is an f16.
pub(crate) const F16_SPAN: u32 = 1 << 11;

/// The exponents of the subnormal scales that f16 arithmetic is sent. There is room below for a
/// kernel that divides a scale by 256, or by 64 if it has a sub-scale, in place of shifting its codes.
pub(crate) fn f16_subnormal_exponents(anatomy: &Anatomy) -> RangeInclusive<i32> {
    if anatomy.sub_scales.is_empty() { -16..=-15 } else { -18..=-15 }
}

/// Rewrites scales, and sub-scales if need be, so that a kernel which computes in f16 never rounds,
/// overflows or meets a subnormal, in whatever form it evaluates an element. Codes are kept, and so
/// are zero scales.
pub fn make_f16_exact(scheme: &'static Scheme, blocks: &mut [u8]) {
    let anatomy = Anatomy::of(scheme);
    // With no minimum to add, a sub-scale's factors of two only move the exponent.
    let cost = if anatomy.window.is_some() { f64::abs } else { odd_part };
    let weight = shrink_sub_scales(anatomy, blocks, F16_SPAN, cost);
    // Every term is then a whole number of units below 2^bits * weight, which is at most 2^11.
    let bits = (F16_SPAN / weight).ilog2().max(1);
    let wanted = if scheme.is_quantised() {
        // A weight's unit is at least an eighth of the scale's last bit. The top leaves room for
        // kernels that halve last.
        bits as i32 - 12..=13 - scheme.max_weight().next_power_of_two().ilog2() as i32
    } else {
        -14..=15
    };
    let (low, high) = overlap(&wanted, &anatomy.format.exponents).into_inner();
    for block in blocks.chunks_exact_mut(scheme.block_bytes) {
        let mut shared = None;
        for scale in anatomy.scales {
            let number = scale.number(scale.get(block));
            if number == 0.0 && anatomy.format.is_judged(scale.get(block)) {
                continue;
            }
            let pattern = number.to_bits();
            let own = (pattern >> 52 & 0x7ff) as i32 - 1023;
            let own = low + (own - low).rem_euclid(high - low + 1);
            // An affine pair must share its unit.
            let exponent = if anatomy.window.is_some() { *shared.get_or_insert(own) } else { own };
            let fraction = (pattern >> 20) as u32 & !(u32::MAX >> (bits - 1));
            scale.set(block, anatomy.format.compose(number < 0.0, exponent, fraction));
        }
        scheme.derive(block);
    }
}

/// Whether a scale of the scheme can be a number that is subnormal in f16.
pub fn has_f16_subnormals(scheme: &'static Scheme) -> bool {
    let anatomy = Anatomy::of(scheme);
    anatomy.format.least_exponent() <= *f16_subnormal_exponents(anatomy).start()
}

/// As [`make_f16_exact`], but every scale becomes a power of two that is subnormal in f16.
pub fn make_f16_subnormal(scheme: &'static Scheme, blocks: &mut [u8]) {
    make_f16_exact(scheme, blocks);
    let anatomy = Anatomy::of(scheme);
    let exponents = f16_subnormal_exponents(anatomy).cycle();
    for (exponent, block) in exponents.zip(blocks.chunks_exact_mut(scheme.block_bytes)) {
        for scale in anatomy.scales {
            let is_negative = scale.number(scale.get(block)) < 0.0;
            scale.set(block, anatomy.format.compose(is_negative, exponent, 0));
        }
        scheme.derive(block);
    }
}

fn odd_part(number: f64) -> f64 {
    let mut size = number.abs();
    while size > 0.0 && size % 2.0 == 0.0 {
        size /= 2.0;
    }
    size
}

/// Replaces the sub-scales that would take [`Scheme::max_weight`] over `wanted`, as far as the scheme
/// allows, and returns the largest weight that is left. A sub-scale weighs in at `cost` of its number.
/// A plain element is all scale, of weight one.
pub(crate) fn shrink_sub_scales(
    anatomy: &Anatomy,
    blocks: &mut [u8],
    wanted: u32,
    cost: fn(f64) -> f64,
) -> u32 {
    let scheme = anatomy.scheme;
    let weight = if scheme.is_quantised() { scheme.max_weight() } else { 1 };
    if weight <= wanted || anatomy.sub_scales.is_empty() {
        return weight;
    }
    let mut left = 1;
    for family in anatomy.families(&anatomy.sub_scales) {
        let first = &scheme.values()[family[0]];
        let sizes: Vec<_> = (0..1 << first.width()).map(|raw| first.number(raw).abs()).collect();
        let largest = sizes.iter().copied().fold(0.0, f64::max);
        let weights: Vec<_> = sizes
            .iter()
            .map(|size| (f64::from(weight) * cost(*size) / largest).ceil() as u32)
            .collect();
        let lightest = weights.iter().copied().filter(|&weight| weight > 0).fold(weight, u32::min);
        let fits = |raw: usize| weights[raw] <= wanted.max(lightest);
        let small: Vec<_> = (0..weights.len()).filter(|&raw| fits(raw)).collect();
        left = small.iter().map(|&raw| weights[raw]).fold(left, u32::max);
        for block in blocks.chunks_exact_mut(scheme.block_bytes) {
            for sub_scale in family.iter().map(|&place| &scheme.values()[place]) {
                let raw = sub_scale.get(block) as usize;
                if !fits(raw) {
                    sub_scale.set(block, small[raw % small.len()] as u32);
                }
            }
        }
    }
    left
}
