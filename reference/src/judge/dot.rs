//! Judges the rows of a matrix-vector product.

use super::quantity::{Quantity, Search, flush_of};
use crate::fast::{Path, on_path};
use crate::{Deviation, Deviations, Finding, Output, ScaleClass, ScaleFormat, Scheme};

/// Judges the dot products of one `x` with one row after another.
///
/// Either `x` has one non-zero entry, and that element's deviations apply, or the caller has chosen
/// scales and `x` so that no partial sum rounds in any order. Either zero is exact, as a sum's sign
/// of zero depends on its order. One undefined scale leaves a row unjudged, even where `x` is zero.
pub struct Dot<'a> {
    scheme: &'a Scheme,
    x: &'a [f32],
    output: Output,
    /// The place of the only entry that is not zero.
    one_hot: Option<usize>,
    /// The row that was last summed.
    weights: Vec<f32>,
}

impl<'a> Dot<'a> {
    /// A judge for rows of `scheme` as long as `x`.
    pub fn new(scheme: &'a Scheme, x: &'a [f32], output: Output) -> Self {
        let mut places = (0..x.len()).filter(|&column| x[column] != 0.0);
        let one_hot = places.next().filter(|_| places.next().is_none());
        Self { scheme, x, output, one_hot, weights: vec![0.0; x.len()] }
    }

    /// The expected bits of the product with `row`, and the finding on `actual`.
    ///
    /// # Panics
    ///
    /// Unless `row` is whole blocks with one element for each entry of `x`.
    pub fn judge(&mut self, row: &[u8], actual: u32) -> (u32, Finding) {
        let Self { scheme, x, output, one_hot, .. } = *self;
        scheme.assert_sizes(row, x.len());
        let quantity = match one_hot {
            Some(column) => {
                let block =
                    &row[column / scheme.block_len * scheme.block_bytes..][..scheme.block_bytes];
                Quantity::element(scheme, block, column % scheme.block_len, output)
                    .times(x[column].into())
            }
            None => Quantity::plain(self.sum(row)),
        };
        let expected = quantity.expected(output);
        if !row.chunks_exact(scheme.block_bytes).all(|block| scheme.is_judged(block)) {
            return (expected, Finding::Unjudged);
        }
        let finding = match quantity.judge(output, actual, Deviations::ALL) {
            Finding::Deviates(set) if set == Deviation::ZeroSign.into() => Finding::Exact,
            Finding::Wrong if one_hot.is_none() => self.flushed(row, actual),
            finding => finding,
        };
        (expected, finding)
    }

    /// No sum rounds, so the order is free, and many at once use vector instructions.
    pub(super) fn sum(&mut self, row: &[u8]) -> f64 {
        const AT_ONCE: usize = 16;
        let path = Path::best();
        path.decode(self.scheme, row, &mut self.weights);
        let product = |(&weight, &x): (&f32, &f32)| f64::from(weight) * f64::from(x);
        let (weights, last_weights) = self.weights.as_chunks::<AT_ONCE>();
        let (x, last_x) = self.x.as_chunks::<AT_ONCE>();
        let sums = on_path!(path, _simd => {
            let mut sums = [0.0; AT_ONCE];
            for (weights, x) in weights.iter().zip(x) {
                for lane in 0..AT_ONCE {
                    sums[lane] += product((&weights[lane], &x[lane]));
                }
            }
            sums
        });
        sums.into_iter().chain(last_weights.iter().zip(last_x).map(product)).sum()
    }

    /// Whether flushing subnormal scales explains `actual`.
    fn flushed(&mut self, row: &[u8], actual: u32) -> Finding {
        let Self { scheme, x, output, .. } = *self;
        let mut search = Search { output, actual, allowed: Deviations::ALL, mildest: None };
        let scales: Vec<_> = scheme.scales().collect();
        match scales.first().and_then(|&(_, format)| flush_of(format)) {
            Some(Deviation::F16Flush) => {
                for row in with_flushed_scales(scheme, row) {
                    search.sum(self.sum(&row), 0.0, Deviation::F16Flush.into());
                }
            }
            // Which products and partial sums are subnormal depends on the kernel's order. So any term
            // under a subnormal scale may be lost, and with each, one subnormal partial sum.
            Some(flush) => {
                let (scale, format) = scales[0];
                let total = self.sum(row);
                let (mut low, mut high) = (total, total);
                for (column, (&weight, &x)) in self.weights.iter().zip(x).enumerate() {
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
}

/// The row as each kernel sees it that reads subnormal f16 scales as zero. A kernel reads a scale
/// the same way in every block, but may read the minimum another way.
pub(super) fn with_flushed_scales(scheme: &Scheme, row: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let scales = scheme.scales().filter(|(_, format)| *format == ScaleFormat::F16);
    (1..1_u32 << scales.clone().count()).map(move |chosen| {
        let mut row = row.to_vec();
        for block in row.chunks_exact_mut(scheme.block_bytes) {
            for (n, (scale, format)) in scales.clone().enumerate() {
                if chosen >> n & 1 == 1 && format.class(scale.get(block)) == ScaleClass::Subnormal {
                    scale.set(block, 0);
                }
            }
        }
        row
    })
}

#[cfg(test)]
mod tests;
