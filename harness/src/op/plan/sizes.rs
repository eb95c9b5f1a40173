//! The sizes of real models. One that is ruled out is listed, and the largest that fits is tried.

use std::collections::BTreeSet;

use num_integer::lcm;
use qconform_reports::terminal::grouped;
use qconform_vectors::Profile;

use super::{Budget, Digest, Planner, Purpose, Recipe, Series};
use crate::case::{DST, Operand, SLOTS, SRC, Shape, Slack, Var};
use crate::op::Yields;
use crate::stop::Stop;

/// The feed-forward width of Llama 3.1 405B.
pub(in crate::op) const LONGEST_ROW: usize = 53_248;
/// Other widths of published models, and the powers of two, for which kernels have paths of their own.
const WIDTHS: [usize; 26] = [
    2304, 2560, 2880, 3072, 3584, 4096, 4544, 4864, 5120, 5376, 5632, 6144, 7168, 8192, 8960,
    11_008, 12_288, 12_800, 13_824, 14_336, 16_384, 18_944, 21_504, 28_672, 29_568, 32_768,
];
/// Every row length up to this many blocks is tried, and every count of rows and batches.
const EVERY_LENGTH_TO: usize = 64;
/// The feed-forward width of Llama 3 8B.
const WIDE_ROW: usize = 14_336;
/// Rows in a matrix that a path for tall ones takes.
const TALL: usize = 1024 + 3;
/// Gemma 3's vocabulary, and a few more so that the last tile is not full.
pub(in crate::op) const MAX_ROWS: usize = 262_144 + 3;
/// The experts of a large mixture and the sequences of a busy server, each with a few more.
const MAX_NE2: usize = 512 + 3;
const MAX_NE3: usize = 256 + 3;
/// Kernels for large matrices start at this many columns, and half as many rows.
const LARGE_SIDE: usize = 4096;
/// Past this, an f32 or a 24-bit multiplier no longer holds every index.
pub(in crate::op) const FLOAT_INDEX_LIMIT: usize = 1 << 24;
/// Elements by which a launch passes a limit, so that whole rows lie beyond it.
const MARGIN: usize = 2 * LONGEST_ROW;
/// A count of indices that 16 bits, and one dimension of a grid, do not hold.
pub(in crate::op) const MANY_IDS: usize = 65_536 + 67;
/// How many rows are picked from a source that is too large to pick them all.
pub(in crate::op) const SAMPLED_IDS: usize = 1021;
/// No kernel asks for more alignment than a page.
const ALIGNMENT: usize = 4096;
/// Rows in a case that is about their length.
const FEW_ROWS: usize = 5;

/// Why a program gets no very large launch.
pub(super) const UNKNOWN_MEMORY: &str = "a program's own use of memory is not known";

/// A shape with so many blocks in a row, and so many rows for the subject to go through.
type Matrix = fn(usize, usize) -> Shape;

impl Planner<'_> {
    /// Adds the longest row of any model, and many shorter lengths. Returns the longest that fits.
    pub(in crate::op) fn long_rows(&mut self) -> Result<Option<Shape>, Stop> {
        let (constraints, block_len) = (&self.contract.constraints, self.contract.scheme.block_len);
        if constraints.is_flat() {
            return Ok(None);
        }
        let name = format!("rows of {} elements", grouped(LONGEST_ROW as u64));
        let with_blocks = |row_blocks| Shape::matrix(row_blocks, FEW_ROWS);
        let Some(longest) = self.add_largest(&name, LONGEST_ROW / block_len, &with_blocks)? else {
            return Ok(None);
        };
        let row_blocks = longest.row_blocks;
        let widths = WIDTHS
            .into_iter()
            .filter(|width| width % block_len == 0)
            .map(|width| width / block_len);
        let lengths = (1..=EVERY_LENGTH_TO).chain(widths).chain([row_blocks - 1]);
        let shapes = lengths.map(|length| constraints.matrix(length, 2 + length % 3));
        for shape in BTreeSet::from_iter(shapes) {
            if shape.row_blocks < row_blocks && self.refusal(&shape).is_none() {
                self.add_size(
                    &self.contract.constraints.words(&shape),
                    shape,
                    1,
                    Recipe::awkward(),
                );
            }
        }
        Ok(Some(longest))
    }

    /// Adds as many rows as the largest vocabulary has.
    pub(in crate::op) fn many_rows(&mut self) -> Result<(), Stop> {
        if !self.contract.constraints.is_flat() && self.largest(|shape| shape.rows) < MAX_ROWS {
            let name = format!("{} rows", grouped(MAX_ROWS as u64));
            self.add_largest(&name, MAX_ROWS, &|rows| Shape::matrix(1, rows))?;
        }
        Ok(())
    }

    /// Sends each of the small shapes again, with another recipe. Those shapes choose the paths for
    /// offsets, gaps and tails, which the suites never take.
    pub(in crate::op) fn small_shapes_again(&mut self, what: &str, recipe: &Recipe) {
        let small = self.plan.series.iter().filter(|series| series.purpose == Purpose::Shape);
        let again = |series: &Series| {
            self.real_size(&format!("{what} in {}", series.name), series.shape, 1, recipe.clone())
        };
        self.plan.series.extend(Vec::from_iter(small.map(again)));
    }

    /// Adds many batches, every small count of rows and batches, and sizes in combination.
    pub(in crate::op) fn many_batches(&mut self) -> Result<(), Stop> {
        let batched = |ne2, ne3| Shape { ne2, ne3, own: [2, ne2, ne3], ..Shape::matrix(1, 3) };
        if self.contract.constraints.mentions(Var::Ne2) {
            self.add_largest(&format!("an ne2 of {MAX_NE2}"), MAX_NE2, &|ne2| batched(ne2, 1))?;
        }
        if self.contract.constraints.mentions(Var::Ne3) {
            self.add_largest(&format!("an ne3 of {MAX_NE3}"), MAX_NE3, &|ne3| batched(2, ne3))?;
        }
        self.small_shapes_again("awkward values", &Recipe::awkward());
        self.aligned();
        self.every_count();
        self.combined();
        Ok(())
    }

    /// Every small count of rows, indices and batches, under a second dimension. A kernel that
    /// splits an index by a reciprocal goes wrong at only a few of them.
    fn every_count(&mut self) {
        for count in 1..=EVERY_LENGTH_TO {
            let rows = Shape { ne2: 2, own: [count, 2, 1], ..Shape::matrix(1, count) };
            let batches = Shape { ne2: count, ne3: 2, own: [1, count, 2], ..Shape::matrix(1, 1) };
            let shared = Shape { ne2: 2 * count, own: [3, count, 1], ..Shape::matrix(1, FEW_ROWS) };
            // Without gaps, a kernel may never split an index, or split it wrongly to no effect.
            for shape in [rows, batches] {
                self.add_if_new(Shape { slack: [Slack::ROOMY; SLOTS], ..shape });
            }
            if self.contract.constraints.own_extents.is_some() {
                self.add_if_new(shared);
            }
        }
    }

    /// Offsets and gapped strides that are well aligned, as a host's mostly are. The small shapes have
    /// only odd ones, so a path for aligned addresses would take them for no offset and no gap.
    fn aligned(&mut self) {
        let (contract, constraints) = (self.contract, &self.contract.constraints);
        let matrix = Shape::matrix(1024_usize.div_ceil(contract.scheme.block_len), 8);
        let tight = constraints.legal(Shape { ne2: 2, ne3: 2, own: [8, 2, 2], ..matrix });
        for operand in constraints.operands() {
            let (item, extents) = (contract.item_bytes(operand), contract.extents(operand, &tight));
            // How many steps of a variable take it from `bytes` to the next aligned value.
            let steps = |var, bytes: usize| {
                let step = lcm(item, constraints.multiple(var));
                let period = lcm(step, ALIGNMENT) / step;
                period - bytes.div_ceil(step) % period
            };
            let mut shape = tight;
            shape.slack_mut(operand).offset = steps(Var::Offset(operand), 0);
            self.add_if_new(shape);
            // The same path must also notice the one offset or stride that is not aligned.
            shape.slack_mut(operand).offset = 1;
            self.add_if_new(shape);
            for d in 1..4 {
                let mut shape = tight;
                shape.slack_mut(operand).gaps[d] = 1;
                self.add_if_new(shape);
                shape.slack_mut(operand).gaps[d] =
                    steps(Var::Stride(operand, d), item * extents[..d].iter().product::<usize>());
                self.add_if_new(shape);
            }
        }
    }

    /// Sizes that choose a kernel's path, in the company that such a path can forget.
    fn combined(&mut self) {
        let (constraints, block_len) = (&self.contract.constraints, self.contract.scheme.block_len);
        let matrix = |cols: usize, rows| Shape::matrix(cols.div_ceil(block_len), rows);
        let batched = |ne2, ne3, shape: Shape| Shape {
            ne2,
            ne3,
            own: [shape.rows.min(SAMPLED_IDS), ne2, ne3],
            slack: [Slack::ROOMY; SLOTS],
            ..shape
        };
        let mut shapes =
            Vec::from([(131, 9), (3, 1), (1, 3)].map(|(ne2, ne3)| batched(ne2, ne3, matrix(1, 1))));
        // The source and the output have the same gaps, counted in blocks.
        let mut alike = Shape { ne2: 2, own: [3, 2, 1], ..Shape::matrix(2, 3) };
        (alike.slack_mut(SRC).gaps[1], alike.slack_mut(DST).gaps[1]) = (1, block_len);
        shapes.push(alike);
        // A column of a wide matrix, whose items lie over 16 bits apart.
        for operand in constraints.operands() {
            let mut column = Shape::matrix(1, 2);
            column.slack_mut(operand).gaps[0] = (1 << 16) / self.contract.item_bytes(operand) + 1;
            shapes.push(column);
        }
        if !constraints.is_flat() {
            // Whole tiles, as most matrices of a model have. The others have a square plane of scales.
            shapes.extend([matrix(LARGE_SIDE, 256), matrix(512, 512)]);
            // Whole tiles of rows, with a tail in each row, and more of them than 16 bits count.
            shapes.extend([
                Shape::matrix(EVERY_LENGTH_TO + 7, 256),
                Shape::matrix(1, (1 << 16) + 128),
            ]);
            shapes.extend([2, 4, 8, 32].map(|side| Shape::matrix(side, side)));
            // The longest remainder of any tile of rows, and single rows that are wide.
            shapes.extend([
                matrix(1, LARGE_SIDE - 1),
                matrix(3584, 1),
                matrix(WIDE_ROW + block_len, 1),
            ]);
            shapes.push(batched(2, 2, matrix(1024, 128)));
            shapes.push(batched(3, 2, matrix(WIDE_ROW, 4)));
            shapes.push(batched(2, 1, matrix(2 * block_len, TALL)));
        }
        if constraints.mentions(Var::Ne2) {
            // The rows of all batches together pass 16 bits.
            shapes.push(Shape { ne2: 65, own: [5, 65, 1], ..matrix(1, TALL) });
        }

        shapes.into_iter().for_each(|shape| self.add_if_new(shape));
    }

    /// Adds a shape that is no limit of its own, so it goes unlisted if it is ruled out.
    pub(in crate::op) fn add_if_new(&mut self, shape: Shape) {
        let shape = self.contract.constraints.legal(shape);
        if self.is_new(shape) && self.refusal(&shape).is_none() {
            self.add_size(&self.contract.constraints.words(&shape), shape, 1, Recipe::awkward());
        }
    }

    /// Adds offsets, strides and a count of elements that are past 2^24.
    pub(in crate::op) fn large_addresses(&mut self) -> Result<(), Stop> {
        for dimension in [None, Some(1), Some(2), Some(3)] {
            self.far_apart(dimension)?;
        }
        if self.largest(|shape| self.contract.decoded_elements(shape)) <= FLOAT_INDEX_LIMIT {
            self.add_elements("over 2^24 elements", FLOAT_INDEX_LIMIT, true, Shape::matrix)?;
        } else if !self.contract.constraints.is_flat() {
            // The launches that had that many were of very short rows.
            self.add_elements(
                "a wide and tall matrix",
                FLOAT_INDEX_LIMIT / 2,
                true,
                Shape::matrix,
            )?;
        }
        Ok(())
    }

    /// A tensor lies far into a buffer that it shares with the whole model, and its experts far
    /// apart. This widens the offsets, or else the strides of one dimension.
    fn far_apart(&mut self, dimension: Option<usize>) -> Result<(), Stop> {
        let (contract, constraints) = (self.contract, &self.contract.constraints);
        let var = |operand| dimension.map_or(Var::Offset(operand), |d| Var::Stride(operand, d));
        let widened = |mut shape: Shape, operand, steps| {
            let slack = shape.slack_mut(operand);
            *dimension.map_or(&mut slack.offset, |d| &mut slack.gaps[d]) = steps;
            shape
        };
        // An odd number of steps, so that low bits are set as well as high ones.
        let step_bytes =
            |operand| lcm(contract.item_bytes(operand), constraints.multiple(var(operand)));
        let steps = |operand| (FLOAT_INDEX_LIMIT / step_bytes(operand) + 2) | 1;
        // Only that dimension has a second index, since each costs 16 MiB.
        let extent = |wanted| if dimension == Some(wanted) { 2 } else { 1 };
        let (rows, ne2, ne3) = (if dimension == Some(1) { 2 } else { 5 }, extent(2), extent(3));
        let small = Shape {
            ne2,
            ne3,
            own: [rows, ne2, ne3],
            ..Shape::matrix(if constraints.is_flat() { 1 } else { 3 }, rows)
        };
        let operands: Vec<_> = constraints
            .operands()
            .into_iter()
            .filter(|&operand| constraints.mentions(var(operand)))
            .collect();
        let name = |operands: &[Operand]| {
            let names: Vec<_> = operands.iter().map(|&operand| var(operand).to_string()).collect();
            format!("{} over 2^24 bytes", names.join(", "))
        };
        let all =
            operands.iter().fold(small, |shape, &operand| widened(shape, operand, steps(operand)));
        if operands.len() > 1 && self.refusal(&constraints.legal(all)).is_none() {
            self.add_size(&name(&operands), constraints.legal(all), 1, Recipe::awkward());
            return Ok(());
        }
        for operand in operands {
            self.add_largest(&name(&[operand]), steps(operand), &|steps| {
                widened(small, operand, steps)
            })?;
        }
        Ok(())
    }

    /// In the exhaustive profile, adds over 2^31 elements to go through, in shapes made by `work`.
    /// With `source`, it also adds a source of over 4 GiB.
    pub(in crate::op) fn past_32_bits(
        &mut self,
        work: Matrix,
        source: Option<Matrix>,
    ) -> Result<(), Stop> {
        let (contract, characteristics, name) =
            (self.contract, self.subject.characteristics(), "over 2^31 elements");
        if self.profile != Profile::Exhaustive {
            return Ok(());
        }
        if characteristics.starts_program {
            self.plan.too_large.add(UNKNOWN_MEMORY, name);
            return Ok(());
        }
        // Below a large limit, the launches that follow are large enough.
        let or_largest = characteristics.buffer_bytes < 1 << 32;
        if !self.add_elements(name, 1 << 31, or_largest, work)?
            && contract.yields() == Yields::Elements
        {
            self.add_elements(
                "an output of over 4 GiB",
                (1 << 32) / contract.output.bytes(),
                false,
                work,
            )?;
        }
        if let Some(source) = source {
            let in_4_gib =
                (1_usize << 32).div_ceil(contract.scheme.block_bytes) * contract.scheme.block_len;
            self.add_elements("a source of over 4 GiB", in_4_gib, false, source)?;
        }
        Ok(())
    }

    /// Adds a matrix of over `limit` elements, in the first of some row lengths that fits. Returns
    /// whether one does.
    fn add_elements(
        &mut self,
        name: &str,
        limit: usize,
        or_largest: bool,
        matrix: Matrix,
    ) -> Result<bool, Stop> {
        let (constraints, block_len) = (&self.contract.constraints, self.contract.scheme.block_len);
        let lengths = if constraints.is_flat() {
            &[1][..]
        } else {
            &[LARGE_SIDE + block_len, LONGEST_ROW, 1024, 256]
        };
        let extents = |cols: &usize| {
            let row_blocks = constraints.matrix(cols.div_ceil(block_len), 1).row_blocks;
            let rows = (limit + MARGIN).div_ceil(row_blocks * block_len);
            // An odd number of rows, and of blocks in the first length, leaves every tile a tail.
            (
                row_blocks,
                if *cols == LONGEST_ROW { rows } else { rows.max(limit / LARGE_SIDE + 3) } | 1,
            )
        };
        let refused =
            |(row_blocks, rows)| self.refusal(&constraints.legal(matrix(row_blocks, rows)));
        let fitting = lengths.iter().map(extents).find(|&extents| refused(extents).is_none());
        let (row_blocks, rows) = fitting.unwrap_or(extents(&lengths[0]));
        match refused((row_blocks, rows)) {
            Some(stop) if !or_largest => self.plan.too_large.add(&stop.words(), name),
            _ => _ = self.add_largest(name, rows, &|rows| matrix(row_blocks, rows))?,
        }
        Ok(fitting.is_some())
    }

    /// Adds the shape of size `wanted`. If that is ruled out, lists it and adds the largest that is not.
    pub(in crate::op) fn add_largest(
        &mut self,
        name: &str,
        wanted: usize,
        shape: &dyn Fn(usize) -> Shape,
    ) -> Result<Option<Shape>, Stop> {
        let constraints = &self.contract.constraints;
        let shape = |size| constraints.legal(shape(size));
        let mut size = wanted;
        if let Some(stop) = self.refusal(&shape(wanted)) {
            self.plan.too_large.add(&stop.words(), name);
            let (mut fits, mut refused) = (0, wanted);
            while refused - fits > 1 {
                let middle = fits.midpoint(refused);
                *(if self.refusal(&shape(middle)).is_none() { &mut fits } else { &mut refused }) =
                    middle;
            }
            size = fits;
        }
        while size > 0 {
            let shape = shape(size);
            let label = if size == wanted {
                name.to_owned()
            } else {
                self.contract.constraints.words(&shape)
            };
            let series = self.real_size(&label, shape, 1, Recipe::awkward());
            match self.subject.admit(&shape, Budget::Whole).map(|fit| fit.loop_cap) {
                Ok(Some(cap)) if self.subject.is_cut_short(&series.case(self.contract, 0)?)? => {
                    self.plan.too_large.add(&cap, name);
                }
                Ok(_) => {
                    self.plan.series.push(series);
                    return Ok(Some(shape));
                }
                Err(_) => {}
            }
            size /= 2;
        }
        Ok(None)
    }

    pub(in crate::op) fn add_size(
        &mut self,
        name: &str,
        shape: Shape,
        cases: usize,
        recipe: Recipe,
    ) {
        self.plan.series.push(self.real_size(name, shape, cases, recipe));
    }

    fn real_size(&self, name: &str, shape: Shape, cases: usize, recipe: Recipe) -> Series {
        let series = self.own_blocks(name, recipe).repeating(shape, cases);
        Series { purpose: Purpose::RealSize, digest: Digest::Unportable, ..series }
    }

    /// The greatest of some count among the planned shapes.
    pub(in crate::op) fn largest(&self, count: impl Fn(&Shape) -> usize) -> usize {
        self.plan.series.iter().map(|series| count(&series.shape)).fold(0, usize::max)
    }
}
