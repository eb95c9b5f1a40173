//! Inputs on which a matrix product is exact, whatever its arithmetic narrows.
//!
//! Scales are signed powers of two and activations are whole numbers of one unit, so a sum is exact
//! while its terms' magnitudes stay within the span of the sum's type. On an 8-bit path every 32
//! activations also hold a ±127, so that the engine's own quantiser finds them on its grid.

use std::ops::RangeInclusive;

use qconform_reference::internal::{Arithmetic, MAX_CODE, Precision, Width};
use qconform_reference::{Role, Scheme, Value};

use crate::anatomy::{Anatomy, overlap};
use crate::draw::{Draw, Key};
use crate::narrow::shrink_sub_scales;
use crate::spare::{power_of_two, silence};

/// Activations that share a scale on the narrowest 8-bit path.
const GROUP: usize = 32;
/// A kernel may bias its codes, as in `(code + largest) - largest`, which triples its terms.
const BIAS: u32 = 3;
/// The largest plain weight of a dense case.
const PLAIN_WEIGHT: u32 = 15;
/// The largest activation beside a group's 127. A group's sum is then exact in f16, where Q8_1 has it.
const MAX_SMALL: u32 = 15;
/// Where sub-scales are not what a case is about, they are kept small enough for this weight.
const LIGHT_WEIGHT: u32 = 256;
/// Scales under which a weight is a normal f16, even at an eighth of the scale.
const USUAL: RangeInclusive<i32> = -9..=-3;
/// Subnormal f16 scales, an eighth of which is still a whole number of the least f16.
const SUBNORMAL: RangeInclusive<i32> = -21..=-16;

/// Scales under which a sum has one unit in every row, so that one bias suits them all.
const BIASED: RangeInclusive<i32> = -6..=-5;
/// The largest of those scales times the largest unit of activations. A bias is a multiple of this.
const ADDEND_STEP: f32 = 0.125;
/// That step in the smallest unit of a sum, which is an eighth of the least scale.
const ADDEND_STEP_UNITS: u32 = 64;

/// What a case is there to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Addresses and tails. Sub-scales are kept small, so that many terms fit.
    Shape,
    /// As `Shape`, with half of a sum's span left for [`Product::addends`].
    Biased,
    /// Weights so small that an activation of 2^15 keeps a sum exact in f32, and finite in f16.
    Probe,
    /// The blocks' codes and sub-scales, which are kept. Rows have at most 256 elements.
    Payloads,
    /// The same where the sum has room for one term: column `c` picks element `start + c`.
    Walk(usize),
    /// Activations that are all ±127, in long runs of one sign.
    Runs,
    /// Activations between the points of the 8-bit grid, which must go to the nearest.
    OffGrid,
    /// Scales that are subnormal in f16.
    Subnormal,
    /// Activations times 2 to this power.
    Magnitude(i32),
    /// Every bit of the scheme's scale of this number. Each sum is that scale times a power of two.
    ScaleBits(usize),
}

/// One case of a product.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// The weights' scheme.
    pub scheme: &'static Scheme,
    /// What the path narrows.
    pub arithmetic: Arithmetic,
    /// Elements in a row.
    pub cols: usize,
    /// Rows of activations.
    pub columns: usize,
    /// Cases that differ in this get other scales and activations.
    pub seed: u64,
    /// Whether scales may be subnormal in f16.
    pub has_subnormals: bool,
}

/// How a case spends the bits of its sums.
struct Budget {
    /// Scales in a row, and the groups of a column, differ by up to 2 to this power.
    spread: i32,
    /// The largest activation that is not a group's 127.
    small: u32,
    /// One block in so many has a scale. The others are zero.
    period: usize,
    /// In a narrow sum, how many activations of a column are not zero.
    terms: usize,
}

/// How many scales the scheme has.
pub fn scale_count(scheme: &'static Scheme) -> usize {
    Anatomy::of(scheme).scales.len()
}

impl Product {
    /// Rewrites the scales of `blocks`, and returns the activations.
    pub fn make(&self, purpose: Purpose, blocks: &mut [u8]) -> Vec<f32> {
        let anatomy = Anatomy::of(self.scheme);
        let mut draw = Key::new(self.seed, self.scheme, "product").stream(0);
        let mut x = vec![0.0; self.cols * self.columns];
        if let Purpose::ScaleBits(scale) = purpose {
            self.scale_bits(anatomy, scale, &mut draw, blocks, &mut x);
            return x;
        }
        let budget = self.budget(anatomy, purpose, blocks);
        let (power, exponents) = match purpose {
            Purpose::Subnormal => (0, SUBNORMAL),
            Purpose::Probe => (0, -8..=-8),
            Purpose::Biased => (0, BIASED),
            // The scales offset the activations, so that no product of two leaves the range of f16.
            Purpose::Magnitude(power) => {
                (power, (-6 - power).clamp(-9, 1)..=(-4 - power).clamp(-7, 3))
            }
            _ => (0, USUAL),
        };
        let exponents = overlap(
            &exponents,
            &(anatomy.format.least_exponent()..=*anatomy.format.exponents.end()),
        );
        let rows =
            blocks.chunks_exact_mut(self.cols / self.scheme.block_len * self.scheme.block_bytes);
        for (number, row) in (draw.below(budget.period)..).zip(rows) {
            let least = draw.within(*exponents.start()..=exponents.end() - budget.spread);
            for (place, block) in row.chunks_exact_mut(self.scheme.block_bytes).enumerate() {
                if (place + number) % budget.period == 0 {
                    self.set_scales(anatomy, least..=least + budget.spread, &mut draw, block);
                } else {
                    silence(anatomy, block);
                }
                self.scheme.derive(block);
            }
        }
        for (column, x) in x.chunks_exact_mut(self.cols).enumerate() {
            let unit = power_of_two(power + draw.within(0..=1));
            match purpose {
                Purpose::Walk(start) => x[(start + column) % self.cols] = signed(&mut draw, unit),
                _ if self.arithmetic.trusted_sum() != Width::F32 => {
                    sparse(budget.terms, unit * self.peak(), &mut draw, x)
                }
                Purpose::Runs => runs(unit, &mut draw, x),
                _ => self.dense(&budget, purpose == Purpose::OffGrid, unit, &mut draw, x),
            }
        }
        x
    }

    /// Numbers that are not zero, of which two can be added to any sum of a [`Purpose::Biased`] case.
    pub fn addends(&self, stream: u64, count: usize) -> Vec<f32> {
        let mut draw = Key::new(self.seed, self.scheme, "addends").stream(stream);
        let most =
            (self.arithmetic.trusted_sum().span() / 4 / ADDEND_STEP_UNITS).min(1000) as usize;
        let addend = |_| {
            let size = (1 + draw.below(most)) as f32 * ADDEND_STEP;
            signed(&mut draw, size)
        };
        (0..count).map(addend).collect()
    }

    /// The activation that a group is quantised by.
    pub fn peak(&self) -> f32 {
        match self.arithmetic.x {
            Width::Q8(_) => MAX_CODE,
            // 448 is 7 times a power of two, so the scale that f8 activations get is a power of two.
            Width::F8 => 7.0,
            Width::F32 | Width::F16 | Width::Bf16 => 1.0,
        }
    }

    fn budget(&self, anatomy: &Anatomy, purpose: Purpose, blocks: &mut [u8]) -> Budget {
        if purpose == Purpose::Probe {
            shrink_sub_scales(anatomy, blocks, 1, f64::abs);
            return Budget { spread: 0, small: 1, period: 1, terms: 0 };
        }
        let is_narrow = self.arithmetic.trusted_sum() != Width::F32;
        let weight = match purpose {
            _ if !self.scheme.is_quantised() => PLAIN_WEIGHT,
            Purpose::Payloads | Purpose::Walk(_) => self.scheme.max_weight(),
            Purpose::Runs => shrink_sub_scales(anatomy, blocks, 1, f64::abs),
            _ => shrink_sub_scales(
                anatomy,
                blocks,
                if is_narrow { 1 } else { LIGHT_WEIGHT },
                f64::abs,
            ),
        };
        // The most that the magnitudes of a column's activations can add up to.
        let span = self.arithmetic.trusted_sum().span() >> u32::from(purpose == Purpose::Biased);
        let room = (span / (BIAS * weight)) as usize;
        if is_narrow {
            let room = room / self.peak() as usize;
            let spread = i32::from(room >= 8);
            return Budget {
                spread,
                small: 1,
                period: 1,
                terms: (room >> spread).clamp(1, self.cols),
            };
        }
        let groups = self.cols.div_ceil(GROUP);
        let of_group = |small: u32| match purpose {
            Purpose::Runs => GROUP * MAX_CODE as usize,
            _ => self.peak() as usize + GROUP * small as usize,
        };
        // Both spreads together take two bits. Payloads must all be seen, so they come first.
        let spread = i32::from(
            purpose != Purpose::Runs
                && (purpose != Purpose::Payloads || room >= 4 * groups * of_group(1)),
        );
        let room = room >> (2 * spread);
        let small = (1..=MAX_SMALL).rfind(|&small| groups * of_group(small) <= room).unwrap_or(1);
        let live = (room / of_group(small) * GROUP / self.scheme.block_len).max(1);
        let period = (self.cols / self.scheme.block_len).div_ceil(live);
        Budget { spread, small, period, terms: self.cols }
    }

    fn set_scales(
        &self,
        anatomy: &Anatomy,
        exponents: RangeInclusive<i32>,
        draw: &mut Draw,
        block: &mut [u8],
    ) {
        for scale in anatomy.scales {
            let (is_negative, exponent) = (draw.coin(), draw.within(exponents.clone()));
            // A plain weight is its own scale: a small whole number of the unit.
            let whole = if self.scheme.is_quantised() {
                1
            } else {
                1 + draw.below(PLAIN_WEIGHT as usize) as u32
            };
            let fraction = (u64::from(whole) << (32 - whole.ilog2())) as u32;
            scale.set(
                block,
                anatomy.format.compose(is_negative, exponent + whole.ilog2() as i32, fraction),
            );
        }
    }

    /// Activations without zeros. Groups that the path scales apart get units of their own.
    fn dense(&self, budget: &Budget, is_off_grid: bool, unit: f32, draw: &mut Draw, x: &mut [f32]) {
        let shared = if let Width::Q8(group) = self.arithmetic.x { group } else { GROUP };
        for x in x.chunks_mut(shared) {
            let unit = unit * power_of_two(draw.within(0..=budget.spread));
            for group in x.chunks_mut(GROUP) {
                group.fill_with(|| {
                    let size = 1 + draw.below(budget.small as usize);
                    signed(draw, size as f32 * unit)
                });
                let peak = draw.below(group.len());
                // Each pair's shifts cancel, since Q8_1 may keep the sum of the unrounded values.
                for (number, pair) in group.chunks_exact_mut(2).enumerate() {
                    if is_off_grid && number != peak / 2 {
                        let shift = draw.within(-15..=15) as f32 / 32.0 * unit;
                        (pair[0], pair[1]) = (pair[0] + shift, pair[1] - shift);
                    }
                }
                group[peak] = signed(draw, self.peak() * unit);
            }
        }
    }

    /// Every block gets one payload, in which one element is the scale times a power of two. Each
    /// column picks that element of some block.
    fn scale_bits(
        &self,
        anatomy: &Anatomy,
        scale: usize,
        draw: &mut Draw,
        blocks: &mut [u8],
        x: &mut [f32],
    ) {
        let Anatomy { scheme, format, scales, .. } = anatomy;
        let position = anatomy.feeds(scale)[draw.below(anatomy.feeds(scale).len())];
        let mut payload = blocks[..scheme.block_bytes].to_vec();
        scales.iter().for_each(|other| other.set(&mut payload, 0));
        scales[scale].set(&mut payload, format.compose(false, 0, 0));
        // IQ1's shift times a full scale would round in f16. Under 127 and -127 in one group it cancels.
        let is_paired = self.peak() == MAX_CODE
            && self.arithmetic.weights != Width::F32
            && anatomy.signs.iter().any(|&place| scheme.values()[place].family == "shift");
        let factor = |payload: &[u8]| {
            scheme.element(payload, position)
                - if is_paired { scheme.element(payload, position ^ 1) } else { 0.0 }
        };
        while !(-3..=4).any(|power| factor(&payload).abs() == power_of_two(power)) {
            for &place in scheme.depends(position).iter().filter(|&&place| place >= scales.len()) {
                let value = &scheme.values()[place];
                value.set(&mut payload, draw.bits(value.width() as u32));
            }
        }
        let is_wide = self.arithmetic.precision() == Precision::F32;
        // A minimum is multiplied by a group's sum in f16 on some paths that are otherwise wide.
        let exponents = overlap(
            &if is_wide && anatomy.window.is_none() { -30..=30 } else { -11..=3 },
            &format.exponents,
        );
        let has_subnormals =
            self.has_subnormals && *format.exponents.start() >= -14 && format.mantissa_bits > 0;
        // Where a sub-scale counts eighths, its product with a subnormal scale loses three bits in f16.
        let is_fraction =
            |value: &Value| value.role == Role::SubScale && value.number(0).fract() != 0.0;
        let lost_bits = if !is_wide && scheme.values().iter().any(is_fraction) { 0b111 } else { 0 };
        for block in blocks.chunks_exact_mut(scheme.block_bytes) {
            block.copy_from_slice(&payload);
            let fraction = if draw.coin() {
                draw.word()
            } else {
                1 << (31 - draw.below(format.mantissa_bits.max(1) as usize))
            };
            let raw = format.compose(draw.coin(), draw.within(exponents.clone()), fraction);
            let is_subnormal = has_subnormals && draw.bits(2) == 0;
            scales[scale].set(
                block,
                if is_subnormal { format.without_exponent(raw) & !lost_bits } else { raw },
            );
            scheme.derive(block);
        }
        for x in x.chunks_exact_mut(self.cols) {
            let at = draw.below(self.cols / scheme.block_len) * scheme.block_len + position;
            x[at] = self.peak();
            if is_paired {
                x[at ^ 1] = -MAX_CODE;
            } else if self.peak() == MAX_CODE && anatomy.window.is_some() && scale == 1 {
                // The neighbour has the same weight, and makes the group's sum a power of two.
                x[at ^ 1] = 1.0;
            }
        }
    }
}

fn signed(draw: &mut Draw, size: f32) -> f32 {
    if draw.coin() { -size } else { size }
}

/// One activation in each of `terms` equal stretches.
fn sparse(terms: usize, unit: f32, draw: &mut Draw, x: &mut [f32]) {
    for term in 0..terms {
        let stretch = term * x.len() / terms..(term + 1) * x.len() / terms;
        x[stretch.start + draw.below(stretch.len())] = signed(draw, unit);
    }
}

/// Signs that change every so many activations, or never.
fn runs(unit: f32, draw: &mut Draw, x: &mut [f32]) {
    let (length, first) = (
        [usize::MAX, usize::MAX, GROUP, GROUP / 2, 1][draw.below(5)],
        signed(draw, MAX_CODE * unit),
    );
    x.iter_mut()
        .enumerate()
        .for_each(|(at, x)| *x = if (at / length) % 2 == 0 { first } else { -first });
}
