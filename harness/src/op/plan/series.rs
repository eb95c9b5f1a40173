//! A series: blocks from one source, cut into cases of one shape. Any case can be made alone.

use std::sync::Arc;

use qconform_vectors::gguf::{Model, Tensor};
use qconform_vectors::{Suite, varied};

use super::{Draw, Recipe};
use crate::case::{Case, Shape};
use crate::input_error::InputError;
use crate::op::Contract;
use crate::rng::Rng;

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
    pub recipe: Recipe,
    pub seed: u64,
    pub digest: Digest,
}

/// Which of a job's digests takes in a series' wrong values. Users pin digests in `[[known]]`, so
/// the series behind one never change, and new series go behind the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Digest {
    /// `digest` in `results.json`.
    First,
    /// `full_digest`, together with the first.
    Second,
    /// None, since wrong values or the shape differ from device to device.
    Unportable,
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
    /// A size that real models have. It is tried last, and only if all else has passed.
    RealSize,
    /// A model's tensor in one launch.
    WholeTensor,
}

impl Purpose {
    /// Whether its one launch is many times larger than any other.
    pub fn is_huge(self) -> bool {
        matches!(self, Self::ManyBlocks | Self::ManyGroups) || self.is_optional()
    }

    /// Whether it is left out where the machine lacks the memory or the time for it.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::RealSize | Self::WholeTensor)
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

/// A case's series in the plan, and its number there.
pub(crate) type CaseId = (usize, u64);

/// What diagnosis needs of a case that failed.
#[derive(Clone, Debug)]
pub(crate) struct FailedCase {
    pub shape: Shape,
    /// The blocks behind a few of its wrong outputs: one for each, or the row of a dense sum.
    pub blocks: Vec<Vec<u8>>,
    pub strayed: bool,
}

/// Single cases take their blocks from stretches of the varied suite that start this far apart.
const STRETCH_BLOCKS: u64 = 1 << 24;

impl Series {
    /// A series of no blocks yet, with the usual recipe.
    pub(super) fn new(name: String, purpose: Purpose, supply: Supply, seed: u64) -> Self {
        let (shape, recipe) = (Shape::matrix(1, 1), Recipe::usual());
        Self { name, purpose, supply, blocks: 0, shape, recipe, seed, digest: Digest::First }
    }

    /// All of a suite, not yet cut into cases.
    pub fn of_suite(suite: &Suite, purpose: Purpose, seed: u64) -> Self {
        let supply = Supply::Suite(suite.clone(), 0);
        Self { blocks: suite.len(), ..Self::new(suite.name().to_owned(), purpose, supply, seed) }
    }

    /// One case of varied blocks. Each `stretch` gives other blocks.
    pub fn single(contract: &Contract, name: &str, shape: Shape, seed: u64, stretch: u64) -> Self {
        let supply = Supply::Suite(varied(contract.scheme, seed), stretch * STRETCH_BLOCKS);
        Self::new(name.to_owned(), Purpose::Shape, supply, seed).repeating(shape, 1)
    }

    /// The same supply, as `cases` cases of one shape.
    pub(in crate::op) fn repeating(self, shape: Shape, cases: usize) -> Self {
        Self { shape, blocks: (cases * shape.blocks()) as u64, ..self }
    }

    /// How many blocks of the supply go into a full case.
    fn step(&self) -> u64 {
        let Shape { row_blocks, rows, .. } = self.shape;
        (if self.recipe.fills_rows { 1 } else { row_blocks } * rows * self.shape.batches()) as u64
    }

    pub fn cases(&self) -> u64 {
        self.blocks.div_ceil(self.step())
    }

    /// The tensor that the blocks come from, and its number in the model.
    pub fn tensor(&self) -> Option<(usize, &Tensor)> {
        match &self.supply {
            Supply::Suite(..) | Supply::Saved(_) => None,
            Supply::Tensor(model, index) => Some((*index, &model.tensors()[*index])),
        }
    }

    /// Which block of the series is block `block` of case `index`.
    pub fn block_number(&self, index: u64, block: usize) -> u64 {
        let first = index * self.step();
        let taken = self.step().min(self.blocks - first);
        let block = if self.recipe.fills_rows { block / self.shape.row_blocks } else { block };
        first + block as u64 % taken
    }

    /// Makes case `index`. It fails only if a model's file can no longer be read.
    pub fn case(&self, contract: &Contract, index: u64) -> Result<Case, InputError> {
        self.case_in(contract, index, Vec::new())
    }

    /// As [`Self::case`], in the memory of an earlier case's blocks, which saves clearing it.
    pub fn case_in(
        &self,
        contract: &Contract,
        index: u64,
        mut spent: Vec<u8>,
    ) -> Result<Case, InputError> {
        let scheme = contract.scheme;
        let step = self.step();
        let range = index * step..self.blocks.min((index + 1) * step);
        let taken = (range.end - range.start) as usize;
        let blocks = match &self.supply {
            Supply::Saved(case) => return Ok(Case::clone(case)),
            Supply::Suite(suite, first) if self.purpose.is_optional() => {
                suite.blocks(first + range.start..first + range.end)
            }
            Supply::Suite(suite, first) => {
                spent.resize(taken * scheme.block_bytes, 0);
                suite.fill(first + range.start, &mut spent);
                spent
            }
            Supply::Tensor(model, tensor) => model
                .read(&model.tensors()[*tensor], range)
                .map_err(|error| InputError::new(error.to_string(), None))?,
        };
        let mut shape = self.shape;
        // Where the path depends on the shape, the blocks are repeated to fill it.
        if (taken as u64) < step && contract.paths.is_none() {
            let rows = taken.div_ceil(step as usize / shape.rows);
            shape = contract.constraints.matrix(shape.row_blocks, rows);
        }
        let case = match self.recipe.fills_rows {
            true => contract.case_of_rows(shape, &blocks),
            false => contract.case(shape, blocks),
        };
        let rng = Rng::new(self.seed, &self.name, index);
        let mut draw = Draw { case, contract, series: self, index, rng };
        self.recipe.make(&mut draw);
        Ok(draw.case)
    }
}
