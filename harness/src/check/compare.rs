//! Holds a case's output against the reference, in each operation.

use qconform_reference::internal::{Bounded, BoundedDot, is_within};
use qconform_reference::judge::{self, Dot, Part};
use qconform_reference::{Finding, Output};

use super::case::{Case, Exactness};
use super::rig::Rig;
use crate::job::{Item, Op, Tensor};

/// How many decoded elements are judged at a time.
const STRETCH_ELEMENTS: usize = 1 << 21;
/// Wrong elements are slow to count, so the rest of a launch with this many is not looked at.
const ENOUGH_WRONG: u64 = 1 << 26;

/// An output that is not exactly the reference's. In a repack, outputs and sources are bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Difference {
    /// Its place in the output.
    pub index: usize,
    /// The element of the case's blocks that it stands for. For a group's scale that is the
    /// group's first element, and for a dot product the row's first, unless `x` is one-hot.
    pub source: usize,
    pub expected: u32,
    pub actual: u32,
    /// `Exact` in an ordinary case means within the bound.
    pub finding: Finding,
}

impl Rig<'_> {
    /// Calls `differs` for each output that is not exact, in order. Returns how many it compared.
    pub fn compare(&self, case: &Case, output: &[u8], differs: impl FnMut(Difference)) -> u64 {
        self.compare_counting(case, output, None, differs)
    }

    /// As [`Self::compare`], but decoded zeros of the other sign and unjudged elements may be added
    /// to `counted` instead, which is several times faster where they are common.
    pub(super) fn compare_counting(
        &self,
        case: &Case,
        output: &[u8],
        mut counted: Option<&mut judge::Tally>,
        mut differs: impl FnMut(Difference),
    ) -> u64 {
        let (scheme, kind) = (self.job.scheme, self.call.output);
        let row_bytes = case.shape.row_blocks * scheme.block_bytes;
        let cols = case.shape.row_blocks * scheme.block_len;
        let decoded_rows = match self.job.op {
            Op::Dequant => case.shape.rows * case.shape.batches(),
            Op::GetRows => case.shape.ids[0] * case.shape.batches(),
            Op::Repack => return self.compare_bytes(case, output, differs),
            Op::MatVec | Op::Scales => {
                match (self.job.op, case.exactness) {
                    (Op::Scales, _) => self.compare_scales(case, output, differs),
                    (_, Exactness::Ordinary) => self.compare_rounded_sums(case, output, differs),
                    _ => self.compare_sums(case, output, differs),
                }
                return (output.len() / kind.bytes()) as u64;
            }
        };
        // Rows are often short, and the judge is fastest on long stretches.
        let (step, mut wrong, mut picked_blocks) = (STRETCH_ELEMENTS.div_ceil(cols), 0, Vec::new());
        for first in (0..decoded_rows).step_by(step) {
            if wrong > ENOUGH_WRONG {
                return (first * cols) as u64;
            }
            let rows = first..decoded_rows.min(first + step);
            let source_row =
                |row| if self.job.op == Op::GetRows { case.picked_row(row) } else { row };
            let blocks = if self.job.op == Op::GetRows {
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
                differs(Difference { index: first * cols + at, source, expected, actual, finding });
            };
            let output = &output[rows.start * cols * kind.bytes()..rows.end * cols * kind.bytes()];
            if let Some(counted) =
                counted.as_mut().filter(|_| case.exactness != Exactness::Ordinary)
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

    /// The finding on an element of an ordinary case, where any result within the bound is right.
    fn rounded(&self, block: &[u8], expected: u32, actual: u32, finding: Finding) -> Finding {
        let kind = self.call.output;
        // `expected` has been rounded to the output's type, once more than the bound counts.
        let half_step =
            kind.to_f64(expected).abs() / if kind == Output::Bf16 { 256.0 } else { 2048.0 };
        let error = self.terms().element_error(block) + half_step;
        match finding {
            Finding::Unjudged => Finding::Unjudged,
            _ if is_within(kind.to_f64(expected), error, kind, actual) => Finding::Exact,
            _ => Finding::Wrong,
        }
    }

    /// Whether a difference fails the kernel.
    pub fn is_wrong(&self, difference: &Difference) -> bool {
        match difference.finding {
            Finding::Exact | Finding::Unjudged => false,
            Finding::Deviates(deviations) => {
                !self.allowance.allows(deviations, difference.expected, difference.actual)
            }
            Finding::Wrong => true,
        }
    }

    /// The outputs that fail the kernel.
    pub fn mismatches(&self, case: &Case, output: &[u8]) -> Vec<Difference> {
        let mut wrong = Vec::new();
        self.compare(case, output, |difference| {
            if self.is_wrong(&difference) {
                wrong.push(difference);
            }
        });
        wrong
    }

    /// How many sources a block has: its elements, or in a repack its bytes.
    pub fn positions(&self) -> usize {
        let scheme = self.job.scheme;
        if self.job.op == Op::Repack { scheme.block_bytes } else { scheme.block_len }
    }

    /// The type of an output; `None` for the bytes of a repack.
    pub fn output_type(&self) -> Option<Output> {
        (self.job.op != Op::Repack).then_some(self.call.output)
    }

    /// An f16 or bf16 result can have a second explanation, and that one may be allowed.
    fn mildest_allowed(&self, block: &[u8], at: usize, actual: u32, finding: Finding) -> Finding {
        let (scheme, kind, allowed) = (self.job.scheme, self.call.output, self.allowance.always);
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

    fn compare_sums(&self, case: &Case, output: &[u8], mut differs: impl FnMut(Difference)) {
        let (scheme, kind) = (self.job.scheme, self.call.output);
        let cols = case.shape.row_blocks * scheme.block_len;
        let column = case.hot_column().unwrap_or(0);
        let mut rows = case.blocks.chunks(case.shape.row_blocks * scheme.block_bytes).enumerate();
        for x in case.x.chunks(cols) {
            let mut dot = Dot::new(scheme, x, kind);
            for (index, row) in rows.by_ref().take(case.shape.rows) {
                let actual = kind.read(output, index);
                let (expected, finding) = dot.judge(row, actual);
                if finding != Finding::Exact {
                    let source = index * cols + column;
                    differs(Difference { index, source, expected, actual, finding });
                }
            }
        }
    }

    fn compare_rounded_sums(
        &self,
        case: &Case,
        output: &[u8],
        mut differs: impl FnMut(Difference),
    ) {
        let (scheme, kind) = (self.job.scheme, self.call.output);
        let cols = case.shape.row_blocks * scheme.block_len;
        let column = case.hot_column().unwrap_or(0);
        let mut rows = case.blocks.chunks(case.shape.row_blocks * scheme.block_bytes).enumerate();
        for x in case.x.chunks(cols) {
            let mut dot = BoundedDot::new(self.terms(), x, kind);
            for (index, row) in rows.by_ref().take(case.shape.rows) {
                let actual = kind.read(output, index);
                let Bounded { exact, finding, .. } = dot.judge(row, actual);
                let expected = kind.nearest(exact);
                if finding != Finding::Exact || actual != expected {
                    differs(Difference {
                        index,
                        source: index * cols + column,
                        expected,
                        actual,
                        finding,
                    });
                }
            }
        }
    }

    fn compare_scales(&self, case: &Case, output: &[u8], mut differs: impl FnMut(Difference)) {
        let (scheme, kind) = (self.job.scheme, self.call.output);
        let parts = self.items().filter_map(|item| match *item {
            Item::Scales { per } => Some((Part::Scale, per)),
            Item::Mins { per } => Some((Part::Min, per)),
            _ => None,
        });
        let mut index = 0;
        for (part, per) in parts {
            for (number, block) in case.blocks.chunks(scheme.block_bytes).enumerate() {
                for element in (0..scheme.block_len).step_by(per) {
                    let actual = kind.read(output, index);
                    let (expected, finding) =
                        judge::group(scheme, block, element, part, kind, actual);
                    if finding != Finding::Exact {
                        let finding = match case.exactness {
                            Exactness::Ordinary => self.rounded(block, expected, actual, finding),
                            _ => finding,
                        };
                        let source = number * scheme.block_len + element;
                        differs(Difference { index, source, expected, actual, finding });
                    }
                    index += 1;
                }
            }
        }
    }

    /// Only fields that both sides of the repack hold are compared.
    fn compare_bytes(
        &self,
        case: &Case,
        output: &[u8],
        mut differs: impl FnMut(Difference),
    ) -> u64 {
        let scheme = self.job.scheme;
        let holds = |tensor: Tensor, wanted: usize| {
            self.items().any(|item| match *item {
                Item::Plane { of, field, .. } => of == tensor && field == wanted,
                _ => *item == Item::Tensor(tensor),
            })
        };
        let carried: Vec<usize> = (scheme.fields.iter().enumerate())
            .filter(|(index, _)| holds(Tensor::Src, *index) && holds(Tensor::Dst, *index))
            .flat_map(|(_, field)| field.offset..field.offset + field.size)
            .collect();
        if output != case.blocks {
            let mut wrong = 0;
            for start in (0..output.len()).step_by(scheme.block_bytes) {
                if wrong > ENOUGH_WRONG {
                    return (start / scheme.block_bytes * carried.len()) as u64;
                }
                for index in carried.iter().map(|at| start + at) {
                    let (expected, actual) = (case.blocks[index].into(), output[index].into());
                    if expected != actual {
                        wrong += 1;
                        let finding = Finding::Wrong;
                        differs(Difference { index, source: index, expected, actual, finding });
                    }
                }
            }
        }
        (case.shape.blocks() * carried.len()) as u64
    }
}
