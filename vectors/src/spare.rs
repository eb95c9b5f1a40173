//! Exact mat-vec inputs that leave spare bits, for kernels that bias their codes or leave them packed.
//!
//! Spare bits leave a row room for few terms. So in a long row only a few blocks are *live*, and the
//! others have scales of zero. Each row has other live blocks, and together the rows show them all.

use std::ops::RangeInclusive;

use qconform_reference::Scheme;
use qconform_reference::internal::{Precision, Terms};

use crate::anatomy::{Anatomy, overlap, raw_for};
use crate::draw::{Draw, Key};
use crate::matvec::{Request, make_within};
use crate::narrow::{F16_SPAN, f16_subnormal_exponents, make_f16_exact};
use crate::nonzero::NonzeroPayloads;

/// Payloads with no zero code that one case draws its live blocks from.
const NONZERO_PAYLOADS: usize = 8;

/// What the live blocks of a case are there to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Showing {
    /// That every column reaches the sum. In f16 there is room for one column of each block.
    Columns,
    /// Every bit of every block's scales.
    Mantissas,
    /// That small activations survive beside huge ones. Each block's have a magnitude of their own.
    Outliers,
    /// In f16: activations down to the least normal number, whose products can be subnormal.
    SmallActivations,
    /// Scales that are subnormal in f16.
    Subnormals,
    /// All 24 bits of an activation. These products alone are not exact, but each sum has one term.
    LowBits,
    /// In f16: an `x` without zeros. Only one group of the live block has a sub-scale, of one.
    DenseX,
}

/// The type that the request's kernel computes in.
pub(crate) fn precision(request: &Request) -> Precision {
    if request.f16_arithmetic { Precision::F16 } else { Precision::F32 }
}

/// As [`make_exact`](crate::matvec::make_exact), with spare bits. It is for f32 arithmetic.
pub fn make_spare(request: &Request, blocks: &mut [u8]) -> Vec<f32> {
    make_within(request, blocks, Terms::of(request.scheme, Precision::F32).budget())
}

/// The powers of two whose product with a weight is a normal f16 in any form, under a suitable scale.
fn f16_activation_exponents(scheme: &'static Scheme) -> RangeInclusive<i32> {
    let room = half::f16::MAX.to_f64() / Terms::of(scheme, Precision::F16).units();
    -6..=(room as u32).ilog2() as i32
}

impl Showing {
    /// How many rows it takes for every block of a row to be live once.
    pub fn rows(self, request: &Request) -> usize {
        let Request { scheme, cols, .. } = *request;
        let budget = Terms::of(scheme, precision(request)).budget() as usize;
        let format = &Anatomy::of(scheme).format;
        // One term alone is a weight, which has to be exact in any case.
        let live = match self {
            Self::Columns | Self::Subnormals => budget / self.columns_in_block(request),
            Self::Mantissas => budget >> (format.mantissa_bits + 1 - format.spare_bits),
            Self::Outliers | Self::SmallActivations | Self::LowBits | Self::DenseX => 1,
        };
        (cols / scheme.block_len).div_ceil(live.max(1))
    }

    /// Rewrites the blocks of one batch, and returns its `x`. A case whose index is one higher goes
    /// on with the live blocks where this one ends.
    pub fn make(self, request: &Request, blocks: &mut [u8]) -> Vec<f32> {
        let Request { scheme, cols, rows, .. } = *request;
        let anatomy = Anatomy::of(scheme);
        let mut draw = Key::new(request.seed, scheme, &format!("{self:?}")).stream(request.index);
        let nonzero = NonzeroPayloads::new(anatomy, request.seed ^ request.index, NONZERO_PAYLOADS);
        let period = self.rows(request);
        let mut x = vec![0.0; cols];
        let sizes: Vec<_> =
            x.chunks_mut(scheme.block_len).map(|x| self.set_x(request, &mut draw, x)).collect();
        let row_bytes = cols / scheme.block_len * scheme.block_bytes;
        for (number, row) in
            (request.index as usize * rows..).zip(blocks.chunks_exact_mut(row_bytes))
        {
            let size = sizes.get(number % period).copied().unwrap_or(1.0);
            let exponent = draw.within(self.scale_exponents(request, anatomy, size));
            for (place, block) in row.chunks_exact_mut(scheme.block_bytes).enumerate() {
                if place % period == number % period {
                    if self.columns_in_block(request) == 1 {
                        nonzero.copy(&mut draw, block);
                    }
                    if request.f16_arithmetic {
                        make_f16_exact(scheme, block);
                    }
                    if self == Self::DenseX {
                        keep_one_group(anatomy, draw.below(scheme.block_len), block);
                    }
                    self.set_scales(anatomy, exponent, &mut draw, block);
                } else {
                    silence(anatomy, block);
                }
                scheme.derive(block);
            }
        }
        x
    }

    fn columns_in_block(self, request: &Request) -> usize {
        match self {
            Self::Columns | Self::Outliers if !request.f16_arithmetic => request.scheme.block_len,
            Self::DenseX => request.scheme.block_len,
            _ => 1,
        }
    }

    /// `size` is that of the activations under the row's first live block.
    fn scale_exponents(
        self,
        request: &Request,
        anatomy: &Anatomy,
        size: f32,
    ) -> RangeInclusive<i32> {
        let wanted = match self {
            Self::Subnormals => return f16_subnormal_exponents(anatomy),
            // The scale offsets the activation, so that no product leaves the range of f16.
            Self::Outliers | Self::SmallActivations if request.f16_arithmetic => {
                let offsetting = (127 - (size.to_bits() >> 23) as i32 - 2).clamp(-6, 1);
                offsetting..=offsetting
            }
            _ if request.f16_arithmetic => -4..=-1,
            _ => -11..=-2,
        };
        overlap(&wanted, &anatomy.format.exponents)
    }

    fn set_scales(self, anatomy: &Anatomy, exponent: i32, draw: &mut Draw, block: &mut [u8]) {
        let format = &anatomy.format;
        for scale in anatomy.scales {
            let last_bit = 1 << (32 - (format.mantissa_bits - format.spare_bits).max(1));
            let fraction = if self == Self::Mantissas { draw.word() | last_bit } else { 0 };
            scale.set(block, format.compose(draw.coin(), exponent, fraction));
        }
    }

    /// Fills in the activations of one block, and returns their magnitude.
    fn set_x(self, request: &Request, draw: &mut Draw, x: &mut [f32]) -> f32 {
        let size = match self {
            Self::Outliers if request.f16_arithmetic => {
                power_of_two(draw.within(f16_activation_exponents(request.scheme)))
            }
            Self::SmallActivations => power_of_two(draw.within(-14..=-7)),
            Self::Outliers if request.f16_x => power_of_two(draw.within(-14..=15)),
            Self::Outliers => power_of_two(draw.within(-24..=24)),
            Self::LowBits => f32::from_bits(1_f32.to_bits() | draw.bits(23) | 1),
            Self::Columns | Self::Mantissas | Self::Subnormals | Self::DenseX => 1.0,
        };
        let count = self.columns_in_block(request);
        let first = draw.below(x.len() - count + 1);
        x[first..][..count].fill_with(|| if draw.coin() { -size } else { size });
        size
    }
}

/// Whether one group's sum is exact in f16 under activations of one, and the others can be made zero.
pub fn has_f16_dense_x(scheme: &'static Scheme) -> bool {
    let anatomy = Anatomy::of(scheme);
    let mut sub_scales = anatomy.sub_scales.iter().map(|&place| &scheme.values()[place]);
    let group =
        anatomy.sub_scales.first().map_or(scheme.block_len, |&place| anatomy.feeds(place).len());
    sub_scales.all(|value| raw_for(value, 0.0).and(raw_for(value, 1.0)).is_some())
        && group as f64 * Terms::of(scheme, Precision::F16).code_units() <= F16_SPAN.into()
}

/// Gives the group of `element` sub-scales of one, and all others sub-scales of zero.
fn keep_one_group(anatomy: &Anatomy, element: usize, block: &mut [u8]) {
    for &place in &anatomy.sub_scales {
        let value = &anatomy.scheme.values()[place];
        let number = f64::from(u8::from(anatomy.feeds(place).contains(&element)));
        value.set(block, raw_for(value, number).unwrap_or_default());
    }
}

/// Makes every weight of a block zero: by its scales if they can be zero, and else by its codes,
/// under a scale so small that no bias of theirs reaches the sum.
pub(crate) fn silence(anatomy: &Anatomy, block: &mut [u8]) {
    let can_be_zero = anatomy.scales[0].number(0) == 0.0;
    if !can_be_zero {
        block.fill(0);
    }
    let least = anatomy.format.compose(false, *anatomy.format.exponents.start(), 0);
    let raw = if can_be_zero { 0 } else { least };
    anatomy.scales.iter().for_each(|scale| scale.set(block, raw));
}

/// 2^n as a normal f32.
pub fn power_of_two(n: i32) -> f32 {
    f32::from_bits(((127 + n) as u32) << 23)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dense_x_is_exact_in_f16_for_schemes_with_small_groups() {
        let quantised = qconform_reference::schemes().iter().filter(|scheme| scheme.is_quantised());
        let dense: Vec<_> =
            quantised.filter(|scheme| has_f16_dense_x(scheme)).map(|scheme| scheme.name).collect();
        assert_eq!(
            dense.join(" "),
            "q1_0 q2_0 q4_0 q4_1 q5_0 q2_k q3_k q4_k q6_k tq1_0 tq2_0 mxfp4"
        );
    }
}
