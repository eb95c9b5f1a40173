//! A series: blocks from one source, cut into cases of one shape. Any case can be made alone.

use std::sync::Arc;

use qconform_reference::Output;
use qconform_vectors::gguf::{Model, Tensor};
use qconform_vectors::internal::{self, Showing};
use qconform_vectors::matvec::{self, Request, Style};
use qconform_vectors::{Suite, make_f16_exact};

use super::case::{Case, Exactness};
use super::dice::Rng;
use super::rig::Rig;
use super::shape::Shape;
use crate::input_error::InputError;
use crate::job::Op;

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

/// How a case is made from the blocks of its supply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recipe {
    /// Each block fills a row. `x` has one entry, which moves from case to case, starting at this position.
    OneHot(usize),
    /// `x` holds integers, and scales become powers of two. Without an `x`, blocks stay as they are.
    Dense(Style),
    /// As `Dense`, with bits to spare.
    Spare,
    /// As `Dense`, with `x` multiplied by 2 to this power.
    Scaled(i32),
    /// Only a few blocks of each row have a scale.
    Live(Showing),
    /// The blocks stay as they are. `x` has one entry, in the first case under the last block.
    OneColumn,
    /// `x` is all zeros.
    Zero,
    /// Realistic scales, unless the blocks are a model's, and at most this many Gaussian entries.
    Ordinary(usize),
    /// Realistic scales, and two neighbouring entries of `x`, which are further apart in size in each case.
    BesideOutlier,
    /// For an operation without `x`: scales that are subnormal in f16.
    SubnormalScales,
    /// Neighbouring blocks and values are often equal.
    Repeats,
    /// Row indices in runs, as a prompt's positions and a sorted batch have them.
    OrderedIds,
}

impl Recipe {
    pub const DENSE: Self = Self::Dense(Style::Dense);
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
        rig.job.op == Op::MatVec && matches!(self.recipe, Recipe::OneHot(_))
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
    pub fn case(&self, rig: &Rig<'_>, index: u64) -> Result<Case, InputError> {
        self.case_in(rig, index, Vec::new())
    }

    /// As [`Self::case`], in the memory of an earlier case's blocks, which saves clearing it.
    pub fn case_in(
        &self,
        rig: &Rig<'_>,
        index: u64,
        mut spent: Vec<u8>,
    ) -> Result<Case, InputError> {
        let scheme = rig.job.scheme;
        let step = self.step(rig);
        let range = index * step..self.blocks.min((index + 1) * step);
        let taken = (range.end - range.start) as usize;
        let mut blocks = match &self.supply {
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
        if (taken as u64) < step {
            let rows = taken.div_ceil(step as usize / shape.rows);
            shape = rig.freedom.legal(Shape::matrix(shape.row_blocks, rows));
        }
        let mut dice = Rng::new(self.seed, &self.name, index);
        if self.recipe == Recipe::Repeats {
            internal::make_repetitive(scheme, self.seed ^ index, &mut blocks);
        }
        if rig.job.op == Op::MatVec {
            return Ok(self.product(rig, shape, blocks, index, &mut dice));
        }
        let mut case = Case::filled(rig, shape, blocks);
        match self.recipe {
            Recipe::SubnormalScales => internal::make_f16_subnormal(scheme, &mut case.blocks),
            Recipe::Ordinary(_) => {
                internal::set_ordinary_scales(
                    scheme,
                    rig.precision(),
                    self.seed ^ index,
                    &mut case.blocks,
                );
                case.exactness = Exactness::Ordinary;
            }
            _ if rig.call.f16_precision && rig.job.op != Op::Repack => {
                make_f16_exact(scheme, &mut case.blocks)
            }
            _ => {}
        }
        match self.recipe {
            Recipe::OrderedIds => order_ids(&mut case, index, &mut dice),
            _ => self.shuffle_ids(&mut case, &mut dice),
        }
        Ok(case)
    }

    /// Gives the blocks of a mat-vec their `x`.
    fn product(
        &self,
        rig: &Rig<'_>,
        shape: Shape,
        mut blocks: Vec<u8>,
        index: u64,
        dice: &mut Rng,
    ) -> Case {
        let scheme = rig.job.scheme;
        if rig.call.f16_precision
            && matches!(self.recipe, Recipe::OneHot(_) | Recipe::OneColumn | Recipe::Zero)
        {
            make_f16_exact(scheme, &mut blocks);
        }
        if let Recipe::OneHot(start) = self.recipe {
            let position = (start + index as usize * HOT_STEP) % scheme.block_len;
            let column = dice.below(shape.row_blocks) * scheme.block_len + position;
            return Case::one_hot(rig, shape, &blocks, column, [1.0, -1.0][dice.below(2)]);
        }
        let mut case = Case::filled(rig, shape, blocks);
        let random =
            Request { seed: self.seed, index: dice.below(1 << 30) as u64, ..request(rig, shape) };
        // These recipes take their turns by the case's number.
        let in_turn = Request { seed: self.seed ^ random.index, index, ..random };
        let blocks = &mut case.blocks;
        (case.x, case.exactness) = match self.recipe {
            Recipe::Dense(style) => {
                (matvec::make_exact(&Request { style, ..random }, blocks), Exactness::Tight)
            }
            Recipe::Spare | Recipe::Repeats if rig.call.f16_precision => {
                (matvec::make_exact(&random, blocks), Exactness::Tight)
            }
            Recipe::Spare | Recipe::Repeats => {
                (internal::make_spare(&random, blocks), Exactness::Exact)
            }
            Recipe::Scaled(power) => {
                // Under the smallest scales, large activations have sums that any output holds.
                let is_small = power > 0 && power % 2 == 0;
                let style = if is_small { Style::Subnormal } else { Style::Dense };
                let mut x = matvec::make_exact(&Request { style, ..random }, blocks);
                let factor = internal::power_of_two(power);
                let largest = if random.f16_x { half::f16::MAX.to_f32() } else { f32::MAX };
                x.iter_mut().for_each(|x| {
                    *x = if x.abs() * factor > largest { x.signum() } else { *x } * factor
                });
                (x, Exactness::Tight)
            }
            Recipe::Live(showing) => {
                let all_rows = Request { rows: shape.rows * shape.batches(), ..in_turn };
                let x = showing.make(&all_rows, blocks).repeat(shape.batches());
                (
                    x,
                    if showing == Showing::LowBits {
                        Exactness::Ordinary
                    } else {
                        Exactness::Exact
                    },
                )
            }
            Recipe::Ordinary(nonzero) if self.tensor().is_some() => {
                (internal::ordinary_x(&random, nonzero), Exactness::Ordinary)
            }
            Recipe::Ordinary(nonzero) => {
                (internal::make_ordinary(&in_turn, nonzero, blocks), Exactness::Ordinary)
            }
            Recipe::BesideOutlier => {
                (internal::make_outlier_pair(&in_turn, blocks), Exactness::Ordinary)
            }
            Recipe::OneColumn => {
                let block =
                    if index == 0 { shape.row_blocks - 1 } else { dice.below(shape.row_blocks) };
                let mut x = vec![0.0; random.cols];
                x[block * scheme.block_len + dice.below(scheme.block_len)] = 1.0;
                (x.repeat(shape.batches()), Exactness::Exact)
            }
            Recipe::Zero | Recipe::OneHot(_) | Recipe::SubnormalScales | Recipe::OrderedIds => {
                let zeros = (0..random.cols * shape.batches()).map(|_| [0.0, -0.0][dice.below(2)]);
                (zeros.collect(), Exactness::Exact)
            }
        };
        case
    }

    /// Shape cases pick rows at random, with repeats. So does a case with fewer indices than rows,
    /// which also picks its last row. The others must show every row.
    fn shuffle_ids(&self, case: &mut Case, dice: &mut Rng) {
        let is_sample = self.purpose == Purpose::RealSize && case.shape.ids[0] < case.shape.rows;
        for at in 0..case.ids.len() {
            // The last row, and then those whose numbers agree with it in 16 bits and in 8.
            if is_sample && let Some(back) = [0, 1 << 16, 0, 1 << 8].get(at) {
                case.ids[at] = (case.shape.rows - 1).saturating_sub(*back) as i32;
            } else if is_sample || self.purpose == Purpose::Shape {
                case.ids[at] = dice.below(case.shape.rows) as i32;
            } else {
                case.ids.swap(at, dice.below(at + 1));
            }
        }
    }
}

/// How many kinds of order [`order_ids`] has.
pub(super) const ID_ORDERS: usize = 8;

/// Gives each batch's indices the kind of order that the case's number chooses.
fn order_ids(case: &mut Case, index: u64, dice: &mut Rng) {
    let (rows, count) = (case.shape.rows, case.shape.ids[0]);
    for ids in case.ids.chunks_mut(count) {
        let first = if index == 0 { 0 } else { dice.below(rows.saturating_sub(count) + 1) };
        let row = |step: usize| ((first + step) % rows) as i32;
        ids.iter_mut().enumerate().for_each(|(at, id)| *id = row(at));
        match index as usize % ID_ORDERS {
            0 | 1 => {}
            2 => ids.reverse(),
            3 => ids.fill(row(0)),
            // Sorted, with repeats and gaps.
            4 => {
                ids.fill_with(|| row(dice.below(count)));
                ids.sort_unstable();
            }
            // A run at the ends of every tile of four or more, but not inside.
            7 => ids.chunks_exact_mut(4).for_each(|tile| tile.swap(1, 2)),
            // A run but for two neighbours, and then a run only at its ends.
            5 => ids.swap(count / 2, (count / 2).saturating_sub(1)),
            _ => (1..count.saturating_sub(1)).for_each(|at| ids.swap(at, 1 + dice.below(at))),
        }
    }
}

/// What the generator must know of a mat-vec case, but for its seed and its index.
pub(super) fn request(rig: &Rig<'_>, shape: Shape) -> Request {
    let scheme = rig.job.scheme;
    Request {
        scheme,
        seed: 0,
        index: 0,
        style: Style::Dense,
        cols: shape.row_blocks * scheme.block_len,
        rows: shape.rows,
        batches: shape.batches(),
        f16_x: rig.call.activations == Output::F16,
        f16_arithmetic: rig.call.f16_precision,
    }
}
