//! Mat-vec inputs whose sums are exact in any order and any factoring.
//!
//! Every scale of a row is a signed power of two, the largest R times the smallest, and `x` holds
//! integers. All terms are then whole numbers of one unit, and no partial sum exceeds
//! R * W * sum(|x|) units, where W is [`Scheme::max_weight`]. That is kept within 2^24.

use std::ops::RangeInclusive;

use qconform_reference::{Scheme, fast};

use crate::anatomy::{Anatomy, overlap};
use crate::draw::{Draw, Key};
use crate::narrow::{F16_SPAN, shrink_sub_scales};

/// Every whole number up to this is an f32.
const F32_SPAN: u32 = 1 << 24;

/// The largest `x` outside [`Style::Wide`]. It survives narrowing to bf16, so that fault shows in
/// one style alone.
const NARROW_X: u32 = 255;

/// What a case is meant to expose.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Style {
    /// Random signs and sizes: lost, repeated and misplaced terms.
    Dense,
    /// The smallest scales there are: flushing. An f32 scale stays normal, since a device may flush
    /// any f32 partial sum.
    Subnormal,
    /// Terms that pile up, to sums above 2,048 and 65,504: a narrow accumulator.
    SameSign,
    /// Entries of `x` of over 11 significant bits, as many as fit: narrowed activations.
    Wide,
}

impl Style {
    /// Every style.
    pub const ALL: [Self; 4] = [Self::Dense, Self::Subnormal, Self::SameSign, Self::Wide];
}

/// One mat-vec case.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    /// The weights' scheme.
    pub scheme: &'static Scheme,
    /// The run's seed.
    pub seed: u64,
    /// Cases that differ only in this get other scales and another `x`.
    pub index: u64,
    /// What to expose.
    pub style: Style,
    /// Elements in a row: a whole number of blocks, at least one.
    pub cols: usize,
    /// Rows in a batch, at least one.
    pub rows: usize,
    /// Each has its own rows and its own `x`.
    pub batches: usize,
    /// `x` must be exact in f16.
    pub f16_x: bool,
    /// Every product and partial sum must be exact in f16. That leaves room for few non-zero `x`.
    pub f16_arithmetic: bool,
}

/// Rewrites the scales of `blocks`, and returns `cols` entries of `x` for each batch, as dense as the
/// construction allows. Codes are kept. So are sub-scales, unless they leave no room for a wide `x`
/// or for f16 arithmetic.
///
/// # Panics
/// Unless `blocks` holds `cols * rows * batches` elements.
pub fn make_exact(request: &Request, blocks: &mut [u8]) -> Vec<f32> {
    make_within(request, blocks, u32::MAX)
}

/// As [`make_exact`], with R * sum(|x|) at most `budget` as well.
pub(crate) fn make_within(request: &Request, blocks: &mut [u8], budget: u32) -> Vec<f32> {
    let Request { scheme, cols, rows, batches, .. } = *request;
    let row_bytes = cols / scheme.block_len * scheme.block_bytes;
    assert_eq!(blocks.len(), row_bytes * rows * batches, "blocks do not fill the request's shape");
    let anatomy = Anatomy::of(scheme);
    let purpose = format!("mat-vec {}", request.style as u8);
    let mut draw = Key::new(request.seed, scheme, &purpose).stream(request.index);
    let plan = Budget::new(request, anatomy, blocks, budget, &mut draw);

    let mut all_x = Vec::with_capacity(cols * batches);
    for batch in blocks.chunks_exact_mut(row_bytes * rows) {
        batch.chunks_exact_mut(row_bytes).for_each(|row| plan.set_scales(anatomy, &mut draw, row));
        let mut x = plan.x(cols, &mut draw);
        if request.style == Style::SameSign {
            align_signs(anatomy, batch, &mut x);
        }
        all_x.extend(x);
    }
    blocks.chunks_exact_mut(scheme.block_bytes).for_each(|block| scheme.derive(block));
    all_x
}

/// How a case spends its budget of significant bits.
struct Budget {
    /// The most that sum(|x|) may be.
    budget: u32,
    /// Of the non-zero entries of `x`.
    sizes: RangeInclusive<i32>,
    /// Set in every non-zero size.
    low_bit: i32,
    /// log2(R).
    spread: i32,
    /// Those that a row's scales may have.
    exponents: RangeInclusive<i32>,
}

impl Budget {
    fn new(
        request: &Request,
        anatomy: &Anatomy,
        blocks: &mut [u8],
        budget: u32,
        draw: &mut Draw,
    ) -> Self {
        let wide = request.style == Style::Wide && !request.f16_arithmetic;
        let (span, wanted_weight) = match (request.f16_arithmetic, wide) {
            (true, _) => (F16_SPAN, F16_SPAN / 8),
            (false, true) => (F32_SPAN, F32_SPAN / (8 * 2 * F16_SPAN)),
            (false, false) => (F32_SPAN, F32_SPAN),
        };
        let budget = budget.min(span / shrink_sub_scales(anatomy, blocks, wanted_weight, f64::abs));
        let room = budget / request.cols as u32;
        let spread = match room {
            _ if wide => 0,
            0..4 => 0,
            4..32 => 1,
            32..2048 => 2,
            2048.. => 3,
        };
        let sizes = if wide {
            // Every other case has just enough bits, to reach as many columns as it can.
            let most = if request.index.is_multiple_of(2) { 12 } else { budget.ilog2() as i32 };
            let bits = if request.f16_x { 11 } else { draw.within(12..=most) };
            1 << (bits - 1)..=(1 << bits) - 1
        } else {
            1..=(room >> spread).clamp(1, NARROW_X) as i32
        };
        let exponents = exponents(request, anatomy);
        let spread = spread.min(exponents.end() - exponents.start());
        Self { budget: budget >> spread, sizes, low_bit: wide.into(), spread, exponents }
    }

    fn set_scales(&self, anatomy: &Anatomy, draw: &mut Draw, row: &mut [u8]) {
        let least = draw.within(*self.exponents.start()..=self.exponents.end() - self.spread);
        // An affine pair lies at most two binades apart, which is inside every window.
        let gap = if anatomy.window.is_some() { self.spread.min(2) } else { self.spread };
        for block in row.chunks_exact_mut(anatomy.scheme.block_bytes) {
            let least = least + draw.within(0..=self.spread - gap);
            for scale in anatomy.scales {
                let exponent = draw.within(least..=least + gap);
                scale.set(block, anatomy.format.compose(draw.coin(), exponent, 0));
            }
        }
    }

    /// Columns are filled in random order until the budget is spent.
    fn x(&self, cols: usize, draw: &mut Draw) -> Vec<f32> {
        let mut x = vec![0.0; cols];
        let mut budget = self.budget;
        for column in draw.deck(cols) {
            let size = draw.within(self.sizes.clone()) | self.low_bit;
            let Some(left) = budget.checked_sub(size as u32) else { break };
            budget = left;
            x[column as usize] = if draw.coin() { -size } else { size } as f32;
        }
        x
    }
}

fn exponents(request: &Request, anatomy: &Anatomy) -> RangeInclusive<i32> {
    let normal = &anatomy.format.exponents;
    let least = anatomy.format.least_exponent();
    match request.style {
        // An eighth of the scale is still normal, and twice the largest sum is still finite.
        _ if request.f16_arithmetic => overlap(&(-10..=3), normal),
        Style::Subnormal if least < -120 => -120..=-112,
        Style::Subnormal => least..=(normal.start() - 1).max(least),
        Style::SameSign => overlap(&(-2..=14), normal),
        // Most sums then fit an f16 output.
        Style::Dense | Style::Wide => overlap(&(-11..=3), normal),
    }
}

/// Makes every term of the first row positive. The other rows share its `x`, so there it is each
/// block's part of the sum that becomes positive, if its scales have a sign.
fn align_signs(anatomy: &Anatomy, batch: &mut [u8], x: &mut [f32]) {
    let scheme = anatomy.scheme;
    let mut weights = vec![0.0; x.len()];
    let row_bytes = x.len() / scheme.block_len * scheme.block_bytes;
    for (index, row) in batch.chunks_exact_mut(row_bytes).enumerate() {
        fast::decode(scheme, row, &mut weights);
        if index == 0 {
            let terms = x.iter_mut().zip(&weights);
            terms.filter(|(x, weight)| **x * **weight < 0.0).for_each(|(x, _)| *x = -*x);
        }
        let terms = weights.chunks(scheme.block_len).zip(x.chunks(scheme.block_len));
        for (block, (weights, x)) in row.chunks_exact_mut(scheme.block_bytes).zip(terms) {
            if weights.iter().zip(x).map(|(weight, x)| weight * x).sum::<f32>() < 0.0 {
                for scale in anatomy.scales {
                    scale.set(block, anatomy.format.negate(scale.get(block)));
                }
            }
        }
    }
}
