//! Holds a case's output against the reference, in each operation.

use qconform_reference::judge::{self, Dot, Part};
use qconform_reference::{Finding, Output};

use super::case::Case;
use super::rig::Rig;
use crate::job::{Item, Op, Tensor};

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
        let mut decoded = |blocks: &[u8], source_of: &dyn Fn(usize) -> usize| {
            let report = |index: usize, expected, actual, finding| {
                let finding = self.mildest_allowed(blocks, index, actual, finding);
                differs(Difference { index, source: source_of(index), expected, actual, finding });
            };
            if let Some(counted) = &mut counted {
                let more = judge::tally(scheme, blocks, kind, output, report);
                counted.zero_signs += more.zero_signs;
                counted.unjudged += more.unjudged;
            } else {
                judge::blocks(scheme, blocks, kind, output, report);
            }
        };
        match self.job.op {
            Op::Dequant => decoded(&case.blocks, &|index| index),
            // Rows are often short, and the judge is fastest on long stretches.
            Op::GetRows => {
                let rows = 0..output.len() / (cols * kind.bytes());
                let picked: Vec<_> = rows.map(|row| case.picked_row(row)).collect();
                let mut blocks = Vec::with_capacity(picked.len() * row_bytes);
                for row in &picked {
                    blocks.extend_from_slice(&case.blocks[row * row_bytes..][..row_bytes]);
                }
                decoded(&blocks, &|index| picked[index / cols] * cols + index % cols);
            }
            Op::MatVec => self.compare_sums(case, output, differs),
            Op::Scales => self.compare_scales(case, output, differs),
            Op::Repack => return self.compare_bytes(case, output, differs),
        }
        (output.len() / kind.bytes()) as u64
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
    fn mildest_allowed(&self, blocks: &[u8], at: usize, actual: u32, finding: Finding) -> Finding {
        let (scheme, kind, allowed) = (self.job.scheme, self.call.output, self.allowance.always);
        if kind.bytes() != 2
            || !matches!(finding, Finding::Deviates(set) if !set.is_subset(allowed))
        {
            return finding;
        }
        let block = &blocks[at / scheme.block_len * scheme.block_bytes..][..scheme.block_bytes];
        match judge::element_within(scheme, block, at % scheme.block_len, kind, actual, allowed) {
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
            for start in (0..output.len()).step_by(scheme.block_bytes) {
                for index in carried.iter().map(|at| start + at) {
                    let (expected, actual) = (case.blocks[index].into(), output[index].into());
                    if expected != actual {
                        let finding = Finding::Wrong;
                        differs(Difference { index, source: index, expected, actual, finding });
                    }
                }
            }
        }
        (case.shape.blocks() * carried.len()) as u64
    }
}
