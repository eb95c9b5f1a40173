//! The values that the suites lack: a mat-vec's activations, and what f16 arithmetic leaves out.

use std::ops::RangeInclusive;

use qconform_reference::{Deviation, Output};
use qconform_vectors::internal::{Showing, has_f16_dense_x, has_f16_subnormals};
use qconform_vectors::matvec::Style;
use qconform_vectors::{Profile, Suite};

use super::{CASE_ELEMENTS, Plan, fitting, one_hot, repeated, whole};
use crate::check::rig::{Rig, Stop};
use crate::check::series::{Digest, ID_ORDERS, Purpose, Recipe, Series, request};
use crate::check::shape::{Shape, Slack};
use crate::job::{Op, Tensor};

/// Rows in a case that is about its `x`.
const ROWS: usize = 16;
/// Row lengths: one pass of a small workgroup; a few, with a tail; and the main loop of a large one.
const SHORT: usize = 256;
const MEDIUM: usize = 1280;
const LONG: usize = 8448;
/// Non-zero activations in a sparse ordinary case. The bound grows with their number.
pub(super) const SPARSE: usize = 32;
/// Blocks in the rows that show an activation's low bits, each of which has one activation.
const LOW_BITS_BLOCKS: usize = 33;
/// An outlier is up to 2 to this power times its neighbour. Past that, the bound hides the neighbour.
const OUTLIER_RATIOS: usize = 18;
/// The quick profile tries every so many powers of two. It is coprime to the turns that the row
/// lengths and the styles of scale take.
const QUICK_STEP: usize = 7;

impl Plan {
    /// What only a mat-vec needs: a hot entry at every position, and sums that f16 cannot hold.
    pub(super) fn add_sums(
        &mut self,
        rig: &Rig<'_>,
        varied: &Suite,
        profile: Profile,
        seed: u64,
    ) -> Result<(), Stop> {
        let block_len = rig.job.scheme.block_len;
        let series = |name: &str, blocks: usize| Series {
            name: name.to_owned(),
            blocks: blocks as u64,
            ..whole(varied, Purpose::Bulk, seed)
        };
        let positions = if profile == Profile::Quick { block_len.min(8) } else { block_len };
        let rows = rig.freedom.legal(Shape::matrix(1, ROWS)).rows;
        self.add_cut(rig, one_hot(series("every position", positions * rows), 0), 1, rows)?;
        // A wide `x` has few entries that are not zero, so it takes more cases to reach each column.
        let styles = [
            (Style::Subnormal, "subnormal scales", 3),
            (Style::SameSign, "large sums", 3),
            (Style::Wide, "x of over 11 bits", if profile == Profile::Quick { 4 } else { 32 }),
        ];
        for (style, name, cases) in styles {
            for (cols, cases) in [(256, cases), (4096, 3)] {
                let name = format!("{name} in rows of {cols}");
                let series = series(&name, cases * ROWS * usize::div_ceil(cols, block_len));
                self.add_cut(rig, Series { recipe: Recipe::Dense(style), ..series }, cols, ROWS)?;
            }
        }
        Ok(())
    }

    /// What a real model's data has, and no suite does.
    pub(super) fn add_model_values(
        &mut self,
        rig: &Rig<'_>,
        varied: &Suite,
        profile: Profile,
        seed: u64,
    ) -> Result<(), Stop> {
        let mut values =
            Values { plan: self, rig, varied, is_quick: profile == Profile::Quick, seed };
        let has_scales = rig.job.scheme.values()[0].scale_format().is_some();
        values.add(
            "repeated values",
            MEDIUM,
            ROWS,
            if values.is_quick { 1 } else { 8 },
            Recipe::Repeats,
        )?;
        values.permuted_views()?;
        if rig.job.op == Op::GetRows {
            values.ordered_ids()?;
        }
        match rig.job.op {
            Op::MatVec => {
                values.magnitudes()?;
                values.live_blocks()?;
                values.ordinary()
            }
            Op::Dequant | Op::GetRows | Op::Scales if rig.call.f16_precision && has_scales => {
                if values.takes_f16_subnormals() {
                    values.add("subnormal scales", MEDIUM, ROWS, 1, Recipe::SubnormalScales)?;
                }
                values.add("ordinary scales", MEDIUM, 4 * ROWS, 1, Recipe::Ordinary(0))
            }
            _ => Ok(()),
        }
    }
}

struct Values<'a, 'rig> {
    plan: &'a mut Plan,
    rig: &'a Rig<'rig>,
    varied: &'a Suite,
    is_quick: bool,
    seed: u64,
}

impl Values<'_, '_> {
    /// Views as attention has them, whose heads lie closer together than their rows.
    fn permuted_views(&mut self) -> Result<(), Stop> {
        for (tensor, swap, ne3) in
            [(Tensor::Src, 1, 1), (Tensor::Src, 1, 2), (Tensor::Src, 2, 2), (Tensor::X, 2, 2)]
        {
            for slack in [Slack::default(), Slack::ROOMY] {
                let mut shape = Shape { ne2: 3, ne3, ids: [5, 3, ne3], ..Shape::matrix(2, 4) };
                *shape.slack_mut(tensor) = Slack { swap, ..slack };
                let shape = self.rig.freedom.legal(shape);
                if shape.slack(tensor).swap > 0
                    && self.plan.series.iter().all(|series| series.shape != shape)
                {
                    let name = shape.to_string();
                    let series = self
                        .rig
                        .modest_layout(&shape)
                        .map(|_| self.series(&name, shape, 1, Recipe::Spare));
                    self.plan.add(series, &name)?;
                }
            }
        }
        Ok(())
    }

    /// Runs of indices into a tight matrix, and into one with every gap that the kernel takes.
    fn ordered_ids(&mut self) -> Result<(), Stop> {
        let gaps = [Slack::ROOMY; 4];
        for (name, slack, count) in
            [("ids in order", Default::default(), 67), ("ids in order, with gaps", gaps, 64)]
        {
            let shape = Shape { ne2: 2, ids: [count, 2, 1], slack, ..Shape::matrix(2, 97) };
            let shape = self.rig.freedom.legal(shape);
            let series = self
                .rig
                .modest_layout(&shape)
                .map(|_| self.series(name, shape, ID_ORDERS, Recipe::OrderedIds));
            self.plan.add(series, name)?;
        }
        Ok(())
    }

    /// Whole activations times a power of two, for every magnitude that leaves the sums normal.
    fn magnitudes(&mut self) -> Result<(), Stop> {
        let powers = self.powers();
        let step =
            if self.is_quick && powers.clone().count() > QUICK_STEP { QUICK_STEP } else { 1 };
        let ends = [*powers.start(), -1, *powers.end()];
        let powers = powers
            .filter(|power| *power != 0 && (power % step as i32 == 0 || ends.contains(power)));
        for power in powers {
            let (cols, rows) = [(MEDIUM, 4), (SHORT, 8), (LONG, 2)][power.rem_euclid(3) as usize];
            self.add(&format!("x in steps of 2^{power}"), cols, rows, 1, Recipe::Scaled(power))?;
        }
        self.add("x of zeros", MEDIUM, ROWS, 1, Recipe::Zero)
    }

    fn powers(&self) -> RangeInclusive<i32> {
        let Rig { call, allowance, keeps_f16_subnormals, .. } = self.rig;
        let must_keep = *keeps_f16_subnormals && !allowance.always.contains(Deviation::F16Flush);
        match (call.activations, call.output) {
            // Scales run from 2^-10 to 2^3, and a weight's unit may be an eighth of its scale.
            _ if call.f16_precision => -1..=1,
            (Output::F16, _) if must_keep => -24..=15,
            (Output::F16, _) => -14..=15,
            (_, Output::F16) => -24..=24,
            // There is room at both ends for a kernel that scales `x` by 4,096 in place of a shift.
            _ => -96..=80,
        }
    }

    fn live_blocks(&mut self) -> Result<(), Stop> {
        self.add_live(
            "outliers",
            if self.rig.call.f16_precision { LONG } else { MEDIUM },
            Showing::Outliers,
        )?;
        self.add("one column of a long row", LONG, ROWS, 4, Recipe::OneColumn)?;
        if self.rig.call.f16_precision {
            if self.takes_f16_subnormals() {
                if self.rig.keeps_f16_subnormals {
                    self.add_live("small activations", LONG, Showing::SmallActivations)?;
                }
                self.add_live("subnormal scales in short rows", SHORT, Showing::Subnormals)?;
                self.add_live("subnormal scales in long rows", LONG, Showing::Subnormals)?;
            }
            if has_f16_dense_x(self.rig.job.scheme) {
                self.add_live("dense x in short rows", SHORT, Showing::DenseX)?;
                self.add_live("dense x in long rows", LONG, Showing::DenseX)?;
            }
            return self.add_live("every block of a long row", LONG, Showing::Columns);
        }
        self.add_live("full scales in short rows", 3 * SHORT, Showing::Mantissas)?;
        self.add_live("full scales in long rows", LONG, Showing::Mantissas)?;
        self.add_live("every column of a long row", LONG, Showing::Columns)?;
        if self.rig.call.activations == Output::F32 {
            let cols = LOW_BITS_BLOCKS * self.rig.job.scheme.block_len;
            self.add("x of 24 bits", cols, 3 * LOW_BITS_BLOCKS, 1, Recipe::Live(Showing::LowBits))?;
        }
        Ok(())
    }

    fn ordinary(&mut self) -> Result<(), Stop> {
        let (block_len, rows) =
            (self.rig.job.scheme.block_len, if self.is_quick { ROWS } else { 4 * ROWS });
        // Four cases go through the kinds of activation. In f16 each has few, so it takes more.
        let cases = if self.rig.call.f16_precision { 16 } else { 4 };
        let (dense, sparse) = (Recipe::Ordinary(usize::MAX), Recipe::Ordinary(SPARSE));
        self.add("ordinary inputs in one block", block_len, 4 * rows, cases, dense)?;
        if !self.rig.call.f16_precision {
            self.add(
                "a small activation beside an outlier",
                block_len,
                ROWS,
                OUTLIER_RATIOS,
                Recipe::BesideOutlier,
            )?;
        }
        self.add("ordinary inputs", MEDIUM, rows, cases, dense)?;
        self.add("sparse ordinary inputs", MEDIUM, rows, cases, Recipe::Ordinary(SPARSE / 4))?;
        self.add("ordinary inputs in long rows", LONG, rows / 4, cases, dense)?;
        self.add("sparse ordinary inputs in long rows", LONG, rows / 4, cases, sparse)
    }

    /// A kernel that may flush can also lose any subnormal product, which no one answer describes.
    fn takes_f16_subnormals(&mut self) -> bool {
        let exist = has_f16_subnormals(self.rig.job.scheme);
        let may_flush = self.rig.allowance.always.contains(Deviation::F16Flush);
        if exist && may_flush {
            self.plan.skip("the manifest allows `f16-flush`", "subnormal scales");
        }
        exist && !may_flush
    }

    fn add_live(&mut self, name: &str, cols: usize, showing: Showing) -> Result<(), Stop> {
        let row_blocks = cols.div_ceil(self.rig.job.scheme.block_len);
        let series =
            live(self.rig, row_blocks, showing, |rows| fitting(self.rig, row_blocks, rows));
        let series =
            series.map(|(shape, cases)| self.series(name, shape, cases, Recipe::Live(showing)));
        self.plan.add(series, name)
    }

    fn add(
        &mut self,
        name: &str,
        cols: usize,
        rows: usize,
        cases: usize,
        recipe: Recipe,
    ) -> Result<(), Stop> {
        let row_blocks = cols.div_ceil(self.rig.job.scheme.block_len);
        let shape = match self.rig.freedom.is_flat() && self.rig.job.op != Op::MatVec {
            true => fitting(self.rig, 1, row_blocks * rows),
            false => fitting(self.rig, row_blocks, rows),
        };
        self.plan.add(shape.map(|shape| self.series(name, shape, cases, recipe)), name)
    }

    fn series(&self, name: &str, shape: Shape, cases: usize, recipe: Recipe) -> Series {
        let is_portable = match recipe {
            Recipe::Ordinary(_) | Recipe::BesideOutlier | Recipe::Live(Showing::LowBits) => false,
            // Further out, the powers depend on the device, and so does what a fault makes of them.
            Recipe::Scaled(power) => (-14..=24).contains(&power),
            _ => true,
        };
        let digest = if is_portable { Digest::Second } else { Digest::Unportable };
        Series { digest, ..repeated(self.varied, name, shape, cases, recipe, self.seed) }
    }
}

/// The shape and the number of cases in which every block of a row is live in some row.
pub(super) fn live(
    rig: &Rig<'_>,
    row_blocks: usize,
    showing: Showing,
    with_rows: impl Fn(usize) -> Result<Shape, Stop>,
) -> Result<(Shape, usize), Stop> {
    let needed = |shape| showing.rows(&request(rig, shape)).max(ROWS);
    let most = (CASE_ELEMENTS / (row_blocks * rig.job.scheme.block_len)).max(1);
    let shape = with_rows(needed(Shape::matrix(row_blocks, 1)).min(most))?;
    Ok((shape, needed(shape).div_ceil(shape.rows)))
}
