//! What a matrix product narrows, and what that does to its results.
//!
//! `docs/engines.md` derives the bounds that are used here.

use std::fmt;

use super::bound::{BoundedDot, Precision, Terms, is_within};
use crate::fast::{Path, on_path};
use crate::scale::power_of_two;
use crate::{Finding, Output, Scheme};

/// The largest 8-bit activation.
pub const MAX_CODE: f32 = 127.0;
/// The lengths in which engines quantise activations under one scale.
pub const GROUPS: [usize; 4] = [32, 64, 128, 256];

/// A type that numbers are held in. They are ordered from the widest to the narrowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    /// Nothing is lost.
    #[default]
    F32,
    /// Eleven significant bits, as TF32 has too.
    F16,
    /// Eight significant bits.
    Bf16,
    /// Whole numbers up to 127, under one scale for so many neighbours. Only activations are held so.
    Q8(usize),
    /// Four significant bits, under one scale that takes the largest to 448. Only activations are held so.
    F8,
}

/// The three things that a right product may narrow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arithmetic {
    /// The activations.
    pub x: Width,
    /// The decoded weights, or a product of their scales on the way there.
    pub weights: Width,
    /// The running sum.
    pub sum: Width,
}

impl Width {
    /// Every width.
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::F32, Self::F16, Self::Bf16].into_iter().chain(GROUPS.map(Self::Q8)).chain([Self::F8])
    }

    /// The width that is displayed as `name`, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|width| width.to_string().eq_ignore_ascii_case(name))
    }

    /// The float type that holds such numbers.
    pub fn output(self) -> Output {
        match self {
            Self::F16 => Output::F16,
            Self::Bf16 => Output::Bf16,
            Self::F32 | Self::Q8(_) | Self::F8 => Output::F32,
        }
    }

    /// Every whole number up to this is exact in it.
    pub fn span(self) -> u32 {
        match self {
            Self::F16 => 1 << 11,
            Self::Bf16 => 1 << 8,
            Self::F8 => 1 << 4,
            Self::F32 | Self::Q8(_) => 1 << 24,
        }
    }

    /// The nearest number of a float type.
    pub fn nearest(self, number: f32) -> f32 {
        self.output().to_f64(self.output().nearest(number.into())) as f32
    }

    /// The nearest number of a float type, with ties going away from zero.
    pub fn nearest_away(self, number: f32) -> f32 {
        self.nearest(f32::from_bits(number.to_bits() | 1))
    }

    /// The nearest number of a float type that is no larger in magnitude.
    pub fn truncated(self, number: f32) -> f32 {
        let (kind, bits) = (self.output(), self.output().nearest(number.into()));
        kind.to_f64(if kind.to_f64(bits).abs() > number.abs().into() { bits - 1 } else { bits })
            as f32
    }

    /// Narrows one row of activations as an engine does. Ties may go either way there, so only
    /// inputs without one have an exact result.
    pub fn narrow(self, x: &mut [f32]) {
        let Self::Q8(group) = self else { return x.iter_mut().for_each(|x| *x = self.nearest(*x)) };
        for x in x.chunks_mut(group) {
            let step = largest(x) / MAX_CODE;
            x.iter_mut().filter(|x| **x != 0.0).for_each(|x| *x = (*x / step).round() * step);
        }
    }

    /// The most that narrowing can move each of a row's activations. A zero stays zero.
    fn errors(self, x: &[f32]) -> Vec<f64> {
        let group = if let Self::Q8(group) = self { group } else { 1 };
        let of_group = |x: &[f32]| {
            let largest = f64::from(largest(x));
            let error = match self {
                Self::F32 => 0.0,
                Self::F16 => largest / 1024.0 + power_of_two(-14),
                Self::Bf16 => largest / 128.0,
                Self::F8 => largest / 8.0,
                // Half a step; the step and the group's sum in f16; a step that is subnormal there.
                Self::Q8(_) => {
                    largest * (0.5 / f64::from(MAX_CODE) + 2.0 / 1024.0)
                        + f64::from(MAX_CODE) * power_of_two(-24)
                }
            };
            Vec::from_iter(x.iter().map(|x| if *x == 0.0 { 0.0 } else { error }))
        };
        x.chunks(group).flat_map(of_group).collect()
    }
}

pub(super) fn largest(x: &[f32]) -> f32 {
    x.iter().fold(0.0, |largest, x| x.abs().max(largest))
}

impl Arithmetic {
    /// The precision that bounds its roundings, apart from those of the activations.
    pub fn precision(self) -> Precision {
        if (self.weights, self.trusted_sum()) == (Width::F32, Width::F32) {
            Precision::F32
        } else {
            Precision::F16
        }
    }

    /// The type whose bits a sum is sure to keep. Tensor cores add f8 products with about 14 bits,
    /// whatever type the result has.
    pub fn trusted_sum(self) -> Width {
        if self.x == Width::F8 { self.sum.max(Width::F16) } else { self.sum }
    }

    /// Whether no part of it is narrower than that of `limit`.
    pub fn is_within(self, limit: Self) -> bool {
        self.x <= limit.x && self.weights <= limit.weights && self.sum <= limit.sum
    }
}

/// Judges the products of any one `x` with one row after another, against the worst case of an arithmetic.
pub struct NarrowDot<'a> {
    dot: BoundedDot<'a>,
    /// The terms without packed codes, whose surplus cancels whatever the activation is.
    terms: Terms,
    /// For each block's activations, the sum of what narrowing can move them by.
    errors: Vec<f64>,
    scheme: &'static Scheme,
    output: Output,
}

impl<'a> NarrowDot<'a> {
    /// `terms` are the scheme's in f32 and in f16.
    pub fn new(
        scheme: &'static Scheme,
        terms: [Terms; 2],
        arithmetic: Arithmetic,
        x: &'a [f32],
        output: Output,
    ) -> Self {
        let errors = arithmetic
            .x
            .errors(x)
            .chunks(scheme.block_len)
            .map(|block| block.iter().sum())
            .collect();
        let own = terms[usize::from(arithmetic.precision() == Precision::F16)];
        Self { dot: BoundedDot::new(own, x, output), terms: terms[1], errors, scheme, output }
    }

    /// The true sum, the most that the arithmetic can move it, and the finding on `actual`.
    pub fn judge(&mut self, row: &[u8], actual: u32) -> (f64, f64, Finding) {
        let sum = self.dot.judge(row, actual);
        let blocks = row
            .chunks_exact(self.scheme.block_bytes)
            .zip(&self.errors)
            .filter(|(_, error)| **error > 0.0);
        // A moved activation is rounded on its way too, which the factor covers.
        let moved: f64 = blocks.map(|(block, error)| self.terms.size(block) * error).sum();
        let error = sum.error + (1.0 + self.dot.growth()) * moved;
        let finding = match sum.finding {
            Finding::Unjudged => Finding::Unjudged,
            _ if is_within(sum.exact, error, self.output, actual) => Finding::Exact,
            finding => finding,
        };
        (sum.exact, error, finding)
    }
}

/// The product of `x` with each row of `weights`, in f32. It is for inputs on which no partial sum
/// rounds in any order.
pub fn exact_dots(weights: &[f32], x: &[f32], sums: &mut [f32]) {
    const AT_ONCE: usize = 32;
    on_path!(Path::best(), _simd => {
        let (x_runs, last_x) = x.as_chunks::<AT_ONCE>();
        for (row, sum) in weights.chunks_exact(x.len()).zip(sums) {
            let (runs, last) = row.as_chunks::<AT_ONCE>();
            let mut lanes = [0.0; AT_ONCE];
            for (weights, x) in runs.iter().zip(x_runs) {
                for lane in 0..AT_ONCE {
                    lanes[lane] += weights[lane] * x[lane];
                }
            }
            *sum = lanes.into_iter().chain(last.iter().zip(last_x).map(|(weight, x)| weight * x)).sum();
        }
    })
}

impl fmt::Display for Width {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Q8(32) => f.write_str("8-bit"),
            Self::Q8(group) => write!(f, "8-bit/{group}"),
            Self::F8 => f.write_str("f8"),
            float => f.write_str(float.output().name()),
        }
    }
}

/// `8-bit x, f16 weights, f32 sum`. Weights and activations that are not narrowed go unmentioned.
impl fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (width, part) in [(self.x, "x"), (self.weights, "weights")] {
            if width != Width::F32 {
                write!(f, "{width} {part}, ")?;
            }
        }
        write!(f, "{} sum", self.sum)
    }
}

/// Reads the displayed form, with its parts in any order.
impl std::str::FromStr for Arithmetic {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut arithmetic = Self::default();
        for part in text.split(',') {
            let words: Vec<_> = part.split_whitespace().map(str::to_lowercase).collect();
            let width =
                words.first().and_then(|word| Width::named(word)).filter(|_| words.len() == 2);
            match (width, words.last().map(String::as_str)) {
                (Some(width), Some("x")) => arithmetic.x = width,
                (Some(width), Some("weights")) if width < Width::Q8(0) => {
                    arithmetic.weights = width
                }
                (Some(width), Some("sum")) if width < Width::Q8(0) => arithmetic.sum = width,
                _ => return Err(format!("`{}` is no part of an arithmetic", part.trim())),
            }
        }
        Ok(arithmetic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arithmetic_reads_back_from_its_words() {
        let all = Arithmetic { x: Width::Q8(256), weights: Width::F16, sum: Width::F32 };
        assert_eq!(all.to_string(), "8-bit/256 x, f16 weights, f32 sum");
        assert_eq!(" F16 Weights,8-bit/256 x".parse(), Ok(all));
        assert!("8-bit sum".parse::<Arithmetic>().is_err() && "".parse::<Arithmetic>().is_err());
    }

    #[test]
    fn a_group_is_rounded_to_a_127th_of_its_largest() {
        let mut x = [0.0; 64];
        (x[0], x[1], x[32], x[33]) = (254.0, 2.75, -127.0, 2.75);
        let narrowed = |width: Width| {
            let mut x = x;
            width.narrow(&mut x);
            [x[0], x[1], x[32], x[33]]
        };
        assert_eq!(narrowed(Width::Q8(32)), [254.0, 2.0, -127.0, 3.0]);
        assert_eq!(narrowed(Width::Q8(64)), [254.0, 2.0, -128.0, 2.0]);
        assert_eq!(Width::F16.truncated(-2051.0), -2050.0);
    }
}
