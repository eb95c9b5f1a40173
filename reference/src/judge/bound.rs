//! How far rounding can move a result whose inputs are not exact. `docs/rounding.md` derives it.

use super::dot::{Dot, with_flushed_scales};
use super::quantity::neighbours;
use crate::formula::Factor;
use crate::scale::power_of_two;
use crate::{Deviation, Finding, Output, Role, Scheme};

/// In f32, a kernel may bias a code to fill a byte or leave it packed in one, and take the surplus
/// away later. The byte and its correction together stay below this.
const BYTE_AND_CORRECTION: f64 = 512.0;
/// In f16 there is room only to bias a code: `(code + largest) - largest`.
const BIAS_FACTOR: f64 = 3.0;
/// One weight times its activation can expand into this many terms, each of which is added: the
/// stored byte, its correction, the code's offset, and a minimum or a high bit.
const TERMS_PER_PRODUCT: f64 = 4.0;
/// Roundings inside one term: its multiplications, the narrowing of its factors, and the reference's.
const ROUNDINGS_PER_TERM: f64 = 8.0;

/// The type that a kernel computes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// IEEE binary32.
    F32,
    /// IEEE binary16.
    F16,
}

impl Precision {
    /// Significant bits.
    pub fn bits(self) -> i32 {
        match self {
            Self::F32 => 24,
            Self::F16 => 11,
        }
    }

    /// The most that one operation can lose by flushing its result.
    fn smallest_normal(self) -> f64 {
        power_of_two(if self == Self::F32 { -126 } else { -14 })
    }
}

/// How large the terms can be that a right kernel forms from one weight, under scales of one.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    scheme: &'static Scheme,
    precision: Precision,
    /// The largest weight, without its minimum.
    pub largest_weight: f64,
    /// The factor of an affine scheme's second scale that is furthest from zero, with its sign.
    pub largest_minimum: f64,
    /// The sum of the magnitudes of the terms under the first scale.
    size: f64,
    /// The largest sub-scale, or one.
    sub_scale: f64,
    /// Every weight is a whole number of these.
    unit: f64,
}

impl Terms {
    /// The terms of a scheme that has a scale.
    pub fn of(scheme: &'static Scheme, precision: Precision) -> Self {
        let formula = scheme.formula(0);
        let factors = &formula.product[1..];
        let largest = |is_wanted: fn(Role) -> bool| -> f64 {
            let wanted = factors.iter().filter(|factor| is_wanted(factor.value.role));
            wanted.map(largest_of).product()
        };
        let sub_scale = largest(|role| role == Role::SubScale);
        let code = largest(|role| role != Role::SubScale);
        let carried = match precision {
            _ if !scheme.is_quantised() => code,
            Precision::F32 => BYTE_AND_CORRECTION,
            Precision::F16 => BIAS_FACTOR * code,
        };
        let largest_minimum = formula.minimum.as_ref().map_or(0.0, |minimum| {
            minimum.sign * minimum.product[1..].iter().map(largest_of).product::<f64>()
        });
        let unit_of = |factor: &Factor| factor.numbers().map(lowest_bit).fold(1.0, f64::min);
        Self {
            scheme,
            precision,
            largest_weight: sub_scale * code,
            largest_minimum,
            size: sub_scale * carried,
            sub_scale,
            unit: factors.iter().map(unit_of).product(),
        }
    }

    /// The largest sum of whole activations' magnitudes under which no kernel's sum can round, if
    /// all scales of the row are one power of two. It can be zero.
    pub fn budget(&self) -> u32 {
        (power_of_two(self.precision.bits()) / self.units()) as u32
    }

    /// The sum of the magnitudes of one weight's terms, counted in the smallest step between weights.
    pub fn units(&self) -> f64 {
        (self.size + self.largest_minimum.abs()) / self.unit
    }

    /// As [`Self::units`], under sub-scales of one.
    pub fn code_units(&self) -> f64 {
        (self.size / self.sub_scale + self.largest_minimum.abs().min(1.0)) / self.unit
    }

    /// The most that rounding can move one element of `block`.
    pub fn element_error(&self, block: &[u8]) -> f64 {
        let (size, underflow) = self.of_block(block);
        self.growth(1) * size + underflow
    }

    /// The sum of the magnitudes of the terms of one of the block's weights.
    pub fn size(&self, block: &[u8]) -> f64 {
        self.of_block(block).0
    }

    /// The same for a kernel that leaves its codes as the scheme stores them.
    pub fn stored_size(&self, block: &[u8]) -> f64 {
        let (scale, minimum) = self.scales(block);
        self.stored_weight() * scale + self.largest_minimum.abs() * minimum
    }

    /// That under a scale of one, without any minimum.
    pub fn stored_weight(&self) -> f64 {
        if self.largest_minimum == 0.0 {
            f64::from(self.scheme.max_weight()) * self.unit
        } else {
            self.largest_weight
        }
    }

    /// The largest magnitude of the block's scales, and that of its minimum.
    fn scales(&self, block: &[u8]) -> (f64, f64) {
        let mut scales =
            self.scheme.scales().map(|(scale, format)| format.number(scale.get(block)).abs());
        if self.largest_minimum == 0.0 {
            (scales.fold(0.0, f64::max), 0.0)
        } else {
            (scales.next().unwrap_or_default(), scales.next().unwrap_or_default())
        }
    }

    /// Under an activation of one: the sum of the terms' magnitudes, and what underflow can cost.
    fn of_block(&self, block: &[u8]) -> (f64, f64) {
        let (scale, minimum) = self.scales(block);
        let size =
            |scale: f64, minimum: f64| self.size * scale + self.largest_minimum.abs() * minimum;
        let lost = ROUNDINGS_PER_TERM * self.precision.smallest_normal();
        (size(scale, minimum), lost * size(scale.max(1.0), minimum.max(1.0)))
    }

    /// The largest relative error of a term in a sum of this many products.
    fn growth(&self, products: usize) -> f64 {
        let roundings = TERMS_PER_PRODUCT * products as f64 + ROUNDINGS_PER_TERM;
        // The APIs let a device round to either neighbour, which is a whole last place.
        let step = power_of_two(1 - self.precision.bits());
        (roundings * step.ln_1p()).exp_m1()
    }
}

fn largest_of(factor: &Factor) -> f64 {
    factor.numbers().map(f64::abs).fold(0.0, f64::max)
}

/// The largest power of two that divides `number`; infinity for zero.
pub fn lowest_bit(number: f64) -> f64 {
    if number == 0.0 {
        return f64::INFINITY;
    }
    let bits = number.to_bits();
    let exponent = (bits >> 52 & 0x7ff) as i32 - 1023;
    power_of_two(exponent - 52 + (bits | 1 << 52).trailing_zeros() as i32)
}

/// Whether `actual` is what storing some number within `error` of `exact` can give.
pub fn is_within(exact: f64, error: f64, output: Output, actual: u32) -> bool {
    let (low, high, number) = (exact - error, exact + error, output.to_f64(actual));
    let smallest_normal = match output {
        _ if !number.is_finite() => return false,
        Output::F32 | Output::I32 => return (low..=high).contains(&number),
        Output::F16 => power_of_two(-14),
        Output::Bf16 => power_of_two(-126),
    };
    let (below, above) = neighbours(output, actual);
    let may_be_flushed = number == 0.0 && low < smallest_normal && high > -smallest_normal;
    may_be_flushed || (below < high && low < above)
}

/// Judges the dot products of any `x` with one row after another.
pub struct BoundedDot<'a> {
    dot: Dot<'a>,
    terms: Terms,
    output: Output,
    growth: f64,
    /// For each block's activations: the sum of their magnitudes, and the same sum with every
    /// activation that is not zero counted as at least one.
    activations: Vec<(f64, f64)>,
}

/// One judged dot product.
#[derive(Clone, Copy, Debug)]
pub struct Bounded {
    /// The true sum.
    pub exact: f64,
    /// The most that rounding can move it.
    pub error: f64,
    /// `Exact` stands for any result within `error`.
    pub finding: Finding,
}

impl<'a> BoundedDot<'a> {
    /// A judge for rows as long as `x`.
    pub fn new(terms: Terms, x: &'a [f32], output: Output) -> Self {
        let sums = |block: &[f32]| {
            let sizes = block.iter().filter(|x| **x != 0.0).map(|x| f64::from(x.abs()));
            (sizes.clone().sum(), sizes.map(|size| size.max(1.0)).sum())
        };
        Self {
            dot: Dot::new(terms.scheme, x, output),
            terms,
            output,
            growth: terms.growth(x.iter().filter(|x| **x != 0.0).count()),
            activations: x.chunks(terms.scheme.block_len).map(sums).collect(),
        }
    }

    /// The largest relative error of a term.
    pub(super) fn growth(&self) -> f64 {
        self.growth
    }

    /// Judges `actual`, the bits that a kernel gave for `row`.
    pub fn judge(&mut self, row: &[u8], actual: u32) -> Bounded {
        let Self { terms, output, growth, .. } = *self;
        let blocks = row.chunks_exact(terms.scheme.block_bytes);
        let (mut size, mut underflow) = (0.0, 0.0);
        for (block, x) in blocks.clone().zip(&self.activations).filter(|(_, x)| x.0 > 0.0) {
            let of_block = terms.of_block(block);
            size += of_block.0 * x.0;
            underflow += of_block.1 * x.1;
        }
        let (exact, error) = (self.dot.sum(row), growth * size + (1.0 + growth) * underflow);
        let is_defined = { blocks }.all(|block| terms.scheme.is_judged(block));
        let overflows = size > f32::MAX.into() || exact.abs() > output.largest().into();
        let may_overflow = exact.abs() + error > output.largest().into();
        let finding = if !is_defined || overflows {
            Finding::Unjudged
        } else if is_within(exact, error, output, actual) {
            Finding::Exact
        } else if may_overflow && output.to_f64(actual).is_infinite() {
            Finding::Unjudged
        } else if with_flushed_scales(terms.scheme, row)
            .any(|flushed| is_within(self.dot.sum(&flushed), error, output, actual))
        {
            Finding::Deviates(Deviation::F16Flush.into())
        } else {
            Finding::Wrong
        };
        Bounded { exact, error, finding }
    }
}

#[cfg(test)]
mod tests;
