//! Fast decoders for the schemes whose elements come from a grid.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u32x8, u64x2, u64x4};

use super::lanes::{bytes, choose, half, pair, scaled, times, widen_half, word16, word32};
use crate::tables::{IQ1S_GRID, IQ2S_GRID, IQ2XS_GRID, IQ2XXS_GRID, IQ3S_GRID, IQ3XXS_GRID, Table};

#[inline(always)]
pub(crate) fn iq1_s<S: Simd>(simd: S, block: &[u8; 50], out: &mut [f32; 256]) {
    // Counted in eighths, the shifted entries are integers.
    let d = half(simd, block, 0) / 8.0;
    for n in 0..8 {
        let high = usize::from(word16(block, 34 + 2 * n));
        let entry = |g: usize| usize::from(block[2 + 4 * n + g]) | (high >> (3 * g) & 7) << 8;
        let shift = if high >> 15 == 1 { u8::MAX } else { 1 };
        let codes = (eights(simd, &IQ1S_GRID, entry) << 3) + shift;
        scaled(out, n, codes, [d * (high >> 11 & 14 | 1) as f32; 2]);
    }
}

#[inline(always)]
pub(crate) fn iq1_m<S: Simd>(simd: S, block: &[u8; 56], out: &mut [f32; 256]) {
    let packed = u64::from_le_bytes(bytes(block, 48));
    let d = packed >> 12 & 0xf | packed >> 24 & 0xf0 | packed >> 36 & 0xf00 | packed >> 48 & 0xf000;
    let d = widen_half(simd, d as u16) / 8.0;
    let shift_bits = u64x4::load_array(simd, [1 << 3, 1 << 7, 1 << 11, 1 << 15]);
    for n in 0..8 {
        let high = usize::from(word16(block, 32 + 2 * n));
        let entry = |g: usize| usize::from(block[4 * n + g]) | (high >> (4 * g) & 7) << 8;
        let is_plus = (shift_bits & high as u64).simd_eq(0);
        let shifts =
            is_plus.select(u64x4::splat(simd, u64::MAX / 255), u64x4::splat(simd, u64::MAX));
        let codes = (eights(simd, &IQ1S_GRID, entry) << 3) + shifts.bitcast::<u8x32<S>>();
        let two = (packed >> (16 * (n / 2) + 6 * (n % 2))) as u32;
        scaled(out, n, codes, [d * (two << 1 & 14 | 1) as f32, d * (two >> 2 & 14 | 1) as f32]);
    }
}

#[inline(always)]
pub(crate) fn iq2_xxs<S: Simd>(simd: S, block: &[u8; 66], out: &mut [f32; 256]) {
    let d = half(simd, block, 0) / 8.0;
    for n in 0..8 {
        let aux = word32(block, 6 + 8 * n);
        let magnitudes = eights(simd, &IQ2XXS_GRID, |g| block[2 + 8 * n + g].into());
        let codes = signed(magnitudes, even_signs(|g| aux >> (7 * g)));
        scaled(out, n, codes, [d * (aux >> 27 | 1) as f32; 2]);
    }
}

#[inline(always)]
pub(crate) fn iq2_xs<S: Simd>(simd: S, block: &[u8; 74], out: &mut [f32; 256]) {
    let scales = odd_scales(simd, bytes(block, 66), half(simd, block, 0) / 8.0);
    for n in 0..8 {
        let word = |g: usize| word16(block, 2 + 8 * n + 2 * g);
        let magnitudes = eights(simd, &IQ2XS_GRID, |g| usize::from(word(g) & 511));
        let codes = signed(magnitudes, even_signs(|g| u32::from(word(g) >> 9)));
        scaled(out, n, codes, pair(&scales, n));
    }
}

#[inline(always)]
pub(crate) fn iq2_s<S: Simd>(simd: S, block: &[u8; 82], out: &mut [f32; 256]) {
    let scales = odd_scales(simd, bytes(block, 74), half(simd, block, 0) / 8.0);
    for n in 0..8 {
        let high = usize::from(block[66 + n]);
        let entry = |g: usize| usize::from(block[2 + 4 * n + g]) | (high >> (2 * g) & 3) << 8;
        let codes = signed(eights(simd, &IQ2S_GRID, entry), word32(block, 34 + 4 * n));
        scaled(out, n, codes, pair(&scales, n));
    }
}

#[inline(always)]
pub(crate) fn iq3_xxs<S: Simd>(simd: S, block: &[u8; 98], out: &mut [f32; 256]) {
    let d = half(simd, block, 0) / 4.0;
    for n in 0..8 {
        let aux = word32(block, 66 + 4 * n);
        let magnitudes = fours(simd, &IQ3XXS_GRID, |g| block[2 + 8 * n + g].into());
        let codes = signed(magnitudes, even_signs(|g| aux >> (7 * g)));
        scaled(out, n, codes, [d * (aux >> 27 | 1) as f32; 2]);
    }
}

#[inline(always)]
pub(crate) fn iq3_s<S: Simd>(simd: S, block: &[u8; 110], out: &mut [f32; 256]) {
    let scales =
        odd_scales(simd, u64::from(word32(block, 106)).to_le_bytes(), half(simd, block, 0));
    for n in 0..8 {
        let high = usize::from(block[66 + n]);
        let entry = |g: usize| usize::from(block[2 + 8 * n + g]) | (high >> g & 1) << 8;
        let codes = signed(fours(simd, &IQ3S_GRID, entry), word32(block, 74 + 4 * n));
        scaled(out, n, codes, [scales[n]; 2]);
    }
}

/// Four entries of a grid of eights.
#[inline(always)]
fn eights<S: Simd>(simd: S, grid: &Table, entry: impl Fn(usize) -> usize) -> u8x32<S> {
    let entries = bytemuck::cast_slice::<i8, u8>(grid.values).as_chunks().0;
    u64x4::from_fn(simd, |g| u64::from_ne_bytes(entries[entry(g)])).bitcast()
}

/// Eight entries of a grid of fours.
#[inline(always)]
fn fours<S: Simd>(simd: S, grid: &Table, entry: impl Fn(usize) -> usize) -> u8x32<S> {
    let entries = bytemuck::cast_slice::<i8, u8>(grid.values).as_chunks().0;
    u32x8::from_fn(simd, |g| u32::from_ne_bytes(entries[entry(g)])).bitcast()
}

/// No magnitude is zero, so negating the integer gives the sign that negating the product would.
#[inline(always)]
fn signed<S: Simd>(magnitudes: u8x32<S>, signs: u32) -> u8x32<S> {
    choose(signs, !magnitudes + 1, magnitudes)
}

/// The 32 sign bits of four codes, each taken from the low seven bits of `code(g)`.
#[inline(always)]
fn even_signs(code: impl Fn(usize) -> u32) -> u32 {
    let stored = (0..4).fold(0, |stored, g| stored | (code(g) & 127) << (8 * g));
    let mut parity = stored ^ stored >> 4;
    parity ^= parity >> 2;
    parity ^= parity >> 1;
    stored | (parity & 0x0101_0101) << 7
}

/// `d * (2a + 1)` for each of sixteen nibbles `a`.
#[inline(always)]
fn odd_scales<S: Simd>(simd: S, nibbles: [u8; 8], d: f32) -> [f32; 16] {
    let packed: u8x16<S> = u64x2::splat(simd, u64::from_ne_bytes(nibbles)).bitcast();
    times((packed << 1).zip_low(packed >> 3) & 30 | 1, d)
}
