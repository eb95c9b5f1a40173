//! Holds a product's output against the reference.

use qconform_reference::internal::{
    CutSums, Further, GROUPS, NarrowDot, Precision, Width, exact_dots,
};
use qconform_reference::{Deviation, Finding, Output, Scheme, fast};

use super::{Kind, Product, X};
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
        let judge = Judge {
            product,
            contract,
            case,
            output,
            first_row: matrix * shape.rows,
            blocks,
            columns,
        };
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
    product: &'a Product,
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
        let has_addends = !self.contract.optional_inputs.is_empty();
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
                    let actual = self.actual(column, row);
                    let addend =
                        if has_addends { self.product.addend(self.case, column, row) } else { 0.0 };
                    let judge = |sum: f32| stored(self.contract.output, sum + addend, actual);
                    let mut finding = judge(sum);
                    // In a narrow output, a rounded weight can look like a sum that is badly rounded.
                    let is_misrounded = matches!(finding, Finding::Deviates(how) if how.contains(Deviation::OutputRounding));
                    if finding == Finding::Wrong || is_misrounded {
                        let is_right = |sum: f32| matches!(judge(sum), Finding::Exact);
                        let blocks = &self.blocks[row * row_bytes..][..row_bytes];
                        if self.sums_of_narrowed(weights, x).any(is_right) {
                            continue;
                        } else if cut
                            .iter()
                            .flat_map(|cut| cut.dots(blocks, weights, x))
                            .any(is_right)
                        {
                            finding = Finding::Deviates(Further::CutSums.alone());
                        }
                    }
                    if finding != Finding::Exact {
                        found.push(self.difference(column, row, sum + addend, finding));
                    }
                }
            }
        }
    }

    /// A path that narrows its weights may round them to the nearest, with ties either way, or towards zero.
    fn sums_of_narrowed(&self, weights: &[f32], x: &[f32]) -> impl Iterator<Item = f32> {
        let width = self.case.arithmetic.weights;
        let sum = move |narrow: fn(Width, f32) -> f32| {
            let terms = weights.iter().zip(x).filter(|(_, x)| **x != 0.0);
            terms.map(|(weight, x)| narrow(width, *weight) * x).sum::<f32>()
        };
        let ways = [Width::nearest, Width::nearest_away, Width::truncated];
        ways.into_iter().filter(move |_| width != Width::F32).map(sum)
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
        self.contract.output.read(self.output, column * self.case.shape.rows + row)
    }

    fn difference(&self, column: usize, row: usize, expected: f32, finding: Finding) -> Difference {
        Difference {
            index: column * self.case.shape.rows + row,
            source: (self.first_row + row) * self.contract.cols(&self.case.shape),
            expected: self.contract.output.nearest(expected.into()),
            actual: self.actual(column, row),
            finding,
        }
    }
}

fn narrow_dot<'a>(contract: &Contract, case: &Case, x: &'a [f32]) -> NarrowDot<'a> {
    let terms = [Precision::F32, Precision::F16].map(|precision| contract.terms_in(precision));
    NarrowDot::new(contract.scheme, terms, case.arithmetic, x, contract.output)
}

/// The finding on the bits of an output whose exact sum is known. A zero may have either sign.
#[inline]
fn stored(kind: Output, sum: f32, actual: u32) -> Finding {
    if kind == Output::F32 {
        return if f32::from_bits(actual) == sum { Finding::Exact } else { Finding::Wrong };
    }
    let plain = Scheme::named(Output::F32.name()).expect("it is in the registry");
    match qconform_reference::judge::element(plain, &sum.to_le_bytes(), 0, kind, actual) {
        _ if kind.to_f64(kind.nearest(sum.into())).is_infinite() => Finding::Unjudged,
        Finding::Deviates(set) if set == Deviation::ZeroSign.into() => Finding::Exact,
        finding => finding,
    }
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
    let addend = product.addend(case, column, difference.index % case.shape.rows);
    let sum = if addend == 0.0 { sum } else { format!("{sum}, plus {addend:?}") };
    let [_, columns, ne2, ne3] = contract.extents(DST, &case.shape);
    let outer = if product.kind == Kind::Experts { "token" } else { "batch" };
    let of = if ne2 * ne3 > 1 {
        format!("{outer} {}", column / columns)
    } else {
        "the output".to_owned()
    };
    Explanation {
        formula: format!("{sum}, in column {} of {of}, with {}", column % columns, case.arithmetic),
        has_column: false,
    }
}
