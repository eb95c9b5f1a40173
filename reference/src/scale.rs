//! The number formats that scales are stored in, and which of their bit patterns are judged.

use half::{bf16, f16};

/// How a scale's bits are read. The element of a plain float type counts as its own scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScaleFormat {
    /// IEEE binary16.
    F16,
    /// The upper half of an IEEE binary32.
    Bf16,
    /// IEEE binary32.
    F32,
    /// IEEE binary32 that codes multiply, as in Q8_K: from 2^120, products may overflow.
    BoundedF32,
    /// MXFP4's exponent byte `e`, read as 2^(e - 128) because the codebook is doubled.
    E8m0,
    /// NVFP4's unsigned E4M3 byte, halved because the codebook is doubled.
    Ue4m3,
}

/// The kinds of scale that devices treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ScaleClass {
    /// Either zero.
    Zero,
    /// Below the format's smallest normal number (for E8M0, below that of an f32).
    Subnormal,
    /// An ordinary number.
    Normal,
    /// Infinite, NaN, or so large or so disputed that no result is right or wrong.
    Undefined,
}

impl ScaleFormat {
    /// The format's name, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 | Self::BoundedF32 => "f32",
            Self::E8m0 => "e8m0",
            Self::Ue4m3 => "ue4m3",
        }
    }

    pub(crate) fn is_signed(self) -> bool {
        !matches!(self, Self::E8m0 | Self::Ue4m3)
    }

    /// The number that the formula multiplies by.
    #[inline]
    pub fn number(self, raw: u32) -> f64 {
        match self {
            Self::F16 => f16::from_bits(raw as u16).to_f32_const().into(),
            Self::Bf16 => bf16::from_bits(raw as u16).to_f32().into(),
            Self::F32 | Self::BoundedF32 => f32::from_bits(raw).into(),
            Self::E8m0 => power_of_two(raw as i32 - 128),
            // E4M3's NaN, which ggml reads as zero. It ignores bit 7 only after this test.
            Self::Ue4m3 if raw == 0x7f => 0.0,
            Self::Ue4m3 => match (raw >> 3 & 15, raw & 7) {
                (0, mantissa) => power_of_two(-10) * f64::from(mantissa),
                (exponent, mantissa) => {
                    power_of_two(exponent as i32 - 11) * f64::from(8 + mantissa)
                }
            },
        }
    }

    /// The class of the scale with these bits.
    #[inline]
    pub fn class(self, raw: u32) -> ScaleClass {
        let (magnitude, first_normal, first_undefined) = match self {
            Self::F16 => (raw & 0x7fff, 0x0400, 0x7c00),
            Self::Bf16 => (raw & 0x7fff, 0x0080, 0x7f80),
            Self::F32 => (raw & 0x7fff_ffff, 1 << 23, 255 << 23),
            Self::BoundedF32 => (raw & 0x7fff_ffff, 1 << 23, (127 + 120) << 23),
            Self::E8m0 => (raw, 2, 252),
            Self::Ue4m3 => (raw, 8, 0x7f),
        };
        if magnitude >= first_undefined {
            ScaleClass::Undefined
        } else if magnitude >= first_normal {
            ScaleClass::Normal
        } else if magnitude > 0 || self == Self::E8m0 {
            ScaleClass::Subnormal
        } else {
            ScaleClass::Zero
        }
    }
}

/// 2^n, built from bits: `powi` does not promise to be exact.
pub(crate) const fn power_of_two(n: i32) -> f64 {
    f64::from_bits(((1023 + n) as u64) << 52)
}
