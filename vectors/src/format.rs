//! The bit patterns of a scale: how to build them, list them and draw them.

use std::ops::RangeInclusive;

use qconform_reference::{ScaleClass, ScaleFormat, Value};

use crate::draw::Draw;

/// A scale's bits, seen as sign, exponent field and mantissa.
#[derive(Clone)]
pub(crate) struct Format {
    /// `None` for a plain integer, which is sampled as if it were an f32.
    float: Option<ScaleFormat>,
    pub(crate) width: u32,
    pub(crate) mantissa_bits: u32,
    /// Low mantissa bits that must be zero for the product with a code to be exact.
    pub(crate) spare_bits: u32,
    bias: i32,
    /// Zero if there is no sign.
    sign_bit: u32,
    /// Magnitudes below this are judged.
    limit: u32,
    /// The exponents at which every mantissa gives a normal, judged number.
    pub(crate) exponents: RangeInclusive<i32>,
}

/// Mantissas that a sampled format gets under each sign and exponent.
const SAMPLED_MANTISSAS: usize = 128;

impl Format {
    pub(crate) fn of(value: &Value) -> Self {
        let (float, width) = (value.scale_format(), value.width() as u32);
        let (mantissa_bits, bias, signed): (u32, _, _) = match float {
            Some(ScaleFormat::F16) => (10, 15, true),
            Some(ScaleFormat::Bf16) => (7, 127, true),
            Some(ScaleFormat::F32 | ScaleFormat::BoundedF32) | None => (23, 127, true),
            Some(ScaleFormat::E8m0) => (0, 128, false),
            Some(ScaleFormat::Ue4m3) => (3, 8, false),
        };
        let sign_bit = u32::from(signed) << (width - 1);
        let spare_bits = if float == Some(ScaleFormat::BoundedF32) { 8 } else { 0 };
        let (limit, exponents) = match float {
            None => (sign_bit, 0..=30),
            Some(float) => {
                // Classes change at most once in every eighth of a binade.
                let magnitudes = (0..).step_by(1 << mantissa_bits.saturating_sub(3));
                let first = |class| magnitudes.clone().find(|&raw| float.class(raw) == class);
                let [normal, limit] = [ScaleClass::Normal, ScaleClass::Undefined]
                    .map(|class| first(class).expect("every format has both classes"));
                let exponent = |raw: u32| (raw >> mantissa_bits) as i32 - bias;
                (limit, exponent(normal)..=exponent(limit) - 1)
            }
        };
        Self { float, width, mantissa_bits, spare_bits, bias, sign_bit, limit, exponents }
    }

    /// Whether there are too many patterns to try them all by default.
    pub(crate) fn is_sampled(&self) -> bool {
        self.width > 16
    }

    pub(crate) fn is_judged(&self, raw: u32) -> bool {
        raw & !self.sign_bit < self.limit
    }

    /// A test for infinities and NaNs, as opposed to finite scales that are too large to judge.
    pub(crate) fn non_finite_test(&self) -> impl Fn(u32) -> bool + use<> {
        let ones = match self.float {
            Some(ScaleFormat::Ue4m3) => 0x7f,
            _ => self.infinity(),
        };
        move |raw| raw & ones == ones
    }

    /// A test for subnormals that the compiler can turn into vector instructions.
    pub(crate) fn subnormal_test(&self) -> impl Fn(u32) -> bool + use<> {
        let has_zero = self.float.is_some_and(|float| float.class(0) == ScaleClass::Zero);
        let magnitudes = u32::from(has_zero)..self.compose(false, *self.exponents.start(), 0);
        let sign_bit = self.sign_bit;
        move |raw| magnitudes.contains(&(raw & !sign_bit))
    }

    /// All the bits above the mantissa but the sign.
    fn infinity(&self) -> u32 {
        u32::MAX >> (32 - self.width) & !self.sign_bit & !self.mantissa_mask()
    }

    /// The exponent of the smallest power of two.
    pub(crate) fn least_exponent(&self) -> i32 {
        self.exponents.start() - if self.float.is_some() { self.mantissa_bits as i32 } else { 0 }
    }

    /// The exponent field less its bias, with zeros and subnormals counted in the lowest binade.
    pub(crate) fn exponent(&self, raw: u32) -> i32 {
        (((raw & !self.sign_bit) >> self.mantissa_bits) as i32 - self.bias)
            .max(*self.exponents.start())
    }

    /// The pattern of ±(1 + `fraction` / 2^32) 2^`exponent`, cut to the bits that keep products exact.
    /// A format without a sign ignores `negative`.
    pub(crate) fn compose(&self, negative: bool, exponent: i32, fraction: u32) -> u32 {
        let significand = 1 << 32 | u64::from(fraction);
        if self.float.is_none() {
            let magnitude = (significand >> (32 - exponent)) as u32;
            return if negative { magnitude.wrapping_neg() } else { magnitude };
        }
        let below_normal = (self.exponents.start() - exponent).max(0);
        let significand = (significand >> (32 - self.mantissa_bits + below_normal as u32)) as u32;
        // The significand's leading one, if it has one, carries into the exponent field.
        let field = (exponent + below_normal + self.bias - 1) as u32;
        let magnitude = (field << self.mantissa_bits) + significand;
        self.exact(magnitude) | if negative { self.sign_bit } else { 0 }
    }

    /// A format without a sign gives `raw` back.
    pub(crate) fn negate(&self, raw: u32) -> u32 {
        if self.float.is_some() { raw ^ self.sign_bit } else { raw.wrapping_neg() }
    }

    /// The subnormal with the sign and mantissa of `raw`.
    pub(crate) fn without_exponent(&self, raw: u32) -> u32 {
        raw & (self.sign_bit | self.mantissa_mask())
    }

    /// Any judged pattern.
    pub(crate) fn any(&self, draw: &mut Draw) -> u32 {
        draw.below(self.limit as usize) as u32 | (draw.word() & self.sign_bit)
    }

    pub(crate) fn any_exact(&self, draw: &mut Draw) -> u32 {
        self.exact(self.any(draw))
    }

    /// How many judged patterns keep products exact.
    pub(crate) fn exact_count(&self) -> u64 {
        u64::from(self.limit >> self.spare_bits) << self.sign_bit.count_ones()
    }

    #[inline]
    pub(crate) fn nth_exact(&self, index: u32) -> u32 {
        let sign = (index & 1).wrapping_neg() & self.sign_bit;
        sign | index >> self.sign_bit.count_ones() << self.spare_bits
    }

    /// The ends of each class, in both signs, and one.
    pub(crate) fn landmarks(&self) -> Vec<u32> {
        let normal = self.compose(false, *self.exponents.start(), 0);
        let ones = [0, u32::MAX].map(|fraction| self.compose(false, 0, fraction));
        let edges = [0, 1 << self.spare_bits, normal / 4, normal - 1, normal, self.limit - 1];
        self.in_both_signs(edges.into_iter().chain(ones).map(|raw| self.exact(raw)))
    }

    /// The first and last undefined patterns, with a signalling and a quiet NaN.
    pub(crate) fn undefined_landmarks(&self) -> Vec<u32> {
        let infinity = self.infinity();
        let last = infinity | self.mantissa_mask();
        let quiet = infinity | (1 << self.mantissa_bits >> 1);
        let mut raws = self.in_both_signs([self.limit, infinity, infinity | 1, quiet, last]);
        raws.retain(|&raw| !self.is_judged(raw));
        raws
    }

    /// A few judged patterns of every class: the landmarks, each exponent, each subnormal bit.
    pub(crate) fn classes(&self, draw: &mut Draw) -> Vec<u32> {
        if self.width <= 8 {
            return (0..self.limit).collect();
        }
        let fields = (0..self.limit >> self.mantissa_bits).map(|field| field << self.mantissa_bits);
        let mut raws = self.in_both_signs(fields);
        raws.iter_mut().for_each(|raw| *raw |= self.exact(draw.bits(self.mantissa_bits)));
        raws.extend((0..self.mantissa_bits).map(|bit| 1 << bit));
        raws.extend(self.landmarks());
        if self.is_sampled() {
            let one = (self.bias as u32) << self.mantissa_bits;
            raws.extend(self.telling_mantissas().into_iter().map(|mantissa| one | mantissa));
        }
        raws
    }

    /// Every pattern, judged or not. Of a sampled format, some mantissas under each sign and exponent.
    pub(crate) fn sample(&self, draw: &mut Draw) -> Vec<u32> {
        if !self.is_sampled() {
            return (0..1 << self.width).collect();
        }
        let telling = self.telling_mantissas();
        let mut raws = Vec::new();
        for top in (0..1 << (self.width - self.mantissa_bits)).map(|top| top << self.mantissa_bits)
        {
            let random = std::iter::repeat_with(|| self.exact(draw.bits(self.mantissa_bits)));
            let mantissas = telling.iter().copied().chain(random).take(SAMPLED_MANTISSAS);
            raws.extend(mantissas.map(|mantissa| top | mantissa));
        }
        raws
    }

    /// Each single bit; and for rounding at any bit, the ties to even and odd, their neighbours, and
    /// a carry into the exponent.
    fn telling_mantissas(&self) -> Vec<u32> {
        let at = |bit: u32| [1 << bit, 3 << bit, (1 << bit) - 1, (1 << bit) + 1, u32::MAX << bit];
        let mut all: Vec<_> =
            (0..self.mantissa_bits).flat_map(at).map(|bits| bits & self.mantissa_mask()).collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    fn in_both_signs(&self, magnitudes: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let mut raws: Vec<_> =
            magnitudes.into_iter().flat_map(|raw| [raw, raw | self.sign_bit]).collect();
        raws.sort_unstable();
        raws.dedup();
        raws
    }

    fn exact(&self, raw: u32) -> u32 {
        raw >> self.spare_bits << self.spare_bits
    }

    pub(crate) fn mantissa_mask(&self) -> u32 {
        (1 << self.mantissa_bits) - 1
    }
}
