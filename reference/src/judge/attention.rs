//! The result of one query of attention, and how far rounding can move it. `docs/cache.md` derives the bound.

use super::bound::{Precision, Terms};
use crate::scale::power_of_two;
use crate::{Role, ScaleFormat, Scheme, fast};

/// The roundings in one product of a score: the query, the scale, their product, the key, and the product with it.
const SCORE_ROUNDINGS: f64 = 5.0;
/// The roundings in one term of the output: the weight, its product, the inverse of the weights' sum, and its product.
const OUTPUT_ROUNDINGS: f64 = 4.0;
/// Those in decoding an element that the type does not hold: two scales, and a minimum.
const DECODING_ROUNDINGS: f64 = 3.0;
/// Kernels keep their weights down to an eighth, by adding up to 3 to the largest score. The exponential
/// and its argument round at that size.
const SHIFT_ROUNDINGS: f64 = 8.0;
/// Those in a cap on scores, at the size of the cap: a division, a product, and four for `tanh`.
const CAP_ROUNDINGS: f64 = 6.0;
/// Those in a slope times the mask: the slope, and the product.
const SLOPE_ROUNDINGS: f64 = 2.0;
/// The slope is a power in f32, whose base is rounded and whose exponent is below 128.
const POWER_ERROR: f64 = power_of_two(-16);
/// Smaller blocks are those that a scheme without a zero scale has for zeros.
const NEGLIGIBLE: f64 = power_of_two(-100);

/// Attention over keys and values in two schemes, in one arithmetic.
pub struct Attention {
    keys: Terms,
    values: Terms,
    schemes: [&'static Scheme; 2],
    /// The most that one operation moves its result by, as a share of it.
    unit: f64,
    /// A weight below this share of the largest can be lost. So can a term below this.
    floor: f64,
    /// Whether the query may be rounded to 8 bits.
    quantises_query: bool,
    /// Whether an element of V is formed from terms that can be larger than itself.
    has_offsets: bool,
}

/// A key that the mask leaves to a query.
pub struct LiveKey<'a> {
    /// Its row of K.
    pub key: &'a [u8],
    /// Its row of V.
    pub value: &'a [u8],
    /// What is added to its score.
    pub mask: f32,
}

/// How a head's products with the keys become its scores.
#[derive(Clone, Copy)]
pub struct Scoring {
    /// Multiplies each product.
    pub scale: f32,
    /// Takes a scaled product `s` to `cap * tanh(s / cap)`.
    pub cap: Option<f32>,
    /// Multiplies the mask.
    pub slope: Option<f64>,
    /// The score of one more key, whose value is zero.
    pub sink: Option<f32>,
}

impl Scoring {
    /// With a scale alone.
    pub fn plain(scale: f32) -> Self {
        Self { scale, cap: None, slope: None, sink: None }
    }
}

/// The right output for one query.
pub struct Attended {
    /// Each element, without rounding.
    pub exact: Vec<f64>,
    /// The most that a right kernel's element differs from it.
    pub errors: Vec<f64>,
    /// The weight of each live key.
    pub weights: Vec<f64>,
}

impl Attention {
    /// In f16, each step may be in f16 but the sum of the weights, or in bf16 if K or V is.
    /// `truncates` is for a device whose conversions do not round to the nearest.
    pub fn new(
        keys: &'static Scheme,
        values: &'static Scheme,
        precision: Precision,
        truncates: bool,
    ) -> Self {
        let has_bf16 = [keys, values]
            .iter()
            .any(|scheme| scheme.values()[0].scale_format() == Some(ScaleFormat::Bf16));
        let (unit, floor) = match precision {
            // No operation of the APIs is off by more than four last places.
            Precision::F32 => (-21, -100),
            Precision::F16 => (if has_bf16 { -8 } else { -11 } + i32::from(truncates), -11),
        };
        let [key_terms, value_terms] = [keys, values].map(|scheme| Terms::of(scheme, precision));
        Self {
            keys: key_terms,
            values: value_terms,
            schemes: [keys, values],
            unit: power_of_two(unit),
            floor: power_of_two(floor),
            quantises_query: precision == Precision::F16 && keys.is_quantised(),
            has_offsets: value_terms.largest_minimum != 0.0
                || value_terms.stored_weight() > value_terms.largest_weight,
        }
    }

    /// The largest score under which rounding moves a score of one product by about a quarter at most.
    pub fn largest_score(&self) -> f32 {
        (0.28 / ((SCORE_ROUNDINGS + 1.0) * self.unit.max(power_of_two(-11)))) as f32
    }

    /// The sum of the magnitudes of the terms that an element of a block of K is formed from.
    pub fn key_size(&self, block: &[u8]) -> f64 {
        self.keys.stored_size(block)
    }

    /// The output for `query`. There is at least one key. `decodes_exactly` promises that every scale is a power of two.
    pub fn attend(
        &self,
        query: &[f32],
        scoring: Scoring,
        live: &[LiveKey<'_>],
        decodes_exactly: bool,
    ) -> Attended {
        let scores = self.scores(query, scoring, live);
        let top = scores.iter().fold(f64::NEG_INFINITY, |top, &(score, _)| top.max(score));
        let is_even = scores.iter().all(|&(score, error)| score == 0.0 && error == 0.0);
        // Each weight, with how many times larger or smaller rounding can make it.
        let weight = |&(score, error): &(f64, f64)| match is_even {
            true => (1.0, 1.0),
            false => (
                (score - top).exp(),
                (error + self.unit * (2.0 * (top - score) + SHIFT_ROUNDINGS)).exp(),
            ),
        };
        let weights: Vec<_> = scores.iter().map(weight).collect();
        let total: f64 = weights.iter().map(|(weight, _)| weight).sum();
        let least_total: f64 = weights.iter().map(|(weight, doubt)| weight / doubt).sum();
        let heaviest =
            weights.iter().fold(0.0_f64, |most, (weight, doubt)| most.max(weight * doubt));
        let is_faint = |&(weight, doubt): &(f64, f64)| weight / doubt < self.floor * heaviest;

        let scheme = self.schemes[1];
        let cols = live[0].value.len() / scheme.block_bytes * scheme.block_len;
        let shown: Vec<_> =
            live.iter().zip(&weights).filter(|(key, _)| !self.is_zero(key.value)).collect();
        let mut rows = vec![0.0; shown.len() * cols];
        let (mut exact, mut sizes, mut lost, mut terms) =
            (vec![0.0; cols], vec![0.0; cols], vec![0.0; cols], vec![0.0_f64; cols]);
        for (&(key, pair @ &(weight, doubt)), row) in shown.iter().zip(rows.chunks_mut(cols)) {
            fast::decode(scheme, key.value, row);
            let (is_faint, share, most) = (is_faint(pair), weight / total, weight * doubt);
            let (sizes, counted) = if is_faint { (&mut lost, 0.0) } else { (&mut sizes, 1.0) };
            for (exact, value) in exact.iter_mut().zip(&*row) {
                *exact += share * f64::from(*value);
            }
            // Without offsets an element has its own size, and a row is one run.
            let run = if self.has_offsets { scheme.block_len } else { cols };
            for (first, block) in (0..cols).step_by(run).zip(key.value.chunks(scheme.block_bytes)) {
                let of_block = if self.has_offsets { self.values.stored_size(block) } else { 0.0 };
                let sums = sizes[first..].iter_mut().zip(&mut terms[first..]);
                for ((sum, terms), value) in sums.zip(&row[first..first + run]) {
                    let size = of_block.max(value.abs().into());
                    *sum += most * size;
                    *terms += if size > NEGLIGIBLE { counted } else { 0.0 };
                }
            }
        }

        // Wrong weights move the output towards some rows, and away from others.
        let spread = |(weight, doubt): &(f64, f64)| weight * (doubt - 1.0);
        let of_zeros = weights.iter().map(spread).sum::<f64>()
            - shown.iter().map(|(_, pair)| spread(pair)).sum::<f64>();
        let faint: f64 = weights
            .iter()
            .filter(|pair| is_faint(pair))
            .map(|(weight, doubt)| weight * doubt)
            .sum();
        let mut errors: Vec<_> =
            exact.iter().map(|exact| (of_zeros.max(0.0) + 3.0 * faint) * exact.abs()).collect();
        for ((_, pair), row) in shown.iter().zip(rows.chunks(cols)) {
            let spread = spread(pair);
            for ((error, exact), value) in errors.iter_mut().zip(&exact).zip(row) {
                *error += spread * (f64::from(*value) - exact).abs();
            }
        }

        // The sums are scaled anew each time that the largest score rises. Equal scores are equal in a
        // kernel too, unless they come from a product.
        let mut strong: Vec<_> = scores
            .iter()
            .zip(&weights)
            .filter(|(_, pair)| !is_faint(pair))
            .map(|((score, _), _)| score.to_bits())
            .collect();
        let joining = if strong.len() > 1 { 2.0 } else { 0.0 };
        if query.iter().all(|q| *q == 0.0) {
            strong.sort_unstable();
            strong.dedup();
        }
        let has_sub_scales = scheme.values().iter().any(|value| value.role == Role::SubScale);
        let decoding = if decodes_exactly && !has_sub_scales { 0.0 } else { DECODING_ROUNDINGS };
        let roundings =
            OUTPUT_ROUNDINGS + decoding + joining + 2.0 * (strong.len() as f64 - 1.0).max(0.0);
        let (step, of_total) = (self.unit.ln_1p(), (scores.len() - 1) as f64 * power_of_two(-24));
        for (at, error) in errors.iter_mut().enumerate() {
            // For a small x, e^x - 1 is a little under x + x^2.
            let share = (roundings + (terms[at] - 1.0).max(0.0)) * step + of_total;
            let growth = if share < 1.0 { share + share * share } else { share.exp_m1() };
            let absolute = self.floor * heaviest * terms[at];
            *error = (*error + growth * sizes[at] + 3.0 * lost[at] + absolute) / least_total
                + self.floor / 8.0;
        }
        Attended {
            exact,
            errors,
            weights: weights[..live.len()].iter().map(|(weight, _)| weight / total).collect(),
        }
    }

    /// Each key's score with its mask, and the most that rounding moves it by. A sink comes last.
    fn scores(&self, query: &[f32], scoring: Scoring, live: &[LiveKey<'_>]) -> Vec<(f64, f64)> {
        let scheme = self.schemes[0];
        let hot: Vec<_> = (0..query.len()).filter(|&at| query[at] != 0.0).collect();
        let largest = super::arithmetic::largest(query);
        // Numbers of one magnitude all get the code 127.
        let is_moved = self.quantises_query && hot.iter().any(|&at| query[at].abs() != largest);
        let moved = if is_moved { f64::from(largest) / 254.0 } else { 0.0 };
        let roundings = SCORE_ROUNDINGS + hot.len() as f64 - 1.0;
        let (growth, mut row) = ((roundings * self.unit.ln_1p()).exp_m1(), vec![0.0; query.len()]);
        let of_key = |key: &LiveKey<'_>| {
            let (mut score, mut error) = (0.0, 0.0);
            if !hot.is_empty() {
                fast::decode(scheme, key.key, &mut row);
            }
            for group in hot.chunk_by(|a, b| a / scheme.block_len == b / scheme.block_len) {
                let size =
                    self.key_size(&key.key[group[0] / scheme.block_len * scheme.block_bytes..]);
                for &at in group {
                    let q = f64::from(query[at]);
                    score += q * f64::from(row[at]);
                    error += (growth * q.abs() + moved) * size + q.abs() * self.floor / 8.0;
                }
            }
            let (scale, mut mask) = (f64::from(scoring.scale), f64::from(key.mask));
            (score, error) = (score * scale, error * scale);
            if let Some(cap) = scoring.cap.map(f64::from) {
                // The slope of `tanh` is at most one.
                (score, error) =
                    (cap * (score / cap).tanh(), error + CAP_ROUNDINGS * self.unit * cap);
            }
            if let Some(slope) = scoring.slope {
                mask *= slope;
                error += (POWER_ERROR + SLOPE_ROUNDINGS * self.unit) * mask.abs();
            }
            (score + mask, error + self.unit * (mask.abs() + (score + mask).abs()))
        };
        let sink = scoring.sink.map(|sink| (f64::from(sink), self.unit * f64::from(sink.abs())));
        live.iter().map(of_key).chain(sink).collect()
    }

    fn is_zero(&self, row: &[u8]) -> bool {
        match self.schemes[1] {
            scheme if scheme.is_quantised() => row
                .chunks(scheme.block_bytes)
                .all(|block| self.values.stored_size(block) < NEGLIGIBLE),
            _ => row.iter().fold(0, |all, byte| all | byte) == 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Q8_0 block with one code throughout, under a scale of one unless that code is zero.
    fn block(code: i8) -> Vec<u8> {
        let scale: u16 = if code == 0 { 0 } else { 0x3c00 };
        [&scale.to_le_bytes()[..], &[code as u8; 32]].concat()
    }

    fn attend(precision: Precision, query: f32, keys: &[(i8, i8, f32)]) -> Attended {
        let q8_0 = Scheme::named("q8_0").unwrap();
        let rows: Vec<_> =
            keys.iter().map(|&(key, value, mask)| (block(key), block(value), mask)).collect();
        let live: Vec<_> =
            rows.iter().map(|(key, value, mask)| LiveKey { key, value, mask: *mask }).collect();
        let mut one_hot = [0.0; 32];
        one_hot[7] = query;
        Attention::new(q8_0, q8_0, precision, false).attend(
            &one_hot,
            Scoring::plain(0.5),
            &live,
            true,
        )
    }

    #[test]
    fn one_key_gives_its_value_within_a_quarter_of_the_smallest_step() {
        let half = attend(Precision::F16, 0.0, &[(5, -128, 0.0)]);
        assert!(half.exact[0] == -128.0 && half.errors[0] < 0.252, "{}", half.errors[0]);
        assert!(attend(Precision::F32, 0.0, &[(5, -128, 0.0)]).errors[0] < 0.00025);
    }

    #[test]
    fn weights_are_the_softmax_of_the_scaled_and_masked_scores() {
        let Attended { exact, weights, .. } =
            attend(Precision::F32, 1.0, &[(6, 100, -2.0), (0, 0, 0.0)]);
        let weight = 1.0 / (1.0 + (-1.0_f64).exp());
        assert!((weights[0] - weight).abs() < 1e-12 && (exact[0] - 100.0 * weight).abs() < 1e-10);
    }

    #[test]
    fn a_cap_comes_before_the_sloped_mask_and_a_sink_takes_weight_and_gives_nothing() {
        let (q8_0, key, value) = (Scheme::named("q8_0").unwrap(), block(1), block(90));
        let scoring = Scoring { scale: 0.25, cap: Some(2.0), slope: Some(0.5), sink: Some(1.0) };
        let live = [LiveKey { key: &key, value: &value, mask: -3.0 }];
        let attended = Attention::new(q8_0, q8_0, Precision::F32, false)
            .attend(&[1.0; 32], scoring, &live, true);
        let behind_sink = 1.0 - (2.0 * 4.0_f64.tanh() - 1.5);
        assert!((attended.exact[0] - 90.0 / (1.0 + behind_sink.exp())).abs() < 1e-10);
    }

    #[test]
    fn a_code_of_k_that_is_off_by_one_leaves_the_bound_at_the_largest_score() {
        let balanced = |code| attend(Precision::F16, 1.49, &[(code, 100, -94.6), (0, -100, 0.0)]);
        let (right, wrong) = (balanced(127), balanced(126));
        assert!((right.exact[0] - wrong.exact[0]).abs() > 1.5 * right.errors[0]);
    }
}
