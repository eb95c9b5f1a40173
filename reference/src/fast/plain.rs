//! Fast decoders for the types of one element, as loops that the compiler vectorises.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::Path;

pub(crate) fn f32(_: Path, blocks: &[u8], out: &mut [f32]) {
    convert(blocks, out, f32::from_le_bytes);
}

pub(crate) fn bf16(_: Path, blocks: &[u8], out: &mut [f32]) {
    convert(blocks, out, |[low, high]| f32::from_le_bytes([0, 0, low, high]));
}

pub(crate) fn f8_e4m3(_: Path, blocks: &[u8], out: &mut [f32]) {
    convert(blocks, out, |[byte]| {
        let magnitude = match byte & 0x7f {
            0x7f => f32::NAN,
            subnormal @ ..8 => f32::from(subnormal) / 512.0,
            normal => f32::from_bits((u32::from(normal) << 20) + (120 << 23)),
        };
        f32::from_bits(magnitude.to_bits() | u32::from(byte & 0x80) << 24)
    });
}

pub(crate) fn i32(_: Path, blocks: &[u8], out: &mut [f32]) {
    convert(blocks, out, |bytes| i32::from_le_bytes(bytes) as f32);
}

pub(crate) fn f16(_: Path, blocks: &[u8], out: &mut [f32]) {
    // The input need not be aligned, so it goes through a buffer that is.
    const PIECE: usize = 256;
    let mut halves = [f16::ZERO; PIECE];
    for (blocks, out) in blocks.chunks(2 * PIECE).zip(out.chunks_mut(PIECE)) {
        convert(blocks, &mut halves, f16::from_le_bytes);
        halves[..out.len()].convert_to_f32_slice(out);
    }
}

fn convert<const N: usize, T>(blocks: &[u8], out: &mut [T], element: impl Fn([u8; N]) -> T) {
    for (out, &bytes) in out.iter_mut().zip(blocks.as_chunks().0) {
        *out = element(bytes);
    }
}
