//! The launches of a diagnosis. All else in this module only decides what to launch.

use super::block::{Outputs, Spec};
use super::{Evidence, SEED};
use crate::case::{Case, Holds, Shape};
use crate::op::{Budget, Capacity, Difference, OneHot, Recipe, Series, Yields};
use crate::stop::Stop;
use crate::subject::{BuiltSubject, Images, Lane, Layout, Poison, Stray};

/// Blocks behind those of interest, so that none of them is the last.
const TRAILING: usize = 4;
/// A product that fails only with more columns than this is too slow to show its weights one by one.
const MAX_COLUMNS: usize = 33;

/// A kernel, and a lane to launch it from.
pub(super) struct Experiments<'a> {
    pub subject: &'a BuiltSubject<'a>,
    lane: Box<dyn Lane + 'a>,
    /// How long the rows are in which [`Self::decode`] sends blocks.
    pub row_blocks: usize,
    /// Whether it gives every block the same neighbours.
    pub spaced: bool,
    /// Whether the kernel has been seen to round where there is no spare bit.
    may_round: bool,
    /// The columns of `x` that a product is sent single blocks with, and the activation that shows them.
    columns: usize,
    pub one_hot: Option<OneHot>,
}

/// What one launch came to.
pub(super) struct Seen {
    pub output: Vec<u8>,
    pub wrong: Vec<Difference>,
    pub strays: Vec<Stray>,
}

impl Seen {
    /// The wrong outputs that still hold the poison.
    pub fn unwritten(
        &self,
        subject: &BuiltSubject<'_>,
        case: &Case,
    ) -> Result<Vec<Difference>, Stop> {
        let poison = subject.untouched(case, Poison::Nan)?;
        Ok(self
            .wrong
            .iter()
            .copied()
            .filter(|one| one.actual == subject.read(&poison, one.index))
            .collect())
    }
}

impl<'a> Experiments<'a> {
    pub fn new(subject: &'a BuiltSubject<'a>, evidence: &Evidence<'_>) -> Result<Self, Stop> {
        let failed = evidence.failed.values().next().map(|failure| failure.shape);
        let columns = failed.map_or(1, |shape| shape.own[0]);
        Ok(Self {
            subject,
            lane: subject.code.lane()?,
            row_blocks: 1,
            spaced: false,
            may_round: evidence.needs_spare_bits,
            columns,
            one_hot: failed
                .filter(|_| columns <= MAX_COLUMNS)
                .and_then(|shape| subject.op.one_hot(subject, &shape)),
        })
    }

    /// Whether each launch starts a program, so that launches must be few.
    pub fn is_slow(&self) -> bool {
        self.subject.characteristics.starts_program
    }

    pub fn output(&mut self, case: &Case, poison: Poison) -> Result<Vec<u8>, Stop> {
        Ok(self.subject.run(&mut *self.lane, case, poison)?.output.into_owned())
    }

    pub fn run(&mut self, case: &Case, poison: Poison) -> Result<Seen, Stop> {
        let seen = self.subject.run(&mut *self.lane, case, poison)?;
        let (output, strays) = (seen.output.into_owned(), seen.strays);
        let mut wrong = self.subject.mismatches(case, &output);
        if !wrong.is_empty() && self.only_rounds(case, &output)? {
            wrong.clear();
        }
        Ok(Seen { output, wrong, strays })
    }

    /// Whether the wrong outputs of a case are only a right subject's rounding.
    pub fn only_rounds(&mut self, case: &Case, output: &[u8]) -> Result<bool, Stop> {
        Ok(self.may_round && self.subject.only_rounds(&mut *self.lane, case, output)?)
    }

    /// Launches a case after `edit` has changed the buffers.
    pub fn edited(
        &mut self,
        case: &Case,
        edit: impl FnOnce(&Layout, &mut [Vec<u8>]),
    ) -> Result<Images, Stop> {
        self.subject.run_edited(&mut *self.lane, case, edit)
    }

    /// Varied blocks in a shape. Each `turn` gives others.
    pub fn varied_case(&self, shape: Shape, recipe: Recipe, turn: u64) -> Result<Case, Stop> {
        self.subject.op.prepare(self.subject, &shape)?;
        let blocks = Series::single(self.subject, "diagnosis", shape, SEED, turn + 1);
        Ok(Series { recipe, seed: SEED + turn, ..blocks }.case(self.subject, 0)?)
    }

    /// The same with indices that pick the rows from the last down, so that a small case shows a wrong one.
    pub fn case(&self, shape: Shape, recipe: Recipe, turn: u64) -> Result<Case, Stop> {
        let mut case = self.varied_case(shape, recipe, turn)?;
        if let Some(indices) = self.subject.op.holding(Holds::Indices).filter(|_| turn < 2) {
            // Once every row has had its turn, indices stay random: a period would hide some faults.
            let (ids, count) = (case.get_mut(indices).iter_mut().enumerate(), shape.own[0]);
            for (at, id) in ids.filter(|(at, _)| at % count < shape.rows) {
                *id = (shape.rows - 1 - (at % count + at / count) % shape.rows) as i32;
            }
        }
        Ok(case)
    }

    /// The reference for single blocks.
    pub fn spec(&self) -> Spec {
        let (subject, scheme) = (self.subject, self.subject.scheme);
        let outputs = match subject.yields() {
            Yields::Elements => Outputs::Elements,
            Yields::Sums | Yields::Means => Outputs::Products,
            Yields::Groups => {
                let groups =
                    |&(part, per)| (0..scheme.block_len).step_by(per).map(move |i| (part, i));
                Outputs::Groups(subject.parts.iter().flat_map(groups).collect())
            }
            Yields::Bytes => {
                let is_carried = |byte| {
                    subject
                        .carried_fields
                        .iter()
                        .any(|&field| scheme.fields[field].bytes().contains(&byte))
                };
                Outputs::Bytes((0..scheme.block_bytes).map(is_carried).collect())
            }
        };
        let in_f16 = self.one_hot.map_or(subject.f16_precision, |hot| hot.needs_f16_weights);
        Spec::new(scheme, outputs, subject.output, subject.allowance, in_f16)
    }

    /// A case that shows `blocks`, or output `at` of each, in rows as long as the decoder's.
    pub fn showing(&self, blocks: &[u8], at: usize) -> Case {
        let count = blocks.len() / self.subject.scheme.block_bytes;
        let row_blocks = self.subject.constraints.matrix(self.row_blocks, 1).row_blocks;
        let shape = |rows| self.subject.constraints.matrix(row_blocks, rows);
        let Some(hot) = self.one_hot else {
            return self.subject.case(shape(count.div_ceil(row_blocks)), blocks.to_vec());
        };
        let shape =
            self.subject.constraints.legal(Shape { own: [self.columns, 1, 1], ..shape(count) });
        let mut case = self.subject.case_of_rows(shape, blocks);
        self.subject.set_one_hot(&mut case, at, hot.value);
        case
    }

    /// Counts of blocks that are a multiple of this leave no tile half full.
    pub fn tile(&self) -> usize {
        if self.subject.yields() == Yields::Sums { 16 } else { 256 }
    }

    /// Where output `at` of block `block` lies, in a launch of `count` blocks.
    fn index(&self, count: usize, block: usize, mut at: usize) -> usize {
        let mut first = 0;
        for (_, per) in &self.subject.parts {
            let groups = self.subject.scheme.block_len / per;
            if at < groups {
                return first + block * groups + at;
            }
            (first, at) = (first + count * groups, at - groups);
        }
        block * self.subject.positions() + at
    }

    /// The subject as a function of one block: the bits of the outputs at `positions`, block after block.
    pub fn decode(&mut self, blocks: &[Vec<u8>], positions: &[usize]) -> Result<Vec<u32>, Stop> {
        let size = self.subject.scheme.block_bytes;
        // Bytes of 0x3c make every scale an ordinary number.
        let filler = vec![0x3c; size];
        let step = 1 + usize::from(self.spaced);
        let mut sent = Vec::new();
        for block in blocks {
            sent.extend(filler.repeat(step - 1));
            sent.extend(block);
        }
        sent.resize(
            (step * blocks.len() + TRAILING).next_multiple_of(self.tile()) * size,
            filler[0],
        );
        let mut case = self.showing(&sent, 0);
        if let Err(Stop::Limit(_) | Stop::Unfit(_)) =
            self.subject.admit(&case.shape, Budget::Modest)
            && blocks.len() > 1
        {
            let (front, back) = blocks.split_at(blocks.len() / 2);
            return Ok([self.decode(front, positions)?, self.decode(back, positions)?].concat());
        }

        let places = (0..blocks.len()).map(|n| step * n + step - 1);
        let Some(hot) = self.one_hot else {
            let (output, count) = (self.output(&case, Poison::Nan)?, case.shape.blocks());
            let experiments = &*self;
            let indices = places.flat_map(|block| {
                positions.iter().map(move |&at| experiments.index(count, block, at))
            });
            return Ok(indices.map(|index| self.subject.read(&output, index)).collect());
        };
        let (kind, mut results) = (self.subject.output, vec![0; blocks.len() * positions.len()]);
        for (n, &at) in positions.iter().enumerate() {
            self.subject.set_one_hot(&mut case, at, hot.value);
            let output = self.output(&case, Poison::Nan)?;
            for (block, row) in places.clone().enumerate() {
                results[block * positions.len() + n] =
                    kind.nearest(kind.to_f64(kind.read(&output, row)) / f64::from(hot.value));
            }
        }
        Ok(results)
    }
}
