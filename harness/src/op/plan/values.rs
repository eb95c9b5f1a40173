//! The values that a subject is tried on: the generator's suites, and what real models add to them.

use qconform_reference::Deviation;
use qconform_vectors::internal::{
    ProductPurpose, has_f16_subnormals, make_f16_subnormal, set_ordinary_scales,
};
use qconform_vectors::{DEFAULT_SEED, SuiteKind, fixed, suites};

use super::{CASE_ELEMENTS, Digest, Draw, Planner, Purpose, Recipe, Series, Supply};
use crate::case::{Exactness, Shape};
use crate::op::Yields;
use crate::rng::Rng;
use crate::stop::Stop;

/// Rows in a case that is about its values.
pub(in crate::op) const ROWS: usize = 16;
/// Row lengths: one pass of a small workgroup; a few, with a tail; and the main loop of a large one.
pub(in crate::op) const SHORT: usize = 256;
pub(in crate::op) const MEDIUM: usize = 1280;
pub(in crate::op) const LONG: usize = 8448;
/// Row lengths, in elements, that suites take in turn.
const COLS: [usize; 4] = [251, 768, 509, 1280];
/// The row length of the exhaustive crossing.
const CROSSING_COLS: usize = 1024;
/// Why that crossing is left out of some operations, and its name.
pub(in crate::op) const WHOLE_CROSSING: (&str, &str) =
    ("it is for operations that decode every element", "the exhaustive crossing");
/// In long streams, which no digest covers, a GPU's copy engines do better with more. These and
/// their guards still fit the 8 MiB that a lane has allocated for the other cases.
const GPU_STREAM_ELEMENTS: usize = 7 << 18;
/// A plain type's input is as large as its output, and both should stay in the host's cache.
const GPU_PLAIN_STREAM_ELEMENTS: usize = 1 << 19;

impl Planner<'_> {
    /// The small shapes, every suite, the snapshot, repeated values and permuted views.
    pub(in crate::op) fn usual_values(&mut self) -> Result<(), Stop> {
        self.small_shapes()?;
        for (values, kind, cols) in self.suites() {
            match (kind, self.contract.yields()) {
                (SuiteKind::Exhaustive, Yields::Sums | Yields::Bytes) => {
                    self.plan.skipped.add(WHOLE_CROSSING.0, WHOLE_CROSSING.1)
                }
                (SuiteKind::Exhaustive, _) => self.add_cut(
                    Series { purpose: Purpose::Bulk, ..values },
                    CROSSING_COLS,
                    usize::MAX,
                )?,
                _ => self.add_cut(values, cols, usize::MAX)?,
            }
        }
        self.snapshot_and_repeats()
    }

    /// The profile's suites, not yet cut into cases, each with its kind and its row length.
    pub(in crate::op) fn suites(&self) -> Vec<(Series, SuiteKind, usize)> {
        let suites = suites(self.contract.scheme, self.profile, self.seed)
            .into_iter()
            .zip(COLS.into_iter().cycle());
        suites
            .map(|(suite, cols)| {
                (Series::of_suite(&suite, Purpose::Values, self.seed), suite.kind(), cols)
            })
            .collect()
    }

    /// The blocks behind a job's snapshot line, not yet cut into cases.
    pub(in crate::op) fn snapshot(&self) -> Series {
        Series::of_suite(&fixed(self.contract.scheme), Purpose::Snapshot, DEFAULT_SEED)
    }

    /// Adds one case as the snapshot, for an operation whose recipe makes its own values.
    pub(in crate::op) fn add_snapshot(
        &mut self,
        shape: Result<Shape, Stop>,
        recipe: Recipe,
    ) -> Result<(), Stop> {
        let name = "fixed";
        let single = |shape| Series {
            purpose: Purpose::Snapshot,
            recipe,
            digest: Digest::Unportable,
            ..Series::single(self.contract, name, shape, DEFAULT_SEED, 0)
        };
        self.add(name, shape.map(single))
    }

    /// The snapshot, repeated values and permuted views.
    pub(in crate::op) fn snapshot_and_repeats(&mut self) -> Result<(), Stop> {
        self.add_cut(self.snapshot(), COLS[0], usize::MAX)?;
        let cases = if self.is_quick() { 1 } else { 8 };
        self.add_matrices("repeated values", MEDIUM, ROWS, cases, Recipe::repeats())?;
        self.permuted_views()
    }

    /// The scales that usual inputs leave out, where a result is a sum or is computed in f16.
    pub(in crate::op) fn scales_beyond_exact(&mut self) -> Result<(), Stop> {
        let has_scales = self.contract.scheme.values()[0].scale_format().is_some();
        let (op, is_sum) = (self.contract.op, self.contract.yields() == Yields::Sums);
        if !has_scales
            || !(is_sum || self.contract.f16_precision && self.contract.yields() != Yields::Bytes)
        {
            return Ok(());
        }
        // A sum's completion would replace these scales.
        let complete = move |draw: &mut Draw<'_>| {
            if !is_sum {
                op.complete_case(draw, false)
            }
        };
        if self.takes_f16_subnormals() {
            let subnormal = Recipe::new(move |draw| {
                match is_sum {
                    true => draw.make_row_sums_exact(ProductPurpose::Subnormal),
                    false => make_f16_subnormal(draw.contract.scheme, &mut draw.case.blocks),
                }
                complete(draw);
            });
            self.add_matrices("subnormal scales", MEDIUM, ROWS, 1, subnormal)?;
        }
        let mut ordinary = Recipe::new(move |draw| {
            set_ordinary_scales(
                draw.contract.scheme,
                draw.contract.precision(),
                draw.seed(),
                &mut draw.case.blocks,
            );
            draw.case.exactness = Exactness::Ordinary;
            complete(draw);
        });
        ordinary.is_portable = false;
        // The bound on a sum grows with the square of its length.
        let cols = if is_sum { 1 } else { MEDIUM };
        self.add_matrices("ordinary scales", cols, 4 * ROWS, 1, ordinary)
    }

    /// A subject that may flush can also lose any subnormal product, which no one answer describes.
    pub(in crate::op) fn takes_f16_subnormals(&mut self) -> bool {
        let exist = has_f16_subnormals(self.contract.scheme);
        let may_flush = self.contract.allowance.always.contains(Deviation::F16Flush);
        if exist && may_flush {
            self.plan.skipped.add("the manifest allows `f16-flush`", "subnormal scales");
        }
        exist && !may_flush
    }

    /// The first `blocks` varied blocks, not yet cut into cases.
    pub(in crate::op) fn first_varied(&self, name: &str, blocks: usize) -> Series {
        Series {
            name: name.to_owned(),
            blocks: blocks as u64,
            ..Series::of_suite(&self.varied, Purpose::Bulk, self.seed)
        }
    }

    /// Adds a series in the largest cases that the device takes, of about `cols` by at most `rows`.
    pub(in crate::op) fn add_cut(
        &mut self,
        series: Series,
        cols: usize,
        rows: usize,
    ) -> Result<(), Stop> {
        let (contract, block_len) = (self.contract, self.contract.scheme.block_len);
        let is_stream = series.purpose == Purpose::Bulk && contract.yields() != Yields::Sums;
        let elements = match (
            is_stream && self.subject.characteristics().is_gpu,
            contract.scheme.is_quantised(),
        ) {
            (false, _) => CASE_ELEMENTS,
            (true, true) => GPU_STREAM_ELEMENTS,
            (true, false) => GPU_PLAIN_STREAM_ELEMENTS,
        };
        let wanted = if contract.ignores_rows() { 1 } else { cols.div_ceil(block_len) };
        let row_blocks = contract.constraints.matrix(wanted, 1).row_blocks;
        let taken_by_row = if series.recipe.fills_rows { 1 } else { row_blocks as u64 };
        let rows = rows.min((elements / block_len).div_ceil(row_blocks));
        let shape = self
            .fitting(row_blocks, series.blocks.div_ceil(taken_by_row).min(rows as u64) as usize);
        self.plan.lacks_values |= shape.is_err();
        self.add(&series.name.clone(), shape.map(|shape| Series { shape, ..series }))
    }

    /// Adds `cases` matrices of varied blocks, of about `cols` by at most `rows`.
    pub(in crate::op) fn add_matrices(
        &mut self,
        name: &str,
        cols: usize,
        rows: usize,
        cases: usize,
        recipe: Recipe,
    ) -> Result<(), Stop> {
        let row_blocks = cols.div_ceil(self.contract.scheme.block_len);
        let shape = match self.contract.ignores_rows() {
            true => self.fitting(1, row_blocks * rows),
            false => self.fitting(row_blocks, rows),
        };
        self.add_varied(name, shape, cases, recipe)
    }

    /// Adds `cases` launches of varied blocks in one shape, behind the second digest.
    pub(in crate::op) fn add_varied(
        &mut self,
        name: &str,
        shape: Result<Shape, Stop>,
        cases: usize,
        recipe: Recipe,
    ) -> Result<(), Stop> {
        let digest = if recipe.is_portable { Digest::Second } else { Digest::Unportable };
        self.add(
            name,
            shape.map(|shape| Series {
                digest,
                ..self.own_blocks(name, recipe).repeating(shape, cases)
            }),
        )
    }

    /// Varied blocks that lie far from those of any other name.
    pub(in crate::op) fn own_blocks(&self, name: &str, recipe: Recipe) -> Series {
        let first = (Rng::new(self.seed, name, 0).below(1 << 24) as u64) << 36;
        let supply = Supply::Suite(self.varied.clone(), first);
        Series { recipe, ..Series::new(name.to_owned(), Purpose::Bulk, supply, self.seed) }
    }
}
