//! Holds a product's output against the reference.

use qconform_reference::internal::{
    CUT_SUMS, CutSums, GROUPS, NarrowDot, Precision, Width, exact_dots,
};
use qconform_reference::{Finding, Output, fast};

use super::{Product, X};
use crate::case::{Case, DST, Exactness};
use crate::op::{Contract, Difference, Differences, Explanation, judge};

/// The weights that are decoded at a time, few enough to stay in a processor's cache while every
/// column passes by them.
const TILE_ELEMENTS: usize = 1 << 15;

/// The columns of the output that one matrix makes, each with its activations.
type Columns<'a> = Vec<(usize, &'a [f32])>;

pub(super) fn compare(
    product: &Product,
    contract: &Contract,
    case: &Case,
    output: &[u8],
    differences: &mut Differences<'_>,
) -> u64 {
    let (shape, cols) = (&case.shape, contract.cols(&case.shape));
    let mut x = case.get::<f32>(X).to_vec();
    if case.exactness != Exactness::Ordinary && matches!(case.arithmetic.x, Width::Q8(_)) {
        x.chunks_mut(cols).for_each(|x| case.arithmetic.x.narrow(x));
    }
    let count = contract.extents(DST, shape)[1..].iter().product();
    let mut by_matrix = vec![Columns::new(); shape.batches()];
    for column in 0..count {
        let (matrix, x_row) = product.factors(case, column);
        by_matrix[matrix].push((column, &x[x_row * cols..][..cols]));
    }
    let mut found = Vec::new();
    let matrices = case.blocks.chunks(case.blocks.len() / shape.batches()).zip(&by_matrix);
    for (matrix, (blocks, columns)) in
        matrices.enumerate().filter(|(_, (_, columns))| !columns.is_empty())
    {
        let judge =
            Judge { contract, case, output, first_row: matrix * shape.rows, blocks, columns };
        match case.exactness {
            Exactness::Ordinary => judge.bounded(&mut found),
            _ => judge.exact(&mut found),
        }
    }
    found.sort_unstable_by_key(|difference| difference.index);
    found.into_iter().for_each(&mut *differences.report);
    (count * shape.rows) as u64
}

/// The judge of one matrix.
struct Judge<'a> {
    contract: &'a Contract,
    case: &'a Case,
    output: &'a [u8],
    /// The number of its first row among those of all matrices.
    first_row: usize,
    blocks: &'a [u8],
    columns: &'a Columns<'a>,
}

impl Judge<'_> {
    fn exact(&self, found: &mut Vec<Difference>) {
        let (scheme, shape, cols) =
            (self.contract.scheme, &self.case.shape, self.contract.cols(&self.case.shape));
        let row_bytes = shape.row_blocks * scheme.block_bytes;
        let cut = CutSums::of(scheme).filter(|_| self.case.arithmetic.x == Width::Q8(GROUPS[0]));
        let tile_rows = TILE_ELEMENTS.div_ceil(cols).min(shape.rows);
        let (mut weights, mut sums) = (vec![0.0; tile_rows * cols], vec![0.0; tile_rows]);
        for (tile, blocks) in self.blocks.chunks(tile_rows * row_bytes).enumerate() {
            let weights = &mut weights[..blocks.len() / scheme.block_bytes * scheme.block_len];
            fast::decode(scheme, blocks, weights);
            for &(column, x) in self.columns {
                exact_dots(weights, x, &mut sums);
                for (row, (weights, &sum)) in
                    (tile * tile_rows..).zip(weights.chunks(cols).zip(&sums))
                {
                    let actual = f32::from_bits(self.actual(column, row));
                    if actual == sum || self.is_sum_of_narrowed(weights, x, actual) {
                        continue;
                    }
                    let blocks = &self.blocks[row * row_bytes..][..row_bytes];
                    let finding = match cut
                        .as_ref()
                        .is_some_and(|cut| cut.dots(blocks, weights, x).contains(&actual))
                    {
                        true => Finding::Deviates(CUT_SUMS),
                        false => Finding::Wrong,
                    };
                    found.push(self.difference(column, row, sum, finding));
                }
            }
        }
    }

    /// A path that narrows its weights may round them to the nearest, with ties either way, or towards zero.
    fn is_sum_of_narrowed(&self, weights: &[f32], x: &[f32], actual: f32) -> bool {
        let width = self.case.arithmetic.weights;
        let sum = |narrow: fn(Width, f32) -> f32| {
            let terms = weights.iter().zip(x).filter(|(_, x)| **x != 0.0);
            terms.map(|(weight, x)| narrow(width, *weight) * x).sum::<f32>()
        };
        width != Width::F32
            && [Width::nearest, Width::nearest_away, Width::truncated]
                .into_iter()
                .any(|narrow| actual == sum(narrow))
    }

    fn bounded(&self, found: &mut Vec<Difference>) {
        let row_bytes = self.case.shape.row_blocks * self.contract.scheme.block_bytes;
        for &(column, x) in self.columns {
            let mut dot = narrow_dot(self.contract, self.case, x);
            for (row, blocks) in self.blocks.chunks(row_bytes).enumerate() {
                let (exact, _, finding) = dot.judge(blocks, self.actual(column, row));
                if finding != Finding::Exact {
                    found.push(self.difference(column, row, exact as f32, finding));
                }
            }
        }
    }

    fn actual(&self, column: usize, row: usize) -> u32 {
        Output::F32.read(self.output, column * self.case.shape.rows + row)
    }

    fn difference(&self, column: usize, row: usize, expected: f32, finding: Finding) -> Difference {
        Difference {
            index: column * self.case.shape.rows + row,
            source: (self.first_row + row) * self.contract.cols(&self.case.shape),
            expected: expected.to_bits(),
            actual: self.actual(column, row),
            finding,
        }
    }
}

fn narrow_dot<'a>(contract: &Contract, case: &Case, x: &'a [f32]) -> NarrowDot<'a> {
    let terms = [Precision::F32, Precision::F16].map(|precision| contract.terms_in(precision));
    NarrowDot::new(contract.scheme, terms, case.arithmetic, x)
}

pub(super) fn explain(
    product: &Product,
    contract: &Contract,
    case: &Case,
    difference: &Difference,
) -> Explanation {
    let (scheme, cols, column) =
        (contract.scheme, contract.cols(&case.shape), difference.index / case.shape.rows);
    let x = &case.get::<f32>(X)[product.factors(case, column).1 * cols..][..cols];
    let picked: Vec<_> = (0..cols).filter(|&at| x[at] != 0.0).collect();
    let sum = match picked[..] {
        _ if case.exactness == Exactness::Ordinary => {
            let row = &case.blocks[difference.source / scheme.block_len * scheme.block_bytes..];
            let (_, error, _) = narrow_dot(contract, case, x)
                .judge(&row[..case.shape.row_blocks * scheme.block_bytes], 0);
            format!("a sum of {} products, which can move by {error:.2e} at most", picked.len())
        }
        [at] => format!(
            "({}) * x {:?} at element {at}",
            judge::formula(scheme, case, difference.source + at),
            x[at]
        ),
        _ => format!("a sum of {} products, exact in any order", picked.len()),
    };
    Explanation {
        formula: format!("{sum}, in column {column} of the output, with {}", case.arithmetic),
        has_column: false,
    }
}
