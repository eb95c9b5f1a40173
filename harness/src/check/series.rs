//! A series: blocks from one source, cut into cases of one shape. Any case can be made alone.

use std::sync::Arc;

use qconform_vectors::gguf::{Model, Tensor};
use qconform_vectors::matvec::{self, Request, Style};
use qconform_vectors::{Suite, make_f16_exact};

use super::case::Case;
use super::dice::Dice;
use super::rig::Rig;
use super::shape::Shape;
use crate::job::Op;
use crate::mistake::Mistake;

/// A run of like cases.
#[derive(Clone)]
pub(crate) struct Series {
    pub name: String,
    pub purpose: Purpose,
    pub supply: Supply,
    /// How many blocks of the supply it goes through.
    pub blocks: u64,
    /// The shape of every case but the last, which may have fewer rows.
    pub shape: Shape,
    /// How a mat-vec's `x` is made.
    pub x: Activations,
    pub seed: u64,
}

/// Why a series is in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// One small case with varied blocks, run three times.
    Shape,
    /// Blocks that count towards coverage.
    Values,
    /// More blocks, past those that coverage needs.
    Bulk,
    /// The same on every device and under every seed and profile.
    Snapshot,
    /// One launch of over 65,536 blocks.
    ManyBlocks,
    /// One launch of over 65,535 groups.
    ManyGroups,
}

impl Purpose {
    /// Whether its one launch is many times larger than any other.
    pub fn is_huge(self) -> bool {
        matches!(self, Self::ManyBlocks | Self::ManyGroups)
    }
}

/// Where blocks come from.
#[derive(Clone)]
pub(crate) enum Supply {
    /// A suite, from this block on.
    Suite(Suite, u64),
    /// A model's tensor, by its index.
    Tensor(Arc<Model>, usize),
    /// One whole case, over and over.
    Saved(Arc<Case>),
}

/// The two kinds of `x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activations {
    /// One entry, which moves from case to case, starting at this position.
    OneHot(usize),
    /// Integers, with the blocks' scales made powers of two.
    Dense(Style),
}

/// Coprime to every block length, so that the hot entry visits every position.
const HOT_STEP: usize = 37;

impl Series {
    /// How many blocks of the supply go into a full case.
    pub fn step(&self, rig: &Rig<'_>) -> u64 {
        let Shape { row_blocks, rows, .. } = self.shape;
        (if self.is_one_hot(rig) { 1 } else { row_blocks } * rows * self.shape.batches()) as u64
    }

    pub fn cases(&self, rig: &Rig<'_>) -> u64 {
        self.blocks.div_ceil(self.step(rig))
    }

    pub fn is_one_hot(&self, rig: &Rig<'_>) -> bool {
        rig.job.op == Op::MatVec && matches!(self.x, Activations::OneHot(_))
    }

    pub fn tensor(&self) -> Option<&Tensor> {
        match &self.supply {
            Supply::Suite(..) | Supply::Saved(_) => None,
            Supply::Tensor(model, index) => Some(&model.tensors()[*index]),
        }
    }

    /// Which block of the series is block `block` of case `index`.
    pub fn block_number(&self, rig: &Rig<'_>, index: u64, block: usize) -> u64 {
        let first = index * self.step(rig);
        let taken = self.step(rig).min(self.blocks - first);
        let block = if self.is_one_hot(rig) { block / self.shape.row_blocks } else { block };
        first + block as u64 % taken
    }

    /// Makes case `index`. It fails only if a model's file can no longer be read.
    pub fn case(&self, rig: &Rig<'_>, index: u64) -> Result<Case, Mistake> {
        self.case_in(rig, index, Vec::new())
    }

    /// As [`Self::case`], in the memory of an earlier case's blocks, which saves clearing it.
    pub fn case_in(&self, rig: &Rig<'_>, index: u64, mut spent: Vec<u8>) -> Result<Case, Mistake> {
        let scheme = rig.job.scheme;
        let step = self.step(rig);
        let range = index * step..self.blocks.min((index + 1) * step);
        let taken = (range.end - range.start) as usize;
        let mut blocks = match &self.supply {
            Supply::Saved(case) => return Ok(Case::clone(case)),
            Supply::Suite(suite, first) => {
                spent.resize(taken * scheme.block_bytes, 0);
                suite.fill(first + range.start, &mut spent);
                spent
            }
            Supply::Tensor(model, tensor) => model
                .read(&model.tensors()[*tensor], range)
                .map_err(|error| Mistake::new(error.to_string(), None))?,
        };
        let mut shape = self.shape;
        if (taken as u64) < step {
            let rows = taken.div_ceil(step as usize / shape.rows);
            shape = rig.freedom.legal(Shape::matrix(shape.row_blocks, rows));
        }
        let is_dense = rig.job.op == Op::MatVec && !self.is_one_hot(rig);
        if rig.call.f16_precision && !is_dense && rig.job.op != Op::Repack {
            make_f16_exact(scheme, &mut blocks);
        }

        let mut dice = Dice::new(self.seed, &self.name, index);
        Ok(match (rig.job.op, self.x) {
            (Op::MatVec, Activations::OneHot(start)) => {
                let position = (start + index as usize * HOT_STEP) % scheme.block_len;
                let column = dice.below(shape.row_blocks) * scheme.block_len + position;
                Case::one_hot(rig, shape, &blocks, column, [1.0, -1.0][dice.below(2)])
            }
            (Op::MatVec, Activations::Dense(style)) => {
                let mut case = Case::filled(rig, shape, blocks);
                let request = Request {
                    scheme,
                    seed: self.seed,
                    index: dice.below(1 << 30) as u64,
                    style,
                    cols: shape.row_blocks * scheme.block_len,
                    rows: shape.rows,
                    batches: shape.batches(),
                    f16_x: rig.call.activations == qconform_reference::Output::F16,
                    f16_arithmetic: rig.call.f16_precision,
                };
                case.x = matvec::make_exact(&request, &mut case.blocks);
                case
            }
            _ => {
                let mut case = Case::filled(rig, shape, blocks);
                self.shuffle_ids(&mut case, &mut dice);
                case
            }
        })
    }

    /// Shape cases pick rows at random, with repeats. The others must show every row.
    fn shuffle_ids(&self, case: &mut Case, dice: &mut Dice) {
        for at in 0..case.ids.len() {
            if self.purpose == Purpose::Shape {
                case.ids[at] = dice.below(case.shape.rows) as i32;
            } else {
                case.ids.swap(at, dice.below(at + 1));
            }
        }
    }
}
