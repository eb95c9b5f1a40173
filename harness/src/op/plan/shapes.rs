//! The shapes that every subject is tried on: small and awkward ones, and two very large ones.

use std::collections::BTreeSet;

use qconform_reports::internal::terminal::plural;

use super::{Budget, Planner, Purpose, Recipe, Series};
use crate::case::{Shape, Slack};
use crate::rng::Rng;
use crate::stop::Stop;

/// Counts up to this fit 16 bits, and one dimension of any grid.
const SIXTEEN_BITS: usize = 65_535;
/// How far a count passes that, so that more than one workgroup of 64 lies beyond it.
const BEYOND: usize = 68;
/// An offset that is past 65,535 bytes in any unit of two bytes or more.
const FAR_OFFSET: usize = 32_771;
/// The stretches of varied blocks that the two large launches take. Small shapes count up from 0.
const MANY_BLOCKS_STRETCH: u64 = 1000;
const MANY_GROUPS_STRETCH: u64 = 2000;
/// Stored digests hold only while the small shapes vary this many slots, whichever are in use.
const ALWAYS_VARIED_SLOTS: usize = 4;

/// A shape that grows with a number.
type Growth = fn(usize) -> Shape;

impl Planner<'_> {
    /// Small shapes, simplest first. Each offset and stride departs from tight alone before all do
    /// together, so that a failure points to one of them.
    pub(in crate::op) fn small_shapes(&mut self) -> Result<(), Stop> {
        let constraints = &self.contract.constraints;
        let group = self.subject.characteristics().workgroup;
        let mut counts = vec![1, 2, 3, 5, group - 1, group + 1];
        if !self.is_quick() {
            counts.extend([7, 8, 33, group, 2 * group + 1, 257]);
        }
        let mut shapes = Vec::new();
        for count in counts {
            shapes.push(Shape::matrix(1, count));
            if !constraints.is_flat() {
                shapes.push(Shape::matrix(count, if count == 3 { 1 } else { 3 }));
            }
            shapes.push(Shape { own: [count, 1, 1], ..Shape::matrix(2, 5) });
        }

        let matrix = Shape::matrix(3, 5);
        for (ne2, ne3) in [(3, 1), (1, 2), (3, 2), (4, 5)] {
            for [own1, own2] in [[1, 1], [ne2, ne3], [2, 3]] {
                shapes.push(Shape { ne2, ne3, own: [4, own1, own2], ..matrix });
            }
        }
        let batched = Shape { ne2: 3, ne3: 2, own: [4, 3, 2], ..matrix };
        for slot in self.slots() {
            for offset in if self.is_quick() { &[1][..] } else { &[1, 2, 3, FAR_OFFSET] } {
                let mut shape = matrix;
                shape.slack[slot].offset = *offset;
                shapes.push(shape);
            }
            for dimension in 0..4 {
                let mut shape = batched;
                shape.slack[slot].gaps[dimension] = 1;
                shapes.push(shape);
            }
        }
        let mut rng = Rng::new(self.seed, "shapes", 0);
        shapes.extend((0..if self.is_quick() { 3 } else { 12 }).map(|_| self.random(&mut rng)));
        let flatten = |shape: Shape| match constraints.is_flat() {
            true => Shape { row_blocks: 1, rows: shape.row_blocks * shape.rows, ..shape },
            false => shape,
        };
        let mut seen = BTreeSet::new();
        let legal = shapes.into_iter().map(|shape| constraints.legal(flatten(shape)));
        for (shape, stretch) in legal.filter(|shape| seen.insert(*shape)).zip(0..) {
            let name = match constraints.is_flat() && shape.is_tight() && shape.batches() == 1 {
                true => format!("{} {}", shape.blocks(), plural(shape.blocks(), "block")),
                false => constraints.words(&shape),
            };
            self.add_single(&name, Purpose::Shape, self.modest(shape), stretch)?;
        }
        Ok(())
    }

    /// The slots whose offsets and strides are varied.
    fn slots(&self) -> impl Iterator<Item = usize> {
        let used = self.contract.constraints.operands().into_iter().map(|operand| operand.slot);
        BTreeSet::from_iter((0..ALWAYS_VARIED_SLOTS).chain(used)).into_iter()
    }

    fn random(&self, rng: &mut Rng) -> Shape {
        let mut up_to = |most: usize| 1 + rng.below(most);
        let mut shape =
            Shape::matrix(up_to(6.max(200 / self.contract.scheme.block_len)), up_to(20));
        (shape.ne2, shape.ne3) = (up_to(4), up_to(3));
        shape.own = [up_to(24), up_to(shape.ne2), up_to(shape.ne3)];
        for slot in self.slots() {
            let offset = up_to(300);
            shape.slack[slot] =
                Slack { offset, gaps: [up_to(3) - 1, up_to(5), up_to(9), up_to(9)], swap: 0 };
        }
        shape
    }

    /// Views as attention has them, whose heads lie closer together than their rows.
    pub(in crate::op) fn permuted_views(&mut self) -> Result<(), Stop> {
        let constraints = &self.contract.constraints;
        for &operand in &constraints.permutable {
            let has_rows = self.contract.extents(operand, &Shape::matrix(1, 2))[1] > 1;
            for (swap, ne3) in
                [(1, 1), (1, 2), (2, 2)].into_iter().filter(|(swap, _)| has_rows || *swap > 1)
            {
                for slack in [Slack::default(), Slack::ROOMY] {
                    let mut shape = Shape { ne2: 3, ne3, own: [5, 3, ne3], ..Shape::matrix(2, 4) };
                    *shape.slack_mut(operand) = Slack { swap, ..slack };
                    let shape = constraints.legal(shape);
                    if shape.slack(operand).swap > 0 && self.is_new(shape) {
                        self.add_varied(
                            &constraints.words(&shape),
                            self.modest(shape),
                            1,
                            Recipe::spare(),
                        )?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A launch of over 65,536 blocks, and one of over 65,535 workgroups. `own_growth` is a further
    /// way to grow a shape, along an extent that the operation adds.
    pub(in crate::op) fn large_launches(&mut self, own_growth: Option<Growth>) -> Result<(), Stop> {
        let characteristics = self.subject.characteristics();
        if characteristics.lacks_block_count {
            self.plan
                .skipped
                .add("the kernel is given no block count", "tails of less than a workgroup");
        }
        if self.is_quick() {
            self.plan
                .skipped
                .add("the profile is quick", "launches of over 65,535 blocks or groups");
            self.plan.skipped.add("the profile is quick", "the sizes of real models");
            return Ok(());
        }
        self.add_single(
            "a launch of over 65,536 blocks",
            Purpose::ManyBlocks,
            self.many_blocks(),
            MANY_BLOCKS_STRETCH,
        )?;
        if characteristics.has_wide_grid {
            let shape = self.many_groups(own_growth);
            self.add_single(
                "a launch of over 65,535 groups",
                Purpose::ManyGroups,
                shape,
                MANY_GROUPS_STRETCH,
            )?;
        }
        Ok(())
    }

    fn add_single(
        &mut self,
        name: &str,
        purpose: Purpose,
        shape: Result<Shape, Stop>,
        stretch: u64,
    ) -> Result<(), Stop> {
        let single = |shape| Series {
            purpose,
            ..Series::single(self.contract, name, shape, self.seed, stretch)
        };
        self.add(name, shape.map(single))
    }

    /// Over 65,536 blocks, in over 65,536 rows too if the grid can hold them.
    fn many_blocks(&self) -> Result<Shape, Stop> {
        let constraints = &self.contract.constraints;
        let shape = |row_blocks| {
            let row_blocks = constraints.matrix(row_blocks, 1).row_blocks;
            self.modest(
                constraints.matrix(row_blocks, (SIXTEEN_BITS + BEYOND).div_ceil(row_blocks)),
            )
        };
        shape(1).or_else(|stop| {
            [2, 5, 17].into_iter().find_map(|longer| shape(longer).ok()).ok_or(stop)
        })
    }

    /// The smallest launch of over 65,535 groups, whichever way the shape has to grow for it.
    fn many_groups(&self, own_growth: Option<Growth>) -> Result<Shape, Stop> {
        let growths: [Growth; 4] = [
            |n| Shape::matrix(1, n),
            |n| Shape::matrix(n, 1),
            |n| Shape::matrix(n.isqrt(), n.div_ceil(n.isqrt())),
            |n| Shape { ne2: n.div_ceil(n.isqrt()), ..Shape::matrix(n.isqrt(), 1) },
        ];
        let mut refusal = Stop::Limit("no shape gives the grid that many".to_owned());
        let mut found = Vec::new();
        for growth in growths.into_iter().chain(own_growth) {
            match self.grow(growth) {
                Ok(shape) => found.extend(shape),
                Err(stop @ (Stop::Limit(_) | Stop::Unfit(_))) => refusal = stop,
                Err(stop) => return Err(stop),
            }
        }
        found.into_iter().min_by_key(|shape| self.contract.decoded_elements(shape)).ok_or(refusal)
    }

    /// `None` if the grid does not grow with the shape.
    fn grow(&self, growth: Growth) -> Result<Option<Shape>, Stop> {
        let shape = |n| self.contract.constraints.legal(growth(n));
        let is_short = |n| {
            self.subject
                .admit(&shape(n), Budget::Modest)
                .map(|fit| fit.workgroups <= SIXTEEN_BITS as u64)
        };
        let (mut short, mut enough) = (0_usize, 1 << 28);
        while enough - short > 1 {
            let middle = short.midpoint(enough);
            *(if is_short(middle).unwrap_or(false) { &mut short } else { &mut enough }) = middle;
        }
        if is_short(enough)? {
            return Ok(None);
        }
        // A few more, so that the groups past the limit have more than one item between them.
        Ok([enough + 66, enough].into_iter().find_map(|n| self.modest(shape(n)).ok()))
    }
}
