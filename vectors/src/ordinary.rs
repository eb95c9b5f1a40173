//! Inputs like a real model's, whose results round: Gaussian activations with outliers, over scales
//! of a realistic size with every bit in use.

use half::f16;
use qconform_reference::Scheme;
use qconform_reference::internal::{Precision, Terms};

use crate::anatomy::Anatomy;
use crate::draw::{Draw, Key};
use crate::matvec::Request;
use crate::spare::{power_of_two, precision};

/// The largest of 32 Gaussian weights whose standard deviation is 0.02, as in a trained model.
const LARGEST_WEIGHT: f64 = 0.05;
/// One activation in this many is an outlier.
const OUTLIER_PERIOD: usize = 64;
/// A sum in f16 keeps to this many products, since the bound grows by 0.4% with each.
const F16_PRODUCTS: usize = 3;

/// Gives the blocks ordinary scales, and returns an ordinary `x` with at most `nonzero` entries in
/// each batch that are not zero.
pub fn make_ordinary(request: &Request, nonzero: usize, blocks: &mut [u8]) -> Vec<f32> {
    set_ordinary_scales(request.scheme, precision(request), request.seed ^ request.index, blocks);
    ordinary_x(request, nonzero)
}

/// Gives the blocks ordinary scales, and returns an `x` with two entries in each batch, close together.
/// One is about `2^(index + 1)` times the other, yet with two terms the bound is small enough to show both.
pub fn make_outlier_pair(request: &Request, blocks: &mut [u8]) -> Vec<f32> {
    /// The fewest activations that kernels take as a group.
    const GROUP: usize = 4;
    set_ordinary_scales(request.scheme, Precision::F32, request.seed ^ request.index, blocks);
    let mut draw = Key::new(request.seed, request.scheme, "outlier pair").stream(request.index);
    let mut all = vec![0.0; request.cols * request.batches];
    for x in all.chunks_mut(request.cols) {
        let outlier = draw.below(x.len());
        let neighbour = (outlier ^ (1 + draw.below(GROUP - 1))).min(x.len() - 1);
        for (column, exponent) in [(neighbour, 9 - request.index as i32), (outlier, 10)] {
            let value =
                (power_of_two(exponent) * (1.0 + uniform(&mut draw))).copysign(gaussian(&mut draw));
            x[column] = if request.f16_x { as_normal_f16(value) } else { value };
        }
    }
    all
}

/// Sets the scales that a quantiser would give weights of a realistic size. For f16 arithmetic they
/// lie near one instead, where underflow does not swamp the bound.
pub fn set_ordinary_scales(
    scheme: &'static Scheme,
    precision: Precision,
    seed: u64,
    blocks: &mut [u8],
) {
    let Anatomy { scales, format, window, .. } = Anatomy::of(scheme);
    let terms = Terms::of(scheme, precision);
    let mut draw = Key::new(seed, scheme, "ordinary scales").stream(0);
    for block in blocks.chunks_exact_mut(scheme.block_bytes) {
        let largest = LARGEST_WEIGHT * f64::from(power_of_two(draw.within(-2..=2)));
        for (index, scale) in scales.iter().enumerate() {
            let usual = match (precision, window, index) {
                (Precision::F16, ..) => 0.25,
                (_, None, _) => largest / terms.largest_weight,
                // An affine block's codes span both signs, and its minimum centres them.
                (_, Some(_), 0) => 2.0 * largest / terms.largest_weight,
                (_, Some(_), _) => -largest / terms.largest_minimum,
            };
            let number = usual * f64::from(1.0 + uniform(&mut draw));
            let is_negative = if window.is_some() { number < 0.0 } else { draw.coin() };
            let exponent =
                ((number.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(format.least_exponent());
            let raw = format.compose(is_negative, exponent, (number.to_bits() >> 20) as u32);
            scale.set(block, raw | (draw.word() & ((1 << format.spare_bits) - 1)));
        }
        scheme.derive(block);
    }
}

/// An ordinary `x` for each batch. Its non-zero entries are spread evenly over the row.
pub fn ordinary_x(request: &Request, nonzero: usize) -> Vec<f32> {
    let mut draw = Key::new(request.seed, request.scheme, "ordinary x").stream(request.index);
    let cols = request.cols;
    let nonzero = match request.f16_arithmetic {
        true => 1 + draw.below(F16_PRODUCTS),
        false => nonzero.min(cols),
    };
    let mut all = vec![0.0; cols * request.batches];
    for x in all.chunks_mut(cols) {
        let gain = power_of_two(draw.within(-8..=2)) * (1.0 + uniform(&mut draw));
        for n in 0..nonzero {
            let stretch = n * cols / nonzero..(n + 1) * cols / nonzero;
            let value = match request.f16_arithmetic {
                true => (0.125 + 0.375 * uniform(&mut draw)).copysign(gaussian(&mut draw)),
                false => gain * activation(request.index, &mut draw),
            };
            x[stretch.start + draw.below(stretch.len())] =
                if request.f16_x { as_normal_f16(value) } else { value };
        }
    }
    all
}

/// Successive cases imitate different places in a network.
pub(crate) fn activation(case: u64, draw: &mut Draw) -> f32 {
    let (value, is_outlier) = (gaussian(draw), draw.below(OUTLIER_PERIOD) == 0);
    match case % 4 {
        0 if is_outlier => value * 50.0,
        1 if is_outlier => value * 1000.0,
        // After a gate: a product, so many are tiny and some are a zero of either sign.
        2 => value * gaussian(draw).max(0.0),
        _ => value,
    }
}

/// From 0 up to 1.
pub(crate) fn uniform(draw: &mut Draw) -> f32 {
    draw.bits(24) as f32 * power_of_two(-24)
}

/// The sum of twelve uniform numbers has variance one. It needs no logarithm, whose last bit would
/// differ from one machine to the next.
fn gaussian(draw: &mut Draw) -> f32 {
    (0..12).map(|_| uniform(draw) - 0.5).sum()
}

/// A device may read a subnormal f16 as zero.
fn as_normal_f16(value: f32) -> f32 {
    let narrow = f16::from_f32(value.clamp(f16::MIN.to_f32(), f16::MAX.to_f32()));
    if narrow.is_normal() { narrow.to_f32() } else { 0.0 }
}
