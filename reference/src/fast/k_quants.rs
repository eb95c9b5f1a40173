//! Fast decoders for the schemes of 256 integer codes under sub-scales.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, u8x16, u32x4};

use super::lanes::{
    affine, half, load16, load32, look_up, nibbles, pair, scaled, times, word16, word32,
};
use crate::tables::IQ4NL_VALUES;

#[inline(always)]
pub(crate) fn q2_k<S: Simd>(simd: S, block: &[u8; 84], out: &mut [f32; 256]) {
    let packed = load16(simd, block, 0);
    let scales = times(packed & 15, half(simd, block, 80));
    let offsets = times(packed >> 4, -half(simd, block, 82));
    for run in 0..2 {
        let mut codes = load32(simd, block, 16 + 32 * run);
        for n in 4 * run..4 * run + 4 {
            affine(out, n, codes & 3, pair(&scales, n), pair(&offsets, n));
            codes >>= 2;
        }
    }
}

#[inline(always)]
pub(crate) fn q3_k<S: Simd>(simd: S, block: &[u8; 110], out: &mut [f32; 256]) {
    let (a, b, top) = (word32(block, 96), word32(block, 100), word32(block, 104));
    let low = words(simd, [a, b, a >> 4, b >> 4]) & 15;
    let top = words(simd, [top << 4, top << 2, top, top >> 2]) & 48;
    let scales = times((low | top) - 32, half(simd, block, 108));
    let mut high = load32(simd, block, 0);
    for run in 0..2 {
        let mut low = load32(simd, block, 32 + 32 * run);
        for n in 4 * run..4 * run + 4 {
            scaled(out, n, (low & 3 | (high << 2) & 4) - 4, pair(&scales, n));
            low >>= 2;
            high >>= 1;
        }
    }
}

#[inline(always)]
pub(crate) fn q4_k<S: Simd>(simd: S, block: &[u8; 144], out: &mut [f32; 256]) {
    let groups = scales_then_offsets(simd, block);
    for n in [0, 2, 4, 6] {
        let packed = load32(simd, block, 16 + 16 * n);
        affine(out, n, packed & 15, [groups[n]; 2], [groups[8 + n]; 2]);
        affine(out, n + 1, packed >> 4, [groups[n + 1]; 2], [groups[9 + n]; 2]);
    }
}

#[inline(always)]
pub(crate) fn q5_k<S: Simd>(simd: S, block: &[u8; 176], out: &mut [f32; 256]) {
    let groups = scales_then_offsets(simd, block);
    let mut high = load32(simd, block, 16);
    for n in [0, 2, 4, 6] {
        let packed = load32(simd, block, 48 + 16 * n);
        affine(out, n, packed & 15 | (high << 4) & 16, [groups[n]; 2], [groups[8 + n]; 2]);
        affine(out, n + 1, packed >> 4 | (high << 3) & 16, [groups[n + 1]; 2], [groups[9 + n]; 2]);
        high >>= 2;
    }
}

/// The eight effective scales of a Q4_K or Q5_K block, then its eight negated minimums.
#[inline(always)]
fn scales_then_offsets<S: Simd>(simd: S, block: &[u8]) -> [f32; 16] {
    const SIX: u32 = 0x3f3f_3f3f;
    const LOW: u32 = 0x0f0f_0f0f;
    const TOP: u32 = 0x3030_3030;
    let (a, b, rest) = (word32(block, 4), word32(block, 8), word32(block, 12));
    let unpacked = [a & SIX, rest & LOW | a >> 2 & TOP, b & SIX, rest >> 4 & LOW | b >> 2 & TOP];
    let (d, dmin) = (half(simd, block, 0), half(simd, block, 2));
    times(words(simd, unpacked), f32x8::splat(simd, d).combine(-dmin))
}

#[inline(always)]
pub(crate) fn q6_k<S: Simd>(simd: S, block: &[u8; 210], out: &mut [f32; 256]) {
    let scales = times(load16(simd, block, 192), half(simd, block, 208));
    for n in [0, 4] {
        let (a, b) = (load32(simd, block, 16 * n), load32(simd, block, 16 * n + 32));
        let high = load32(simd, block, 128 + 8 * n);
        scaled(out, n, (a & 15 | (high << 4) & 48) - 32, pair(&scales, n));
        scaled(out, n + 1, (b & 15 | (high << 2) & 48) - 32, pair(&scales, n + 1));
        scaled(out, n + 2, (a >> 4 | high & 48) - 32, pair(&scales, n + 2));
        scaled(out, n + 3, (b >> 4 | (high >> 2) & 48) - 32, pair(&scales, n + 3));
    }
}

#[inline(always)]
pub(crate) fn iq4_xs<S: Simd>(simd: S, block: &[u8; 136], out: &mut [f32; 256]) {
    let (d, top, low) = (half(simd, block, 0), u32::from(word16(block, 2)), word32(block, 4));
    for n in 0..8 {
        let sub_scale = (low >> (4 * n) & 15 | (top >> (2 * n) & 3) << 4) as i32 - 32;
        let codes = look_up(IQ4NL_VALUES.values, nibbles(simd, block, 8 + 16 * n));
        scaled(out, n, codes, [d * sub_scale as f32; 2]);
    }
}

#[inline(always)]
fn words<S: Simd>(simd: S, words: [u32; 4]) -> u8x16<S> {
    u32x4::load_array(simd, words).bitcast()
}
