//! The sizes of real models. One that is ruled out is listed, and the largest that fits is tried.

use qconform_reports::terminal::grouped;
use qconform_vectors::internal::Showing;
use qconform_vectors::{Profile, Suite, varied};

use super::values::{SPARSE, live};
use super::{Plan, repeated};
use crate::backend::Backend;
use crate::check::rig::{Rig, Stop};
use crate::check::room;
use crate::check::series::{Purpose, Recipe, Series};
use crate::check::shape::Shape;
use crate::formula::Var;
use crate::job::{Op, Tensor};

/// The feed-forward width of Llama 3.1 405B, and that of Llama 2 7B, which is 43 times 256.
const LONGEST_ROW: usize = 53_248;
const AWKWARD_ROW: usize = 11_008;
/// Gemma 3's vocabulary, and a few more so that the last tile is not full.
const MAX_ROWS: usize = 262_144 + 3;
/// The experts of a large mixture, and a few more.
const MAX_BATCHES: usize = 512 + 3;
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
        sizes.far_offsets()?;
        if sizes.largest(|shape| rig.decoded_elements(shape)) <= FLOAT_INDEX_LIMIT {
            sizes.add_elements("over 2^24 elements", FLOAT_INDEX_LIMIT, true, &Shape::matrix)?;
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
        for shorter in [AWKWARD_ROW / block_len, row_blocks - 1] {
            let shape = rig.freedom.legal(with_blocks(shorter));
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
            // Rows that are not picked cost little, so here the source is also over 2^24 bytes.
            let row_blocks = (FLOAT_INDEX_LIMIT + (1 << 20))
                .div_ceil(MAX_ROWS * self.rig.job.scheme.block_bytes);
            self.add_largest(&name, MAX_ROWS, &|rows| sampled(row_blocks, rows))?;
            if self.largest(|shape| shape.ids[0]) < MANY_IDS {
                let name = format!("{} ids", grouped(MANY_IDS as u64));
                self.add_largest(&name, MANY_IDS, &|ids| repeating(1, ids))?;
            }
        } else if self.largest(|shape| shape.rows) < MAX_ROWS {
            // Rows this long make it a launch of over 2^24 elements as well.
            let row_blocks = FLOAT_INDEX_LIMIT.div_ceil(MAX_ROWS * self.rig.job.scheme.block_len);
            let wide = self.rig.freedom.legal(Shape::matrix(row_blocks, MAX_ROWS));
            let row_blocks = if refusal(self.rig, &wide).is_none() { row_blocks } else { 1 };
            self.add_largest(&name, MAX_ROWS, &|rows| Shape::matrix(row_blocks, rows))?;
        }
        if self.rig.freedom.mentions(Var::Ne2) {
            let with_batches = |ne2| Shape { ne2, ids: [2, ne2, 1], ..Shape::matrix(1, 3) };
            self.add_largest(&format!("{MAX_BATCHES} batches"), MAX_BATCHES, &with_batches)?;
        }
        Ok(())
    }

    /// A tensor usually lies far into a buffer that it shares with the whole model.
    fn far_offsets(&mut self) -> Result<(), Stop> {
        let rig = self.rig;
        let small = if rig.freedom.is_flat() { Shape::matrix(1, 15) } else { Shape::matrix(3, 5) };
        for tensor in
            Tensor::ALL.into_iter().filter(|&tensor| rig.freedom.mentions(Var::Offset(tensor)))
        {
            let with_offset = |steps| {
                let mut shape = small;
                shape.slack_mut(tensor).offset = steps;
                shape
            };
            // An odd number of steps, so that low bits are set as well as high ones.
            let steps = (FLOAT_INDEX_LIMIT / rig.offset_step(tensor) + 2) | 1;
            self.add_largest(
                &format!("{}.offset over 2^24 bytes", tensor.name()),
                steps,
                &with_offset,
            )?;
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
        let has_passed_31_bits = self.add_elements(elements, 1 << 31, false, &matrix)?;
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
        let lengths =
            if rig.freedom.is_flat() { &[1][..] } else { &[4096, LONGEST_ROW, 1024, 256] };
        let extents = |cols: &usize| {
            let row_blocks =
                rig.freedom.legal(Shape::matrix(cols.div_ceil(block_len), 1)).row_blocks;
            (row_blocks, (limit + MARGIN).div_ceil(row_blocks * block_len))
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
