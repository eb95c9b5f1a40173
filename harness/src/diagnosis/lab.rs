//! The launches of a diagnosis. All else in this module only decides what to launch.

use qconform_reference::judge::Part;
use qconform_vectors::varied;

use super::SEED;
use super::block::{Decoder, Outputs, Spec};
use crate::backend::{Backend, Buffer, Lane};
use crate::check::case::Case;
use crate::check::compare::Difference;
use crate::check::guards::{Poison, Stray};
use crate::check::layout::Layout;
use crate::check::rig::{Rig, Stop};
use crate::check::series::{Digest, Purpose, Recipe, Series, Supply};
use crate::check::shape::Shape;
use crate::check::transfer;
use crate::job::{Item, Op};

/// Blocks behind those of interest, so that none of them is the last.
const TRAILING: usize = 4;

/// A kernel, and a lane to launch it from.
pub(super) struct Lab<'a> {
    pub rig: &'a Rig<'a>,
    lane: Box<dyn Lane + Send + 'a>,
    /// How long the rows are in which [`Decoder`] sends blocks.
    pub row_blocks: usize,
    /// Whether it gives every block the same neighbours.
    pub spaced: bool,
    /// Whether the kernel has been seen to round where there is no spare bit.
    pub may_round: bool,
}

/// What one launch came to.
pub(super) struct Seen {
    pub output: Vec<u8>,
    pub wrong: Vec<Difference>,
    pub strays: Vec<Stray>,
}

/// A launch's buffers, before and after.
pub(super) struct Images {
    pub layout: Layout,
    pub before: Vec<Vec<u8>>,
    pub after: Vec<Vec<u8>>,
}

impl Images {
    /// The output, as `layout` has it.
    pub fn output(&self, rig: &Rig<'_>, layout: &Layout, case: &Case) -> Vec<u8> {
        let after: Vec<_> = self.after.iter().map(Vec::as_slice).collect();
        transfer::output(rig, layout, case, &after).into_owned()
    }
}

impl<'a> Lab<'a> {
    pub fn new(rig: &'a Rig<'a>) -> Result<Self, Stop> {
        Ok(Self { rig, lane: rig.program.lane()?, row_blocks: 1, spaced: false, may_round: false })
    }

    /// Whether each launch starts a program, so that launches must be few.
    pub fn is_slow(&self) -> bool {
        self.rig.job.backend() == Backend::Exec
    }

    pub fn output(&mut self, case: &Case, poison: Poison) -> Result<Vec<u8>, Stop> {
        Ok(self.rig.run(&mut *self.lane, case, poison)?.output.into_owned())
    }

    pub fn run(&mut self, case: &Case, poison: Poison) -> Result<Seen, Stop> {
        let seen = self.rig.run(&mut *self.lane, case, poison)?;
        let (output, strays) = (seen.output.into_owned(), seen.strays);
        let mut wrong = self.rig.mismatches(case, &output);
        if !wrong.is_empty()
            && self.may_round
            && self.rig.only_rounds(&mut *self.lane, case, &output)?
        {
            wrong.clear();
        }
        Ok(Seen { output, wrong, strays })
    }

    /// Launches a case after `edit` has had its way with the buffers.
    pub fn edited(
        &mut self,
        case: &Case,
        edit: impl FnOnce(&Layout, &mut [Vec<u8>]),
    ) -> Result<Images, Stop> {
        let layout = self.rig.layout(&case.shape)?;
        let mut launch = self.rig.launch(&layout, case, Poison::Nan);
        let mut before: Vec<_> = launch.buffers.iter().map(transfer::image).collect();
        edit(&layout, &mut before);
        for (buffer, image) in launch.buffers.iter_mut().zip(&before) {
            if let Buffer::Data { patches, .. } = buffer {
                *patches = vec![(0, image.clone().into())];
            }
        }
        let after = self.rig.clock.launch(|| self.lane.run(&launch))?;
        let after = after.into_iter().map(<[u8]>::to_vec).collect();
        Ok(Images { layout, before, after })
    }

    /// Varied blocks in a shape. Each `turn` gives others. The first index picks the last row.
    pub fn case(&self, shape: Shape, recipe: Recipe, turn: u64) -> Result<Case, Stop> {
        let series = Series {
            name: "diagnosis".to_owned(),
            purpose: Purpose::Shape,
            supply: Supply::Suite(varied(self.rig.job.scheme, SEED), (turn + 1) << 24),
            blocks: shape.blocks() as u64,
            shape,
            recipe,
            seed: SEED + turn,
            digest: Digest::Unportable,
        };
        let mut case = series.case(self.rig, 0)?;
        // Once every row has had its turn, indices stay random: a period would hide some faults.
        let ids = case.ids.iter_mut().enumerate();
        for (at, id) in ids.filter(|(at, _)| at % shape.ids[0] < shape.rows) {
            *id = (shape.rows - 1 - (at % shape.ids[0] + at / shape.ids[0]) % shape.rows) as i32;
        }
        Ok(case)
    }

    /// The reference for single blocks.
    pub fn spec(&self) -> Spec {
        let (rig, scheme) = (self.rig, self.rig.job.scheme);
        let outputs = match rig.job.op {
            Op::Dequant | Op::GetRows => Outputs::Elements,
            Op::MatVec => Outputs::Products,
            Op::Scales => {
                let groups =
                    |(part, per)| (0..scheme.block_len).step_by(per).map(move |i| (part, i));
                Outputs::Groups(self.parts().flat_map(groups).collect())
            }
            Op::Repack => {
                let mut carried = vec![false; scheme.block_bytes];
                let case = Case::filled(rig, Shape::matrix(1, 1), vec![0; scheme.block_bytes]);
                rig.compare(&case, &vec![1; scheme.block_bytes], |byte| carried[byte.index] = true);
                Outputs::Bytes(carried)
            }
        };
        Spec::new(scheme, outputs, rig.call.output, rig.allowance, rig.call.f16_precision)
    }

    /// A case that shows `blocks`, or output `at` of each, in rows as long as the decoder's.
    pub fn showing(&self, blocks: &[u8], at: usize) -> Case {
        let count = blocks.len() / self.rig.job.scheme.block_bytes;
        let row_blocks = self.rig.freedom.legal(Shape::matrix(self.row_blocks, 1)).row_blocks;
        let shape = |rows| self.rig.freedom.legal(Shape::matrix(row_blocks, rows));
        match self.rig.job.op {
            Op::MatVec => Case::one_hot(self.rig, shape(count), blocks, at, 1.0),
            _ => Case::filled(self.rig, shape(count.div_ceil(row_blocks)), blocks.to_vec()),
        }
    }

    /// Counts of blocks that are a multiple of this leave no tile half full.
    pub fn tile(&self) -> usize {
        if self.rig.job.op == Op::MatVec { 16 } else { 256 }
    }

    fn parts(&self) -> impl Iterator<Item = (Part, usize)> + use<'a> {
        self.rig.items().filter_map(|item| match *item {
            Item::Scales { per } => Some((Part::Scale, per)),
            Item::Mins { per } => Some((Part::Min, per)),
            _ => None,
        })
    }

    /// The bits of one output.
    pub fn read(&self, output: &[u8], index: usize) -> u32 {
        self.rig.output_type().map_or_else(|| output[index].into(), |kind| kind.read(output, index))
    }

    /// Where output `at` of block `block` lies, in a launch of `count` blocks.
    fn index(&self, count: usize, block: usize, mut at: usize) -> usize {
        let mut first = 0;
        for (_, per) in self.parts() {
            let groups = self.rig.job.scheme.block_len / per;
            if at < groups {
                return first + block * groups + at;
            }
            (first, at) = (first + count * groups, at - groups);
        }
        block * self.rig.positions() + at
    }
}

impl Decoder for Lab<'_> {
    fn decode(&mut self, blocks: &[Vec<u8>], positions: &[usize]) -> Result<Vec<u32>, Stop> {
        let size = self.rig.job.scheme.block_bytes;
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
        if let Err(Stop::Limit(_) | Stop::Unfit(_)) = self.rig.modest_layout(&case.shape)
            && blocks.len() > 1
        {
            let (front, back) = blocks.split_at(blocks.len() / 2);
            return Ok([self.decode(front, positions)?, self.decode(back, positions)?].concat());
        }

        let places = (0..blocks.len()).map(|n| step * n + step - 1);
        if self.rig.job.op != Op::MatVec {
            let (output, count) = (self.output(&case, Poison::Nan)?, case.shape.blocks());
            let lab = &*self;
            let indices = places
                .flat_map(|block| positions.iter().map(move |&at| lab.index(count, block, at)));
            return Ok(indices.map(|index| self.read(&output, index)).collect());
        }
        let mut results = vec![0; blocks.len() * positions.len()];
        for (n, &at) in positions.iter().enumerate() {
            case.x.fill(0.0);
            case.x[at] = 1.0;
            let output = self.output(&case, Poison::Nan)?;
            for (block, row) in places.clone().enumerate() {
                results[block * positions.len() + n] = self.read(&output, row);
            }
        }
        Ok(results)
    }
}
