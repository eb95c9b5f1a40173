//! One number that a kernel computes, and every value that a deviation lets it take.

use super::Part;
use crate::formula::{Factor, multiply};
use crate::scale::power_of_two;
use crate::value::{Meaning, Reading};
use crate::{Deviation, Deviations, Finding, Output, ScaleClass, ScaleFormat, Scheme};

/// The share of its terms' magnitudes by which an affine sum outside the window may be off.
const AFFINE_ERROR: f64 = power_of_two(-21);

/// The exact sum of one or two terms, each under a scale of its own.
#[derive(Clone, Copy)]
pub(super) struct Quantity {
    terms: [Term; 2],
    /// How far rounding may move the sum, beyond the choice of an f32 neighbour.
    error: f64,
    /// The kernel moves bits and converts nothing.
    copy: bool,
}

#[derive(Clone, Copy)]
struct Term {
    number: f64,
    undefined: bool,
    /// The deviation that makes this term zero, if its scale is subnormal.
    flush: Option<Deviation>,
}

/// The deviation by which a device reads a subnormal scale as zero.
pub(super) fn flush_of(format: ScaleFormat) -> Option<Deviation> {
    match format {
        ScaleFormat::F16 => Some(Deviation::F16Flush),
        ScaleFormat::Bf16 | ScaleFormat::F32 | ScaleFormat::BoundedF32 | ScaleFormat::E8m0 => {
            Some(Deviation::F32Flush)
        }
        // Its subnormals are normal numbers in every type that a device computes in.
        ScaleFormat::Ue4m3 => None,
    }
}

impl Term {
    /// Adding negative zero changes no number, not even a zero's sign.
    const ABSENT: Self = Self::plain(-0.0);

    const fn plain(number: f64) -> Self {
        Self { number, undefined: false, flush: None }
    }

    #[inline(always)]
    fn product(factors: &[Factor], block: impl Reading) -> Self {
        let scale = &factors[0].value;
        let Some(format) = scale.scale_format() else {
            return Self::plain(multiply(factors, block));
        };
        let raw = block.raw(scale);
        let class = format.class(raw);
        Self {
            number: scale.lane(raw, 0) * multiply(&factors[1..], block),
            undefined: class == ScaleClass::Undefined,
            flush: flush_of(format).filter(|_| class == ScaleClass::Subnormal),
        }
    }

    fn times(self, factor: f64) -> Self {
        Self { number: self.number * factor, ..self }
    }
}

impl Quantity {
    /// A number that no scale stands behind.
    pub fn plain(number: f64) -> Self {
        Self::single(Term::plain(number))
    }

    fn single(term: Term) -> Self {
        Self { terms: [term, Term::ABSENT], error: 0.0, copy: false }
    }

    #[inline]
    pub fn element(scheme: &Scheme, block: impl Reading, i: usize, output: Output) -> Self {
        let formula = scheme.formula(i);
        let Some(minimum) = &formula.minimum else {
            let copy = is_copy(scheme, output);
            return Self { copy, ..Self::single(Term::product(&formula.product, block)) };
        };
        let (code, scales) = formula.product.split_last().expect("a product has factors");
        let step = Term::product(scales, block);
        let offset = Term::product(&minimum.product, block).times(minimum.sign);
        let number = code.number(block);

        // With one term gone there is no sum to round, wherever the exponents lie.
        let rounds = step.number != 0.0 && offset.number != 0.0 && is_outside_window(scheme, block);
        // A kernel that centres its codes adds and takes away the middle code's worth of steps, so
        // its terms are that large even where the code is small.
        let steps = number.max(f64::from(1_u32 << (code.value.width() - 1)));
        let error = if rounds {
            AFFINE_ERROR * (step.number.abs() * steps + offset.number.abs())
        } else {
            0.0
        };
        Self { terms: [step.times(number), offset], error, copy: false }
    }

    pub fn part(scheme: &Scheme, block: impl Reading, i: usize, part: Part) -> Self {
        assert!(scheme.group_len().is_some(), "{scheme} has no effective scale and minimum");
        let formula = scheme.formula(i);
        let (code, scales) = formula.product.split_last().expect("a product has factors");
        let step = Term::product(scales, block);
        Self::single(match (part, &formula.minimum, code.value.meaning) {
            (Part::Scale, ..) => step,
            (Part::Min, Some(minimum), _) => {
                Term::product(&minimum.product, block).times(-minimum.sign)
            }
            (Part::Min, None, Meaning::Linear { plus, .. }) => step.times(-plus),
            (Part::Min, None, _) => Term { number: 0.0, ..step },
        })
    }

    /// This quantity multiplied by an activation.
    pub fn times(self, x: f64) -> Self {
        Self {
            terms: self.terms.map(|term| term.times(x)),
            error: self.error * x.abs(),
            copy: false,
        }
    }

    #[inline]
    pub fn exact(&self) -> f64 {
        self.terms[0].number + self.terms[1].number
    }

    #[inline]
    pub fn expected(&self, output: Output) -> u32 {
        let exact = self.exact();
        output.nearest(if self.copy { exact } else { single(exact) })
    }

    /// Whether any result is wrong: no scale is undefined, and the output type holds the sum.
    #[inline]
    pub fn is_judged(&self, output: Output) -> bool {
        let overflows = !self.copy && single(self.exact()).abs() > output.largest().into();
        !overflows && !self.terms.iter().any(|term| term.undefined)
    }

    #[inline]
    pub fn judge(&self, output: Output, actual: u32, allowed: Deviations) -> Finding {
        if !self.is_judged(output) {
            return Finding::Unjudged;
        }
        let expected = self.expected(output);
        if actual == expected {
            return Finding::Exact;
        }
        let mut search = Search { output, actual, allowed, mildest: None };
        if output.to_f64(actual) == output.to_f64(expected) {
            search.offer(Deviation::ZeroSign.into());
        } else if !self.copy {
            self.search(&mut search);
        }
        search.mildest.map_or(Finding::Wrong, Finding::Deviates)
    }

    /// The sum of a kernel that gets the sign of term `n` wrong.
    #[inline]
    pub fn with_negated(&self, n: usize) -> f64 {
        self.terms[1 - n].number - self.terms[n].number
    }

    #[inline]
    pub fn lacks_term(&self, n: usize) -> bool {
        self.terms[n].number == 0.0
    }

    /// Whether `sum`, once stored, is past all that deviations could excuse. It is quicker than
    /// [`Self::judge`], and in doubt says `false`.
    #[inline]
    pub fn is_far_from(&self, sum: f64, output: Output) -> bool {
        // The smallest normal number, and several steps between neighbours as a share of their size.
        let (smallest, steps) = match output {
            Output::F32 => (power_of_two(-126), power_of_two(-21)),
            Output::F16 => (power_of_two(-14), power_of_two(-8)),
            Output::Bf16 => (power_of_two(-126), power_of_two(-5)),
            Output::I32 => return false,
        };
        let size = self.terms[0].number.abs() + self.terms[1].number.abs();
        self.terms.iter().all(|term| term.flush.is_none())
            && (sum - self.exact()).abs() > 2.0 * (smallest + self.error + steps * size)
    }

    /// Tries the sum as it is, then with each subnormal scale flushed, alone and together.
    #[inline]
    fn search(&self, search: &mut Search) {
        let [first, second] = self.terms;
        search.sum(self.exact(), self.error, Deviations::NONE);
        for (flushed, kept) in [(first, second), (second, first)] {
            if let Some(flush) = flushed.flush {
                search.sum(kept.number, 0.0, flush.into());
            }
        }
        if let (Some(one), Some(other)) = (first.flush, second.flush) {
            search.sum(0.0, 0.0, Deviations::from(one).with(other));
        }
    }
}

/// Whether the scheme is the output type, so that a kernel has nothing to convert.
#[inline]
pub(super) fn is_copy(scheme: &Scheme, output: Output) -> bool {
    !scheme.is_quantised() && scheme.name == output.name()
}

/// Whether the exponents of an affine block's two scales are so far apart that a sum may round.
#[inline]
fn is_outside_window(scheme: &Scheme, block: impl Reading) -> bool {
    scheme.window().is_some_and(|window| {
        let exponent = |place: usize| (block.raw(&scheme.values()[place]) >> 10 & 31).max(1) as i32;
        !window.contains(&(exponent(1) - exponent(0)))
    })
}

/// Rounds to the nearest f32.
#[inline]
fn single(number: f64) -> f64 {
    (number as f32).into()
}

/// A search for the mildest allowed deviations that give `actual`.
pub(super) struct Search {
    pub output: Output,
    pub actual: u32,
    pub allowed: Deviations,
    pub mildest: Option<Deviations>,
}

impl Search {
    #[inline]
    fn offer(&mut self, deviations: Deviations) {
        if deviations.is_subset(self.allowed)
            && self.mildest.is_none_or(|mildest| deviations < mildest)
        {
            self.mildest = Some(deviations);
        }
    }

    /// Tries each f32 that a device may make of `exact`, which it reached by `deviations`.
    #[inline]
    pub fn sum(&mut self, exact: f64, error: f64, deviations: Deviations) {
        let nearest = single(exact);
        self.stored(nearest, nearest, deviations);
        if exact != 0.0 && exact.abs() < f32::MIN_POSITIVE.into() {
            self.stored(0.0, 0.0, deviations.with(Deviation::F32Flush));
        }
        let rounded = deviations.with(Deviation::Rounding);
        if error > 0.0 {
            self.stored(single_above(exact - error), single_below(exact + error), rounded);
        } else if nearest != exact {
            self.stored(single_below(exact), single_above(exact), rounded);
        }
    }

    /// Tries each way to store an f32 from `low` to `high` in the output type.
    #[inline]
    pub fn stored(&mut self, low: f64, high: f64, deviations: Deviations) {
        let output = self.output;
        let actual = output.to_f64(self.actual);
        let convert = |number| output.to_f64(output.nearest(number));
        if (convert(low)..=convert(high)).contains(&actual) {
            return self.offer(deviations);
        }
        let smallest_normal = match output {
            Output::F16 => power_of_two(-14),
            Output::Bf16 => power_of_two(-126),
            Output::F32 | Output::I32 => return,
        };
        if actual == 0.0 && low < smallest_normal && high > -smallest_normal {
            self.offer(deviations.with(Deviation::OutputFlush));
        }
        if actual.is_finite() {
            let (below, above) = neighbours(output, self.actual);
            if below < high && low < above {
                self.offer(deviations.with(Deviation::OutputRounding));
            }
        }
    }
}

/// The numbers just below and just above a finite 16-bit float.
pub(super) fn neighbours(output: Output, bits: u32) -> (f64, f64) {
    let magnitude = bits & 0x7fff;
    let outer = output.to_f64(magnitude + 1);
    let inner = magnitude.checked_sub(1).map_or(-outer, |inner| output.to_f64(inner));
    if bits == magnitude { (inner, outer) } else { (-outer, -inner) }
}

/// The largest f32 that is not above `number`.
fn single_below(number: f64) -> f64 {
    let nearest = number as f32;
    if f64::from(nearest) > number { nearest.next_down() } else { nearest }.into()
}

/// The smallest f32 that is not below `number`.
fn single_above(number: f64) -> f64 {
    -single_below(-number)
}
