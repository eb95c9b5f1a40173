//! The steps that the fast decoders share. Each unpacks 32 codes at a time into signed bytes, and
//! hands them to [`scaled`] or [`affine`] with a scale for each 16.

use std::hint::black_box;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i8x16, mask8x32, u8x16, u8x32};
use half::f16;

/// The `N` bytes from `at`.
#[inline(always)]
pub(super) fn bytes<const N: usize>(block: &[u8], at: usize) -> [u8; N] {
    *block[at..].first_chunk().expect("a decoder reads inside its block")
}

#[inline(always)]
pub(super) fn word16(block: &[u8], at: usize) -> u16 {
    u16::from_le_bytes(bytes(block, at))
}

#[inline(always)]
pub(super) fn word32(block: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytes(block, at))
}

#[inline(always)]
pub(super) fn load16<S: Simd>(simd: S, block: &[u8], at: usize) -> u8x16<S> {
    u8x16::load_array(simd, bytes(block, at))
}

#[inline(always)]
pub(super) fn load32<S: Simd>(simd: S, block: &[u8], at: usize) -> u8x32<S> {
    u8x32::load_array(simd, bytes(block, at))
}

/// The f16 at `at`.
#[inline(always)]
pub(super) fn half<S: Simd>(simd: S, block: &[u8], at: usize) -> f32 {
    widen_half(simd, word16(block, at))
}

#[inline(always)]
pub(super) fn widen_half<S: Simd>(simd: S, bits: u16) -> f32 {
    match simd.level() {
        // `half` would ask the processor about F16C again on every call.
        #[cfg(target_arch = "x86_64")]
        level if let Some(avx2) = level.as_avx2() => widen_half_f16c(avx2, bits),
        _ => f16::from_bits(bits).to_f32_const(),
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn widen_half_f16c(avx2: Avx2, bits: u16) -> f32 {
        use std::arch::x86_64::{_mm_cvtph_ps, _mm_cvtsi32_si128, _mm_cvtss_f32};
        // Left to itself, the compiler inserts the bits into the last block's register, and each
        // block then waits for the one before.
        _mm_cvtss_f32(black_box(_mm_cvtph_ps(_mm_cvtsi32_si128(bits.into()))))
    }
);

/// The low nibbles of the 16 bytes at `at`, then their high nibbles.
#[inline(always)]
pub(super) fn nibbles<S: Simd>(simd: S, block: &[u8], at: usize) -> u8x32<S> {
    let packed = load16(simd, block, at);
    packed.combine(packed >> 4) & 15
}

/// Lane `n` from `set` if bit `n` of `bits` is set, and otherwise from `clear`.
#[inline(always)]
pub(super) fn choose<S: Simd>(bits: u32, set: u8x32<S>, clear: u8x32<S>) -> u8x32<S> {
    mask8x32::from_bitmask(set.simd, bits.into()).select(set, clear)
}

/// Each 4-bit code's value in a table of sixteen.
#[inline(always)]
pub(super) fn look_up<S: Simd>(table: &[i8], codes: u8x32<S>) -> u8x32<S> {
    let table = load16(codes.simd, bytemuck::cast_slice(table), 0);
    u8x32::block_splat(table).swizzle_dyn_within_blocks(codes)
}

/// Sixteen signed bytes as floats. Widening them as they are loaded takes one instruction for each
/// vector, and from a register several slow shuffles, so callers keep them in memory by `black_box`.
#[inline(always)]
fn floats<S: Simd>(simd: S, codes: &[u8]) -> f32x16<S> {
    f32x16::from_fn(simd, |i| (codes[i] as i8).into())
}

/// Sixteen signed sub-scales, each multiplied by `d`.
#[inline(always)]
pub(super) fn times<S: Simd>(sub_scales: u8x16<S>, d: impl SimdInto<f32x16<S>, S>) -> [f32; 16] {
    // These are widened in registers: put together from words, they would be slow to load again.
    let (low, high) = sub_scales.bitcast::<i8x16<S>>().widen();
    let (low, high) = low.combine(high).widen();
    let scales = f32x16::float_from(low.combine(high)) * d.simd_into(sub_scales.simd);
    black_box(scales.to_array())
}

/// Writes group `n` of 32 elements: code * scale.
#[inline(always)]
pub(super) fn scaled<S: Simd>(out: &mut [f32], n: usize, codes: u8x32<S>, scales: [f32; 2]) {
    scaled_bytes(codes.simd, out, n, black_box(codes).as_slice(), scales);
}

/// As [`scaled`], for codes that a block stores as signed bytes.
#[inline(always)]
pub(super) fn scaled_bytes<S: Simd>(
    simd: S,
    out: &mut [f32],
    n: usize,
    codes: &[u8],
    scales: [f32; 2],
) {
    (floats(simd, codes) * scales[0]).store_slice(&mut out[32 * n..][..16]);
    (floats(simd, &codes[16..]) * scales[1]).store_slice(&mut out[32 * n + 16..][..16]);
}

/// Writes group `n` of 32 elements: code * scale + offset. The product is exact, so it makes no
/// difference whether the path fuses the two steps.
#[inline(always)]
pub(super) fn affine<S: Simd>(
    out: &mut [f32],
    n: usize,
    codes: u8x32<S>,
    scales: [f32; 2],
    offsets: [f32; 2],
) {
    let (simd, codes) = (codes.simd, black_box(codes));
    let (low, high) = (floats(simd, codes.as_slice()), floats(simd, &codes.as_slice()[16..]));
    low.mul_add(scales[0], offsets[0]).store_slice(&mut out[32 * n..][..16]);
    high.mul_add(scales[1], offsets[1]).store_slice(&mut out[32 * n + 16..][..16]);
}

/// The two scales of group `n`, from one for each 16 elements.
#[inline(always)]
pub(super) fn pair(scales: &[f32; 16], n: usize) -> [f32; 2] {
    [scales[2 * n], scales[2 * n + 1]]
}
