//! Tells a right kernel's rounding from a fault, where a mat-vec's outputs alone do not.
//!
//! A kernel that biases or packs its codes forms terms larger than its weights, and may round in a
//! tight case. It is excused only if it is within the bound, and exact on the same `x` sent in parts.
//! In an ordinary case the bound admits such kernels, and with them one that merely shortens `x`.

use qconform_reference::internal::{BoundedDot, Precision, lowest_bit};
use qconform_reference::{Finding, Output};

use super::X;
use crate::case::{Case, Exactness};
use crate::op::{Contract, Run};
use crate::stop::Stop;

/// An activation of this many bits, times a byte and a sub-scale, is exact in f32 if it is alone.
const LONE_BITS: u32 = 13;
/// The lengths in bits that a shortened `x` is looked for at. Shorter ones fail an exact case.
const SHORTENED_BITS: std::ops::RangeInclusive<u32> = 12..=18;
/// With this many activations and rows, no kernel's rounding imitates a shortened `x` by chance.
const WITNESSES: usize = 24;
/// Two roundings to f32, as a share of the result.
const TWO_ROUNDINGS: f64 = 2.0 * f32::EPSILON as f64;

/// Whether the wrong sums in `output` are only a right kernel's rounding of a tight case.
pub(super) fn only_rounds(
    contract: &Contract,
    case: &Case,
    output: &[u8],
    run: &mut Run<'_>,
) -> Result<bool, Stop> {
    if case.exactness != Exactness::Tight {
        return Ok(false);
    }
    let mut part = case.judged_as(Exactness::Ordinary);
    if !contract.mismatches(&part, output).is_empty() {
        return Ok(false);
    }
    part.exactness = Exactness::Exact;
    let budget = contract.terms().budget() / scale_ratio(contract, case);
    let lone_bits = if contract.precision() == Precision::F32 { LONE_BITS } else { 1 };
    for entries in parts(case.get(X), budget, lone_bits) {
        let x = part.get_mut(X);
        x.fill(0.0_f32);
        entries.into_iter().for_each(|(column, value)| x[column] = value);
        if !contract.mismatches(&part, &run(&part)?).is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The largest ratio of two scales in one row. They are all powers of two.
fn scale_ratio(contract: &Contract, case: &Case) -> u32 {
    let scheme = contract.scheme;
    let scales = scheme.values().iter().filter(|value| value.scale_format().is_some());
    let ratio = |row: &[u8]| {
        let sizes = row
            .chunks(scheme.block_bytes)
            .flat_map(|block| scales.clone().map(|scale| scale.number(scale.get(block)).abs()));
        let sizes = sizes.filter(|size| *size > 0.0);
        (sizes.clone().fold(0.0, f64::max) / sizes.fold(f64::INFINITY, f64::min)) as u32
    };
    case.blocks.chunks(case.shape.row_blocks * scheme.block_bytes).map(ratio).fold(1, u32::max)
}

/// Whether every sum of an ordinary case is that of an `x` with fewer bits, and not of its own.
pub(super) fn shortens_x(contract: &Contract, case: &Case, output: &[u8]) -> bool {
    let is_all_f32 = contract.precision() == Precision::F32 && contract.output == Output::F32;
    let entries =
        || case.get::<f32>(X).iter().filter(|x| **x != 0.0).count() / case.shape.batches();
    if !is_all_f32 || case.exactness != Exactness::Ordinary || entries() < WITNESSES {
        return false;
    }
    let rows = case.blocks.chunks(case.shape.row_blocks * contract.scheme.block_bytes);
    let rows = rows.take(case.shape.rows).enumerate();
    let x = &case.get::<f32>(X)[..contract.cols(&case.shape)];
    let agrees = |dot: &mut BoundedDot<'_>, (index, row): (usize, &[u8])| {
        let actual = Output::F32.read(output, index);
        let sum = dot.judge(row, actual);
        sum.finding == Finding::Unjudged
            || (Output::F32.to_f64(actual) - sum.exact).abs() <= TWO_ROUNDINGS * sum.exact.abs()
    };
    let is_explained =
        SHORTENED_BITS.flat_map(|bits| [(bits, false), (bits, true)]).any(|(bits, rounds)| {
            let short: Vec<_> = x.iter().map(|x| shortened(*x, bits, rounds)).collect();
            let mut dot = BoundedDot::new(contract.terms(), &short, Output::F32);
            rows.clone().all(|row| agrees(&mut dot, row))
        });
    let mut dot = BoundedDot::new(contract.terms(), x, Output::F32);
    is_explained && rows.filter(|row| !agrees(&mut dot, *row)).count() >= WITNESSES
}

/// `x` with `bits` significant bits, rounded or cut off.
fn shortened(x: f32, bits: u32, rounds: bool) -> f32 {
    let dropped = f32::MANTISSA_DIGITS - bits;
    f32::from_bits((x.to_bits() + (u32::from(rounds) << (dropped - 1))) >> dropped << dropped)
}

/// Splits `x` into lists of columns and values that add up to it. Counted in the lowest bit of any
/// entry, a part's magnitudes add up to at most `budget`, or it is one value of `lone_bits` bits.
fn parts(x: &[f32], budget: u32, lone_bits: u32) -> Vec<Vec<(usize, f32)>> {
    let unit = x.iter().map(|x| lowest_bit((*x).into())).fold(f64::INFINITY, f64::min);
    let (mut parts, mut open, mut room) = (Vec::new(), Vec::new(), u64::from(budget));
    for (column, &value) in x.iter().enumerate().filter(|(_, value)| **value != 0.0) {
        let mut size = (f64::from(value.abs()) / unit) as u64;
        if size <= budget.into() {
            if size > room {
                parts.push(std::mem::take(&mut open));
                room = budget.into();
            }
            open.push((column, value));
            room -= size;
            continue;
        }
        while size > 0 {
            let piece = size & (((1 << lone_bits) - 1) << size.trailing_zeros());
            parts.push(vec![(column, ((piece as f64 * unit) as f32).copysign(value))]);
            size -= piece;
        }
    }
    parts.extend((!open.is_empty()).then_some(open));
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_add_up_to_x_and_keep_to_the_budget() {
        let x = [1.5, 0.0, -2.0, 0.5, -10.5, 2.5];
        // The unit is 0.5, so -10.5 is 21 units, or 10101 in binary.
        let expected =
            [vec![(4, -2.5)], vec![(4, -8.0)], vec![(0, 1.5), (2, -2.0), (3, 0.5)], vec![(5, 2.5)]];
        assert_eq!(parts(&x, 8, 3), expected);
    }
}
