//! The number types that a kernel can write.

use half::{bf16, f16};

use crate::ScaleFormat;

/// The type of a kernel's results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Output {
    /// IEEE binary32.
    #[default]
    F32,
    /// IEEE binary16.
    F16,
    /// The upper half of an IEEE binary32.
    Bf16,
    /// A signed 32-bit integer.
    I32,
}

impl Output {
    /// Every type.
    pub const ALL: [Self; 4] = [Self::F32, Self::F16, Self::Bf16, Self::I32];

    /// The type of this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|output| output.name().eq_ignore_ascii_case(name))
    }

    /// The name, which is also that of the plain scheme with the same bits.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::I32 => "i32",
        }
    }

    /// Bytes in one result.
    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    /// The bits of result `index` in a little-endian buffer.
    #[inline]
    pub fn read(self, buffer: &[u8], index: usize) -> u32 {
        match self {
            Self::F32 | Self::I32 => u32::from_le_bytes(buffer.as_chunks().0[index]),
            Self::F16 | Self::Bf16 => u16::from_le_bytes(buffer.as_chunks().0[index]).into(),
        }
    }

    /// The number that `bits` stands for.
    #[inline]
    pub fn to_f64(self, bits: u32) -> f64 {
        match self {
            Self::F32 => ScaleFormat::F32.number(bits),
            Self::F16 => ScaleFormat::F16.number(bits),
            Self::Bf16 => ScaleFormat::Bf16.number(bits),
            Self::I32 => (bits as i32).into(),
        }
    }

    /// The bits of the nearest float, ties to even; every NaN gives the same bits. For `I32` the
    /// fraction is dropped, as the conversion of every kernel language does.
    #[inline]
    pub fn nearest(self, number: f64) -> u32 {
        match self {
            Self::I32 => number as i32 as u32,
            Self::F32 if number.is_nan() => 0x7fc0_0000,
            Self::F16 if number.is_nan() => 0x7e00,
            Self::Bf16 if number.is_nan() => 0x7fc0,
            Self::F32 => (number as f32).to_bits(),
            Self::F16 => f16::from_f32_const(round_to_odd(number)).to_bits().into(),
            Self::Bf16 => bf16::from_f32(round_to_odd(number)).to_bits().into(),
        }
    }

    /// The largest magnitude that converts to this type without overflow.
    #[inline]
    pub(crate) fn largest(self) -> f32 {
        match self {
            Self::F32 => f32::MAX,
            Self::F16 => f16::MAX.to_f32_const(),
            Self::Bf16 => bf16::MAX.to_f32_const(),
            Self::I32 => (i32::MAX as f32).next_down(),
        }
    }
}

/// Narrows to f32 so that a second, coarser rounding gives what one direct rounding would.
#[inline]
fn round_to_odd(number: f64) -> f32 {
    let nearest = number as f32;
    if f64::from(nearest) == number || nearest.to_bits() % 2 == 1 {
        nearest
    } else if f64::from(nearest) < number {
        nearest.next_up()
    } else {
        nearest.next_down()
    }
}
