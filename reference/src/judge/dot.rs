//! Judges one row of a matrix-vector product.

use super::quantity::{Quantity, Search, flush_of};
use crate::{Deviation, Deviations, Finding, Output, ScaleClass, Scheme, fast};

/// The expected bits of the dot product of `row` and `x`, and the finding on `actual`.
///
/// Either `x` has one non-zero entry, and that element's deviations apply, or the caller has chosen
/// scales and `x` so that no partial sum rounds in any order. Either zero is exact, as a sum's sign
/// of zero depends on its order. One undefined scale leaves the row unjudged, even where `x` is zero.
///
/// # Panics
///
/// Unless `row` is whole blocks and `x` has one entry for each of their elements.
pub fn dot(scheme: &Scheme, row: &[u8], x: &[f32], output: Output, actual: u32) -> (u32, Finding) {
    scheme.assert_sizes(row, x.len());
    let one_hot = only_non_zero(x);
    let quantity = match one_hot {
        Some(column) => {
            let block =
                &row[column / scheme.block_len * scheme.block_bytes..][..scheme.block_bytes];
            Quantity::element(scheme, block, column % scheme.block_len, output)
                .times(x[column].into())
        }
        None => Quantity::plain(sum(scheme, row, x)),
    };
    let expected = quantity.expected(output);
    if !row.chunks_exact(scheme.block_bytes).all(|block| scheme.is_judged(block)) {
        return (expected, Finding::Unjudged);
    }
    let finding = match quantity.judge(output, actual, Deviations::ALL) {
        Finding::Deviates(deviations) if deviations == Deviation::ZeroSign.into() => Finding::Exact,
        Finding::Wrong if one_hot.is_none() => flushed(scheme, row, x, output, actual),
        finding => finding,
    };
    (expected, finding)
}

/// The place of the only entry that is not zero.
fn only_non_zero(x: &[f32]) -> Option<usize> {
    // Whole pieces are tested without a branch, so that the compiler uses vector instructions.
    const PIECE: usize = 64;
    let is_used =
        |piece: &[f32]| piece.iter().fold(0, |bits, entry| bits | entry.to_bits()) << 1 != 0;
    let mut places =
        (x.chunks(PIECE).enumerate()).filter(|(_, piece)| is_used(piece)).flat_map(|(n, piece)| {
            (0..piece.len()).filter(|&i| piece[i] != 0.0).map(move |i| n * PIECE + i)
        });
    places.next().filter(|_| places.next().is_none())
}

fn decode(scheme: &Scheme, row: &[u8], columns: usize) -> Vec<f32> {
    let mut weights = vec![0.0; columns];
    fast::decode(scheme, row, &mut weights);
    weights
}

/// No sum rounds, so the order is free, and eight at once use vector instructions.
fn sum(scheme: &Scheme, row: &[u8], x: &[f32]) -> f64 {
    let mut sums = [0.0; 8];
    for (weights, x) in decode(scheme, row, x.len()).chunks(sums.len()).zip(x.chunks(sums.len())) {
        for ((sum, &weight), &x) in sums.iter_mut().zip(weights).zip(x) {
            *sum += f64::from(weight) * f64::from(x);
        }
    }
    sums.iter().sum()
}

/// Whether flushing subnormal scales explains `actual`.
fn flushed(scheme: &Scheme, row: &[u8], x: &[f32], output: Output, actual: u32) -> Finding {
    let mut search = Search { output, actual, allowed: Deviations::ALL, mildest: None };
    let scales: Vec<_> = scheme.scales().collect();
    match scales.first().and_then(|&(_, format)| flush_of(format)) {
        // A kernel reads a scale the same way in every block, but may read the minimum another way.
        Some(Deviation::F16Flush) => {
            for chosen in 1..1_u32 << scales.len() {
                let mut row = row.to_vec();
                for block in row.chunks_exact_mut(scheme.block_bytes) {
                    for (n, (scale, format)) in scales.iter().enumerate() {
                        if chosen >> n & 1 == 1
                            && format.class(scale.get(block)) == ScaleClass::Subnormal
                        {
                            scale.set(block, 0);
                        }
                    }
                }
                search.sum(sum(scheme, &row, x), 0.0, Deviation::F16Flush.into());
            }
        }
        // Which products and partial sums are subnormal depends on the kernel's order. So any term
        // under a subnormal scale may be lost, and with each, one subnormal partial sum.
        Some(flush) => {
            let (scale, format) = scales[0];
            let total = sum(scheme, row, x);
            let (mut low, mut high) = (total, total);
            for (column, (&weight, &x)) in decode(scheme, row, x.len()).iter().zip(x).enumerate() {
                let block = &row[column / scheme.block_len * scheme.block_bytes..];
                let term = f64::from(weight) * f64::from(x);
                if term != 0.0 && format.class(scale.get(block)) == ScaleClass::Subnormal {
                    low -= term.max(f32::MIN_POSITIVE.into());
                    high += (-term).max(f32::MIN_POSITIVE.into());
                }
            }
            search.stored(low, high, flush.into());
        }
        None => {}
    }
    search.mildest.map_or(Finding::Wrong, Finding::Deviates)
}

#[cfg(test)]
mod tests;
