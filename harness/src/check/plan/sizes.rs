//! The sizes of real models. One that is ruled out is listed, and the largest that fits is tried.

use std::collections::BTreeSet;

use qconform_reports::terminal::grouped;
use qconform_vectors::internal::Showing;
use qconform_vectors::{Profile, Suite, varied};

use super::values::{SPARSE, live};
use super::{Plan, repeated};
use crate::backend::Backend;
use crate::check::rig::{Rig, Stop};
use crate::check::room;
use crate::check::series::{Purpose, Recipe, Series};
use crate::check::shape::{Shape, Slack};
use crate::formula::Var;
use crate::job::{Op, Tensor};

/// The feed-forward width of Llama 3.1 405B.
const LONGEST_ROW: usize = 53_248;
/// Other widths of published models, and the powers of two, for which kernels have paths of their own.
const WIDTHS: [usize; 24] = [
    2304, 2560, 2880, 3072, 3584, 4096, 4864, 5120, 5376, 5632, 6144, 7168, 8192, 8960, 11_008,
    12_288, 13_824, 14_336, 16_384, 18_944, 21_504, 28_672, 29_568, 32_768,
];
/// Every row length up to this many blocks is tried, and every count of rows and batches.
const EVERY_LENGTH_TO: usize = 64;
/// The feed-forward width of Llama 3 8B.
const WIDE_ROW: usize = 14_336;
/// Rows in a matrix that a path for tall ones takes.
const TALL: usize = 1024 + 3;
/// Gemma 3's vocabulary, and a few more so that the last tile is not full.
const MAX_ROWS: usize = 262_144 + 3;
/// The experts of a large mixture and the sequences of a busy server, each with a few more.
const MAX_NE2: usize = 512 + 3;
const MAX_NE3: usize = 256 + 3;
/// Kernels for large matrices start at this many columns, and half as many rows.
const LARGE_SIDE: usize = 4096;
/// Past this, an f32 or a 24-bit multiplier no longer holds every index.
const FLOAT_INDEX_LIMIT: usize = 1 << 24;
/// Elements by which a launch passes a limit, so that whole rows lie beyond it.
const MARGIN: usize = 2 * LONGEST_ROW;
/// A count of indices that 16 bits, and one dimension of a grid, do not hold.
const MANY_IDS: usize = 65_536 + 67;
/// How many rows are picked from a source that is too large to pick them all.
const SAMPLED_IDS: usize = 1021;
/// Rows in a case that is about their length.
const FEW_ROWS: usize = 5;

impl Plan {
    /// Adds the real sizes of the profile.
    pub fn add_real_sizes(
        &mut self,
        rig: &Rig<'_>,
        profile: Profile,
        seed: u64,
    ) -> Result<(), Stop> {
        let mut sizes = Sizes { plan: self, rig, varied: varied(rig.job.scheme, seed), seed };
        if !rig.freedom.is_flat() {
            sizes.long_rows()?;
            sizes.many_rows()?;
        }
        sizes.many_batches()?;
        sizes.every_count();
        sizes.combined();
        for dimension in [None, Some(1), Some(2), Some(3)] {
            sizes.far_apart(dimension)?;
        }
        if sizes.largest(|shape| rig.decoded_elements(shape)) <= FLOAT_INDEX_LIMIT {
            sizes.add_elements("over 2^24 elements", FLOAT_INDEX_LIMIT, true, &Shape::matrix)?;
        } else if !rig.freedom.is_flat() {
            // The launches that had that many were of very short rows.
            sizes.add_elements(
                "a wide and tall matrix",
                FLOAT_INDEX_LIMIT / 2,
                true,
                &Shape::matrix,
            )?;
        }
        if profile == Profile::Exhaustive {
            sizes.past_32_bits()?;
        }
        Ok(())
    }
}

/// Why the device, the manifest or the machine's memory rules a shape out, if one does.
pub(super) fn refusal(rig: &Rig<'_>, shape: &Shape) -> Option<Stop> {
    rig.layout(shape).and_then(|layout| room::check_total(rig, &layout)).err()
}

struct Sizes<'a, 'rig> {
    plan: &'a mut Plan,
    rig: &'a Rig<'rig>,
    varied: Suite,
    seed: u64,
}

impl Sizes<'_, '_> {
    fn long_rows(&mut self) -> Result<(), Stop> {
        let (rig, name) = (self.rig, format!("rows of {} elements", grouped(LONGEST_ROW as u64)));
        let block_len = rig.job.scheme.block_len;
        let with_blocks = |row_blocks| Shape::matrix(row_blocks, FEW_ROWS);
        let Some(longest) = self.add_largest(&name, LONGEST_ROW / block_len, &with_blocks)? else {
            return Ok(());
        };
        let row_blocks = longest.row_blocks;
        let widths = WIDTHS
            .into_iter()
            .filter(|width| width % block_len == 0)
            .map(|width| width / block_len);
        let lengths = (1..=EVERY_LENGTH_TO).chain(widths).chain([row_blocks - 1]);
        let shapes = lengths.map(|length| rig.freedom.legal(Shape::matrix(length, 2 + length % 3)));
        for shape in BTreeSet::from_iter(shapes) {
            if shape.row_blocks < row_blocks && refusal(rig, &shape).is_none() {
                self.add(&shape.to_string(), shape, 1, Recipe::Spare);
            }
        }
        if rig.job.op != Op::MatVec {
            return Ok(());
        }
        let with_rows = |rows| {
            let shape = rig.freedom.legal(Shape::matrix(row_blocks, rows));
            Ok(if refusal(rig, &shape).is_none() { shape } else { longest })
        };
        let mut showings = vec![("every column of the longest row", Showing::Columns)];
        if !rig.call.f16_precision {
            showings.push(("full scales in the longest row", Showing::Mantissas));
        }
        for (name, showing) in showings {
            let (shape, cases) = live(rig, row_blocks, showing, with_rows)?;
            self.add(name, shape, cases, Recipe::Live(showing));
        }
        self.add("sparse ordinary inputs in the longest row", longest, 4, Recipe::Ordinary(SPARSE));
        Ok(())
    }

    fn many_rows(&mut self) -> Result<(), Stop> {
        let name = format!("{} rows", grouped(MAX_ROWS as u64));
        if self.rig.job.op == Op::GetRows {
            // Rows that are not picked cost little, so here the source has over 2^25 bytes. An f32
            // holds even addresses up to there, and with an odd number of blocks no more than those.
            let bytes = 2 * FLOAT_INDEX_LIMIT + FLOAT_INDEX_LIMIT / 8;
            let row_blocks = bytes.div_ceil(MAX_ROWS * self.rig.job.scheme.block_bytes) | 1;
            let wide = self.rig.freedom.legal(sampled(row_blocks, MAX_ROWS));
            let row_blocks = if refusal(self.rig, &wide).is_none() { row_blocks } else { 1 };
            self.add_largest(&name, MAX_ROWS, &|rows| sampled(row_blocks, rows))?;
            if self.largest(|shape| shape.ids[0]) < MANY_IDS {
                let name = format!("{} ids", grouped(MANY_IDS as u64));
                self.add_largest(&name, MANY_IDS, &|ids| repeating(1, ids))?;
            }
        } else if self.largest(|shape| shape.rows) < MAX_ROWS {
            self.add_largest(&name, MAX_ROWS, &|rows| Shape::matrix(1, rows))?;
        }
        Ok(())
    }

    fn many_batches(&mut self) -> Result<(), Stop> {
        let batched = |ne2, ne3| Shape { ne2, ne3, ids: [2, ne2, ne3], ..Shape::matrix(1, 3) };
        if self.rig.freedom.mentions(Var::Ne2) {
            self.add_largest(&format!("an ne2 of {MAX_NE2}"), MAX_NE2, &|ne2| batched(ne2, 1))?;
        }
        if self.rig.freedom.mentions(Var::Ne3) {
            self.add_largest(&format!("an ne3 of {MAX_NE3}"), MAX_NE3, &|ne3| batched(2, ne3))?;
        }
        Ok(())
    }

    /// Every small count of rows, indices and batches, under a second dimension. A kernel that
    /// splits an index by a reciprocal goes wrong at only a few of them.
    fn every_count(&mut self) {
        for count in 1..=EVERY_LENGTH_TO {
            let rows = Shape { ne2: 2, ids: [count, 2, 1], ..Shape::matrix(1, count) };
            let batches = Shape { ne2: count, ne3: 2, ids: [1, count, 2], ..Shape::matrix(1, 1) };
            self.add_if_new(rows);
            self.add_if_new(batches);
        }
    }

    /// Sizes that choose a kernel's path, in the company that such a path can forget.
    fn combined(&mut self) {
        let (freedom, block_len) = (&self.rig.freedom, self.rig.job.scheme.block_len);
        let matrix = |cols: usize, rows| Shape::matrix(cols.div_ceil(block_len), rows);
        let batched = |ne2, ne3, shape: Shape| Shape {
            ne2,
            ne3,
            ids: [shape.rows.min(SAMPLED_IDS), ne2, ne3],
            slack: [Slack::ROOMY; 4],
            ..shape
        };
        let mut shapes = vec![batched(131, 9, matrix(1, 1))];
        if !freedom.is_flat() {
            // Whole tiles, as most matrices of a model have.
            shapes.extend([matrix(LARGE_SIDE, 256), matrix(512, 512)]);
            shapes.push(batched(2, 2, matrix(1024, 128)));
            shapes.push(batched(3, 2, matrix(WIDE_ROW, 4)));
            shapes.push(batched(2, 1, matrix(2 * block_len, TALL)));
        }
        if freedom.mentions(Var::Ne2) {
            // The rows of all batches together pass 16 bits.
            shapes.push(Shape { ne2: 65, ids: [5, 65, 1], ..matrix(1, TALL) });
        }
        if self.rig.job.op == Op::GetRows {
            shapes.push(Shape { ids: [1; 3], ..matrix(1, MANY_IDS) });
        }
        shapes.into_iter().for_each(|shape| self.add_if_new(shape));
    }

    /// Adds a shape that is no limit of its own, so it goes unlisted if it is ruled out.
    fn add_if_new(&mut self, shape: Shape) {
        let shape = self.rig.freedom.legal(shape);
        let is_new = self.plan.series.iter().all(|series| series.shape != shape);
        if is_new && refusal(self.rig, &shape).is_none() {
            self.add(&shape.to_string(), shape, 1, Recipe::Spare);
        }
    }

    /// A tensor lies far into a buffer that it shares with the whole model, and its experts far
    /// apart. This widens the offsets, or else the strides of one dimension.
    fn far_apart(&mut self, dimension: Option<usize>) -> Result<(), Stop> {
        let rig = self.rig;
        let var = |tensor| dimension.map_or(Var::Offset(tensor), |d| Var::Stride(tensor, d));
        let widened = |mut shape: Shape, tensor, steps| {
            let slack = shape.slack_mut(tensor);
            *dimension.map_or(&mut slack.offset, |d| &mut slack.gaps[d]) = steps;
            shape
        };
        // An odd number of steps, so that low bits are set as well as high ones.
        let steps = |tensor| (FLOAT_INDEX_LIMIT / rig.step(tensor, var(tensor)) + 2) | 1;
        // Only that dimension has a second index, since each costs 16 MiB.
        let extent = |wanted| if dimension == Some(wanted) { 2 } else { 1 };
        let (rows, ne2, ne3) = (if dimension == Some(1) { 2 } else { 5 }, extent(2), extent(3));
        let small = Shape {
            ne2,
            ne3,
            ids: [rows, ne2, ne3],
            ..Shape::matrix(if rig.freedom.is_flat() { 1 } else { 3 }, rows)
        };
        let tensors: Vec<_> =
            Tensor::ALL.into_iter().filter(|&tensor| rig.freedom.mentions(var(tensor))).collect();
        let name = |tensors: &[Tensor]| {
            let names: Vec<_> = tensors.iter().map(|&tensor| var(tensor).to_string()).collect();
            format!("{} over 2^24 bytes", names.join(", "))
        };
        let all =
            tensors.iter().fold(small, |shape, &tensor| widened(shape, tensor, steps(tensor)));
        if tensors.len() > 1 && refusal(rig, &rig.freedom.legal(all)).is_none() {
            self.add(&name(&tensors), rig.freedom.legal(all), 1, Recipe::Spare);
            return Ok(());
        }
        for tensor in tensors {
            self.add_largest(&name(&[tensor]), steps(tensor), &|steps| {
                widened(small, tensor, steps)
            })?;
        }
        Ok(())
    }

    fn past_32_bits(&mut self) -> Result<(), Stop> {
        let (job, elements, bytes) = (self.rig.job, "over 2^31 elements", "a source of over 4 GiB");
        if job.backend() == Backend::Exec {
            self.plan.too_large.add("a program's own use of memory is not known", elements);
            return Ok(());
        }
        let in_4_gib = (1_usize << 32).div_ceil(job.scheme.block_bytes) * job.scheme.block_len;
        let matrix = if job.op == Op::GetRows { repeating } else { Shape::matrix };
        // Below a large limit, the launches that follow are large enough.
        let or_largest = self.rig.limits.buffer_bytes < 1 << 32;
        let has_passed_31_bits = self.add_elements(elements, 1 << 31, or_largest, &matrix)?;
        if !has_passed_31_bits && matches!(job.op, Op::Dequant | Op::GetRows) {
            let in_4_gib = (1 << 32) / self.rig.call.output.bytes();
            self.add_elements("an output of over 4 GiB", in_4_gib, false, &matrix)?;
        }
        match job.op {
            // Its output would be up to 28 times as large.
            Op::Dequant => {}
            Op::GetRows => _ = self.add_elements(bytes, in_4_gib, false, &sampled)?,
            _ => _ = self.add_elements(bytes, in_4_gib, false, &Shape::matrix)?,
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
        matrix: &dyn Fn(usize, usize) -> Shape,
    ) -> Result<bool, Stop> {
        let (rig, block_len) = (self.rig, self.rig.job.scheme.block_len);
        let lengths = if rig.freedom.is_flat() {
            &[1][..]
        } else {
            &[LARGE_SIDE + block_len, LONGEST_ROW, 1024, 256]
        };
        let extents = |cols: &usize| {
            let row_blocks =
                rig.freedom.legal(Shape::matrix(cols.div_ceil(block_len), 1)).row_blocks;
            let rows = (limit + MARGIN).div_ceil(row_blocks * block_len);
            // An odd number of rows, and of blocks in the first length, leaves every tile a tail.
            (
                row_blocks,
                if *cols == LONGEST_ROW { rows } else { rows.max(limit / LARGE_SIDE + 3) } | 1,
            )
        };
        let refused =
            |(row_blocks, rows)| refusal(rig, &rig.freedom.legal(matrix(row_blocks, rows)));
        let fitting = lengths.iter().map(extents).find(|&extents| refused(extents).is_none());
        let (row_blocks, rows) = fitting.unwrap_or(extents(&lengths[0]));
        match refused((row_blocks, rows)) {
            Some(stop) if !or_largest => self.plan.too_large.add(&stop.words(), name),
            _ => _ = self.add_largest(name, rows, &|rows| matrix(row_blocks, rows))?,
        }
        Ok(fitting.is_some())
    }

    /// Adds the shape of size `wanted`. If that is ruled out, lists it and adds the largest that is not.
    fn add_largest(
        &mut self,
        name: &str,
        wanted: usize,
        shape: &dyn Fn(usize) -> Shape,
    ) -> Result<Option<Shape>, Stop> {
        let rig = self.rig;
        let shape = |size| rig.freedom.legal(shape(size));
        let mut size = wanted;
        if let Some(stop) = refusal(rig, &shape(wanted)) {
            self.plan.too_large.add(&stop.words(), name);
            let (mut fits, mut refused) = (0, wanted);
            while refused - fits > 1 {
                let middle = fits.midpoint(refused);
                *(if refusal(rig, &shape(middle)).is_none() { &mut fits } else { &mut refused }) =
                    middle;
            }
            size = fits;
        }
        while size > 0 {
            let shape = shape(size);
            let label = if size == wanted { name.to_owned() } else { shape.to_string() };
            let series = self.series(&label, shape, 1, Recipe::Spare);
            match rig.layout(&shape).map(|layout| rig.cap_in_reach(&shape, &layout)) {
                Ok(Some(cap)) if rig.is_cut_short(&series.case(rig, 0)?)? => {
                    self.plan.too_large.add(&cap.reason(), name);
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

    fn add(&mut self, name: &str, shape: Shape, cases: usize, recipe: Recipe) {
        self.plan.series.push(self.series(name, shape, cases, recipe));
    }

    fn series(&self, name: &str, shape: Shape, cases: usize, recipe: Recipe) -> Series {
        Series {
            purpose: Purpose::RealSize,
            ..repeated(&self.varied, name, shape, cases, recipe, self.seed)
        }
    }

    /// The greatest of some count among the planned shapes.
    fn largest(&self, count: impl Fn(&Shape) -> usize) -> usize {
        self.plan.series.iter().map(|series| count(&series.shape)).fold(0, usize::max)
    }
}

/// A matrix of which only some rows are picked.
fn sampled(row_blocks: usize, rows: usize) -> Shape {
    Shape { ids: [SAMPLED_IDS.min(rows), 1, 1], ..Shape::matrix(row_blocks, rows) }
}

/// A small matrix whose rows are picked over and over.
fn repeating(row_blocks: usize, ids: usize) -> Shape {
    Shape { ids: [ids, 1, 1], ..Shape::matrix(row_blocks, SAMPLED_IDS) }
}
