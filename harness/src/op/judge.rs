//! What the operations' judges share: differences, and decoded rows held against the reference.

use half::{bf16, f16};
use qconform_reference::internal::{Bounded, BoundedDot, is_within};
use qconform_reference::judge::Dot;
use qconform_reference::{Finding, Output, Scheme, judge};
use qconform_reports::Mismatch;

use super::{Contract, Yields};
use crate::case::{Case, DST, Exactness, Holds};

/// How many decoded elements are judged at a time.
const STRETCH_ELEMENTS: usize = 1 << 21;
/// Wrong elements are slow to count, so the rest of a launch with this many is not looked at.
pub(super) const ENOUGH_WRONG: u64 = 1 << 26;

/// An output that is not exactly the reference's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Difference {
    /// Its place in the output.
    pub index: usize,
    /// The element of the case's blocks that it stands for, or with [`Yields::Bytes`] the byte. For
    /// a group that is its first element, and for a sum the row's first, unless one alone counts.
    pub source: usize,
    pub expected: u32,
    pub actual: u32,
    /// `Exact` in an ordinary case means within the bound.
    pub finding: Finding,
}

/// Where a judge reports to.
pub(crate) struct Differences<'a> {
    pub report: &'a mut dyn FnMut(Difference),
    /// If this is given, zeros of the other sign and unjudged elements may be counted here in place
    /// of being reported, and outputs within their bound may go unreported. That is several times faster where they are common.
    pub counts: Option<&'a mut judge::Tally>,
}

/// How the right value of an output comes about.
pub(crate) struct Explanation {
    pub formula: String,
    /// Whether the output comes from one element, and so has a column.
    pub has_column: bool,
}

impl Contract {
    /// Calls `report` for each output that is not exact, in order. Returns how many it compared.
    pub fn compare(&self, case: &Case, output: &[u8], mut report: impl FnMut(Difference)) -> u64 {
        self.op.compare(self, case, output, &mut Differences { report: &mut report, counts: None })
    }

    /// Whether a difference fails the subject.
    pub fn is_wrong(&self, difference: &Difference) -> bool {
        match difference.finding {
            Finding::Exact | Finding::Unjudged => false,
            Finding::Deviates(deviations) => {
                !self.allowance.allows(deviations, difference.expected, difference.actual)
            }
            Finding::Wrong => true,
        }
    }

    /// The outputs that fail the subject.
    pub fn mismatches(&self, case: &Case, output: &[u8]) -> Vec<Difference> {
        let mut wrong = Vec::new();
        self.compare(case, output, |difference| {
            if self.is_wrong(&difference) {
                wrong.push(difference);
            }
        });
        wrong
    }

    /// The output with the reference's value in each place that `is_replaced` chooses.
    pub fn corrected(
        &self,
        case: &Case,
        output: &[u8],
        is_replaced: impl Fn(&Difference) -> bool,
    ) -> Vec<u8> {
        let width = self.output_type().map_or(1, Output::bytes);
        let mut corrected = output.to_vec();
        self.compare(case, output, |one| {
            if is_replaced(&one) {
                corrected[one.index * width..][..width]
                    .copy_from_slice(&one.expected.to_le_bytes()[..width]);
            }
        });
        corrected
    }

    /// The record of a wrong output.
    pub fn describe(&self, case: &Case, difference: &Difference) -> Mismatch {
        let (block, position) =
            (difference.source / self.positions(), difference.source % self.positions());
        let Explanation { formula, has_column } = self.op.explain(self, case, difference);
        let has_rows =
            !self.ignores_rows() && !matches!(self.yields(), Yields::Bytes | Yields::Means);
        let column = block % case.shape.row_blocks * self.scheme.block_len + position;
        Mismatch {
            case: self.constraints.words(&case.shape),
            block: block as u64,
            element: position as u64,
            tensor: None,
            row: match self.yields() {
                // No one row of the source is behind a mean, so this is the row of the output.
                Yields::Means => {
                    Some((difference.index / self.extents(DST, &case.shape)[0]) as u64)
                }
                _ => has_rows.then_some((block / case.shape.row_blocks) as u64),
            },
            column: (has_rows && has_column).then_some(column as u64),
            expected: difference.expected,
            actual: difference.actual,
            expected_value: number(self.output_type(), difference.expected),
            actual_value: number(self.output_type(), difference.actual),
            formula,
            is_half: self.output_type().is_some_and(|kind| kind.bytes() == 2),
        }
    }

    /// The judge of an operation whose output rows are decoded rows of the source.
    pub(super) fn compare_decoded(
        &self,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        let (scheme, kind, cols) = (self.scheme, self.output, self.cols(&case.shape));
        let row_bytes = case.shape.row_blocks * scheme.block_bytes;
        let decoded_rows = self.decoded_elements(&case.shape) / cols;
        let picks_rows = self.op.holding(Holds::Indices).is_some();
        let source_row =
            |row| self.op.source_row(case, row).expect("a case names only rows that exist");
        // Rows are often short, and the judge is fastest on long stretches.
        let (step, mut wrong, mut picked_blocks) = (STRETCH_ELEMENTS.div_ceil(cols), 0, Vec::new());
        for first in (0..decoded_rows).step_by(step) {
            if wrong > ENOUGH_WRONG {
                return (first * cols) as u64;
            }
            let rows = first..decoded_rows.min(first + step);
            let blocks = if picks_rows {
                picked_blocks.clear();
                for row in rows.clone().map(source_row) {
                    picked_blocks.extend_from_slice(&case.blocks[row * row_bytes..][..row_bytes]);
                }
                &picked_blocks
            } else {
                &case.blocks[rows.start * row_bytes..rows.end * row_bytes]
            };
            let report = |at: usize, expected, actual, finding| {
                let block =
                    &blocks[at / scheme.block_len * scheme.block_bytes..][..scheme.block_bytes];
                let finding = match case.exactness {
                    Exactness::Ordinary => self.rounded(block, expected, actual, finding),
                    _ => self.mildest_allowed(block, at % scheme.block_len, actual, finding),
                };
                wrong += u64::from(finding == Finding::Wrong);
                let source = source_row(first + at / cols) * cols + at % cols;
                (differences.report)(Difference {
                    index: first * cols + at,
                    source,
                    expected,
                    actual,
                    finding,
                });
            };
            let output = &output[rows.start * cols * kind.bytes()..rows.end * cols * kind.bytes()];
            if let Some(counted) =
                differences.counts.as_mut().filter(|_| case.exactness != Exactness::Ordinary)
            {
                let more = judge::tally(scheme, blocks, kind, output, report);
                counted.zero_signs += more.zero_signs;
                counted.unjudged += more.unjudged;
            } else {
                judge::blocks(scheme, blocks, kind, output, report);
            }
        }
        (decoded_rows * cols) as u64
    }

    /// The judge of an operation with one sum for each row: the row times `x`. That has a row's length
    /// for each batch, or once for all. A difference is placed at `column` of its row.
    pub(super) fn compare_sums(
        &self,
        case: &Case,
        x: &[f32],
        column: usize,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        let (scheme, kind, cols) = (self.scheme, self.output, self.cols(&case.shape));

        let mut report = |index, expected, actual, finding| {
            (differences.report)(Difference {
                index,
                source: index * cols + column,
                expected,
                actual,
                finding,
            });
        };
        let mut all_rows =
            case.blocks.chunks(case.shape.row_blocks * scheme.block_bytes).enumerate();
        for x in x.chunks(cols).cycle().take(case.shape.batches()) {
            let rows = all_rows
                .by_ref()
                .take(case.shape.rows)
                .map(|(index, row)| (index, row, kind.read(output, index)));
            if case.exactness == Exactness::Ordinary {
                let mut dot = BoundedDot::new(self.terms(), x, kind);
                for (index, row, actual) in rows {
                    let Bounded { exact, finding, .. } = dot.judge(row, actual);
                    if finding != Finding::Exact || actual != kind.nearest(exact) {
                        report(index, kind.nearest(exact), actual, finding);
                    }
                }
            } else {
                let mut dot = Dot::new(scheme, x, kind);
                for (index, row, actual) in rows {
                    match dot.judge(row, actual) {
                        (_, Finding::Exact) => {}
                        (expected, finding) => report(index, expected, actual, finding),
                    }
                }
            }
        }
        (output.len() / kind.bytes()) as u64
    }

    /// The finding on an element of an ordinary case, where any result within the bound is right.
    pub(super) fn rounded(
        &self,
        block: &[u8],
        expected: u32,
        actual: u32,
        finding: Finding,
    ) -> Finding {
        let kind = self.output;
        // `expected` has been rounded to the output's type, once more than the bound counts.
        let half_step = kind.to_f64(expected).abs()
            / f64::from(
                1 << if kind == Output::Bf16 {
                    bf16::MANTISSA_DIGITS
                } else {
                    f16::MANTISSA_DIGITS
                },
            );
        let error = self.terms().element_error(block) + half_step;
        match finding {
            Finding::Unjudged => Finding::Unjudged,
            _ if is_within(kind.to_f64(expected), error, kind, actual) => Finding::Exact,
            _ => Finding::Wrong,
        }
    }

    /// An f16 or bf16 result can have a second explanation, and that one may be allowed.
    fn mildest_allowed(&self, block: &[u8], at: usize, actual: u32, finding: Finding) -> Finding {
        let (scheme, kind, allowed) = (self.scheme, self.output, self.allowance.always);
        if kind.bytes() != 2
            || !matches!(finding, Finding::Deviates(set) if !set.is_subset(allowed))
        {
            return finding;
        }
        match judge::element_within(scheme, block, at, kind, actual, allowed) {
            Finding::Wrong => finding,
            excused => excused,
        }
    }
}

/// The formula of an element of the case's blocks. Nobody decodes an 8-bit scale by eye, so its
/// byte is given too.
pub(super) fn formula(scheme: &Scheme, case: &Case, element: usize) -> String {
    let block =
        &case.blocks[element / scheme.block_len * scheme.block_bytes..][..scheme.block_bytes];
    let position = element % scheme.block_len;
    let values = scheme.depends(position).iter().map(|&v| &scheme.values()[v]);
    let small = values.filter(|value| value.scale_format().is_some() && value.width() <= 8);
    let stored =
        small.map(|value| format!(" ({} is stored as {:#04x})", value.name, value.get(block)));
    scheme.explain(block, position) + &stored.collect::<String>()
}

/// An output's bits as the shortest number that reads back the same.
fn number(kind: Option<Output>, bits: u32) -> String {
    match kind {
        None => bits.to_string(),
        Some(Output::I32) => bits.cast_signed().to_string(),
        Some(kind) => {
            let text = format!("{:?}", kind.to_f64(bits) as f32);
            text.strip_suffix(".0").unwrap_or(&text).to_owned()
        }
    }
}
