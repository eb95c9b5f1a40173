//! Fast decoders for the schemes without sub-scales.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u32x4, u64x2};

use super::lanes::{
    affine, choose, half, load16, load32, look_up, nibbles, scaled, scaled_bytes, word32,
};
use crate::tables::{FP4_VALUES, IQ4NL_VALUES};

#[inline(always)]
pub(crate) fn q1_0<S: Simd>(simd: S, block: &[u8; 18], out: &mut [f32; 128]) {
    let d = half(simd, block, 0);
    for n in 0..4 {
        let codes =
            choose(word32(block, 2 + 4 * n), u8x32::splat(simd, 1), u8x32::splat(simd, 255));
        scaled(out, n, codes, [d; 2]);
    }
}

#[inline(always)]
pub(crate) fn q2_0<S: Simd>(simd: S, block: &[u8; 18], out: &mut [f32; 64]) {
    let (d, packed) = (half(simd, block, 0), load16(simd, block, 2));
    let (first, second) = packed.interleave(packed >> 4);
    for (n, pairs) in [first, second].into_iter().enumerate() {
        let (low, high) = pairs.interleave(pairs >> 2);
        scaled(out, n, (low.combine(high) & 3) - 1, [d; 2]);
    }
}

#[inline(always)]
pub(crate) fn q4_0<S: Simd>(simd: S, block: &[u8; 18], out: &mut [f32; 32]) {
    scaled(out, 0, nibbles(simd, block, 2) - 8, [half(simd, block, 0); 2]);
}

#[inline(always)]
pub(crate) fn q4_1<S: Simd>(simd: S, block: &[u8; 20], out: &mut [f32; 32]) {
    affine(out, 0, nibbles(simd, block, 4), [half(simd, block, 0); 2], [half(simd, block, 2); 2]);
}

#[inline(always)]
pub(crate) fn q5_0<S: Simd>(simd: S, block: &[u8; 22], out: &mut [f32; 32]) {
    let low = nibbles(simd, block, 6);
    scaled(out, 0, choose(word32(block, 2), low, low - 16), [half(simd, block, 0); 2]);
}

#[inline(always)]
pub(crate) fn q5_1<S: Simd>(simd: S, block: &[u8; 24], out: &mut [f32; 32]) {
    let low = nibbles(simd, block, 8);
    let codes = choose(word32(block, 4), low + 16, low);
    affine(out, 0, codes, [half(simd, block, 0); 2], [half(simd, block, 2); 2]);
}

#[inline(always)]
pub(crate) fn q8_0<S: Simd>(simd: S, block: &[u8; 34], out: &mut [f32; 32]) {
    scaled_bytes(simd, out, 0, &block[2..], [half(simd, block, 0); 2]);
}

#[inline(always)]
pub(crate) fn q8_1<S: Simd>(simd: S, block: &[u8; 36], out: &mut [f32; 32]) {
    scaled_bytes(simd, out, 0, &block[4..], [half(simd, block, 0); 2]);
}

#[inline(always)]
pub(crate) fn q8_k<S: Simd>(simd: S, block: &[u8; 292], out: &mut [f32; 256]) {
    let d = f32::from_bits(word32(block, 0));
    for n in 0..8 {
        scaled_bytes(simd, out, n, &block[4 + 32 * n..], [d; 2]);
    }
}

#[inline(always)]
pub(crate) fn iq4_nl<S: Simd>(simd: S, block: &[u8; 18], out: &mut [f32; 32]) {
    let codes = look_up(IQ4NL_VALUES.values, nibbles(simd, block, 2));
    scaled(out, 0, codes, [half(simd, block, 0); 2]);
}

#[inline(always)]
pub(crate) fn tq1_0<S: Simd>(simd: S, block: &[u8; 54], out: &mut [f32; 256]) {
    // Tripling a fraction of 256, with wrap-around, brings its next digit to the front.
    let d = half(simd, block, 52);
    let mut fractions = load32(simd, block, 0);
    for n in 0..5 {
        scaled(out, n, first_digit(fractions), [d; 2]);
        fractions = fractions + fractions + fractions;
    }
    let rest = load16(simd, block, 32);
    let powers = u8x16::load_array(simd, [1, 1, 1, 1, 3, 3, 3, 3, 9, 9, 9, 9, 27, 27, 27, 27]);
    let last = u32x4::splat(simd, word32(block, 48)).bitcast::<u8x16<S>>() * powers;
    scaled(out, 5, first_digit(rest.combine(rest * 3)), [d; 2]);
    scaled(out, 6, first_digit((rest * 9).combine(rest * 27)), [d; 2]);
    scaled(out, 7, first_digit((rest * 81).combine(last)), [d; 2]);
}

/// Which third of 256 each lane is in, as -1, 0 or 1.
#[inline(always)]
fn first_digit<S: Simd>(fractions: u8x32<S>) -> u8x32<S> {
    fractions.saturating_sub(170).min(1) + fractions.saturating_sub(85).min(1) - 1
}

#[inline(always)]
pub(crate) fn tq2_0<S: Simd>(simd: S, block: &[u8; 66], out: &mut [f32; 256]) {
    let d = half(simd, block, 64);
    for run in 0..2 {
        let mut packed = load32(simd, block, 32 * run);
        for n in 0..4 {
            scaled(out, 4 * run + n, (packed & 3) - 1, [d; 2]);
            packed >>= 2;
        }
    }
}

#[inline(always)]
pub(crate) fn mxfp4<S: Simd>(simd: S, block: &[u8; 17], out: &mut [f32; 32]) {
    let e = u32::from(block[0]);
    let scale = f32::from_bits(if e < 2 { 1 << (21 + e) } else { (e - 1) << 23 });
    scaled(out, 0, look_up(FP4_VALUES.values, nibbles(simd, block, 1)), [scale; 2]);
}

#[inline(always)]
pub(crate) fn nvfp4<S: Simd>(simd: S, block: &[u8; 36], out: &mut [f32; 64]) {
    for n in 0..2 {
        let packed = load16(simd, block, 4 + 16 * n);
        let (first, second) =
            packed.bitcast::<u64x2<S>>().interleave((packed >> 4).bitcast::<u64x2<S>>());
        let codes = first.combine(second).bitcast::<u8x32<S>>() & 15;
        let scales = [UE4M3[usize::from(block[2 * n])], UE4M3[usize::from(block[2 * n + 1])]];
        scaled(out, n, look_up(FP4_VALUES.values, codes), scales);
    }
}

/// NVFP4's scale for each byte.
static UE4M3: [f32; 256] = {
    let mut scales = [0.0; 256];
    let mut byte = 0;
    while byte < scales.len() {
        let bits = byte as u32 & 0x7f;
        scales[byte] = if bits < 8 {
            bits as f32 / 1024.0
        } else {
            f32::from_bits((bits << 20) + (119 << 23))
        };
        byte += 1;
    }
    scales[0x7f] = 0.0;
    scales
};
