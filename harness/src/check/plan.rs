//! Plans a job: which blocks go to the kernel, in which shapes, and what has to be left out.

mod model;
mod sizes;
mod values;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use qconform_vectors::matvec::Style;
use qconform_vectors::{DEFAULT_SEED, Profile, Suite, SuiteKind, fixed, suites, varied};

use super::dice::Rng;
use super::rig::{Rig, Stop};
use super::series::{Digest, Purpose, Recipe, Series, Supply};
use super::shape::Shape;
use super::shapes;
use crate::formula::Var;
use crate::input_error::InputError;
use crate::job::Op;
use crate::replay::Folder;

/// Elements in a case: few enough to stay in a processor's cache. It is the same on every device,
/// so that digests are too.
const CASE_ELEMENTS: usize = 1 << 20;
/// In long streams, which no digest covers, a GPU's copy engines do better with more. These and
/// their guards still fit the 8 MiB that a lane has allocated for the other cases.
const GPU_STREAM_ELEMENTS: usize = 7 << 18;
/// A plain type's input is as large as its output, and both should stay in the host's cache.
const GPU_PLAIN_STREAM_ELEMENTS: usize = 1 << 19;
/// Rows under one hot entry, before it moves on.
const ONE_HOT_ROWS: usize = 2048;
/// Row lengths, in elements, that suites take in turn.
const COLS: [usize; 4] = [251, 768, 509, 1280];

/// How often a replay runs a case that was flaky.
const FLAKY_REPEATS: u64 = 50;

/// All the cases of a job.
#[derive(Default)]
pub(crate) struct Plan {
    pub series: Vec<Series>,
    /// A whole suite or tensor had to be left out, so the kernel cannot pass.
    pub lacks_values: bool,
    skipped: Skipped,
    /// The real sizes and whole tensors that were left out.
    pub too_large: Skipped,
}

/// What was left out, by the reason.
#[derive(Clone, Default)]
pub(crate) struct Skipped(BTreeMap<String, Vec<String>>);

impl Skipped {
    pub fn add(&mut self, why: &str, what: &str) {
        let skipped = self.0.entry(why.to_owned()).or_default();
        if skipped.last().is_none_or(|last| last != what) {
            skipped.push(what.to_owned());
        }
    }

    /// A sentence for each reason. It names up to `most` cases, or else the first and their number.
    pub fn sentences(&self, most: usize) -> Vec<String> {
        let sentence = |(why, what): (&String, &Vec<String>)| match what.len() {
            count if count <= most => format!("{}: {why}", what.join("; ")),
            count => format!("{} and {} more cases: {why}", what[0], count - 1),
        };
        self.0.iter().map(sentence).collect()
    }
}

/// A case's series, and its index there.
pub(crate) type CaseId = (usize, u64);

impl Plan {
    /// The generator's blocks, for a profile.
    pub fn generated(rig: &Rig<'_>, profile: Profile, seed: u64) -> Result<Self, Stop> {
        let scheme = rig.job.scheme;
        let mut plan = Self::default();
        let varied = varied(scheme, seed);
        let single = |name: String, purpose, shape: Shape, first: usize| Series {
            name,
            purpose,
            supply: Supply::Suite(varied.clone(), (first as u64) << 24),
            blocks: shape.blocks() as u64,
            shape,
            recipe: Recipe::Dense(Style::Dense),
            seed,
            digest: Digest::First,
        };
        for (index, shape) in shapes::small(rig, profile, seed).into_iter().enumerate() {
            let name = if rig.freedom.is_flat()
                && shape.slack == Shape::matrix(1, 1).slack
                && shape.batches() == 1
            {
                format!("{} block{}", shape.blocks(), if shape.blocks() == 1 { "" } else { "s" })
            } else {
                shape.to_string()
            };
            plan.add(
                rig.modest_layout(&shape)
                    .map(|_| single(name.clone(), Purpose::Shape, shape, index)),
                &name,
            )?;
        }
        for (turn, suite) in suites(scheme, profile, seed).into_iter().enumerate() {
            plan.add_suite(rig, &suite, COLS[turn % COLS.len()], seed)?;
        }
        if rig.job.op == Op::MatVec {
            plan.add_sums(rig, &varied, profile, seed)?;
        }
        let snapshot = whole(&fixed(scheme), Purpose::Snapshot, DEFAULT_SEED);
        if rig.job.op == Op::MatVec {
            plan.add_cut(rig, one_hot(snapshot.clone(), 0), 1, 64)?;
        }
        plan.add_cut(rig, snapshot, COLS[0], usize::MAX)?;

        plan.add_model_values(rig, &varied, profile, seed)?;
        if profile == Profile::Quick {
            plan.skip("the profile is quick", "launches of over 65,535 blocks or groups");
            plan.skip("the profile is quick", "the sizes of real models");
        } else {
            let name = "a launch of over 65,536 blocks";
            let shape = shapes::many_blocks(rig);
            plan.add(
                shape.map(|shape| single(name.into(), Purpose::ManyBlocks, shape, 1000)),
                name,
            )?;
            if rig.call.grid.value.formulas().len() > 1 {
                let name = "a launch of over 65,535 groups";
                let shape = shapes::many_groups(rig);
                plan.add(
                    shape.map(|shape| single(name.into(), Purpose::ManyGroups, shape, 2000)),
                    name,
                )?;
            }
        }
        if rig.job.call.is_none() && rig.freedom.multiple(Var::Blocks) > 1 {
            plan.skip("the kernel is given no block count", "tails of less than a workgroup");
        }
        Ok(plan)
    }

    /// The case of a replay folder. One that was flaky gets many chances to fail.
    pub fn of_replay(rig: &Rig<'_>, folder: &Path) -> Result<Self, Stop> {
        let folder = Folder::open(folder)?;
        let unfit = |why: &str| InputError::new(format!("the replay folder's case {why}"), None);
        let case = folder.case(rig.job.op)?.ok_or_else(|| unfit("is gone"))?;
        let shape = case.shape;
        if rig.freedom.legal(shape) != shape {
            return Err(unfit(&format!("has {shape}, which this kernel does not take")).into());
        }
        rig.layout(&shape)?;
        let repeats = if folder.is_unsteady() { FLAKY_REPEATS } else { 1 };
        let series = Series {
            name: shape.to_string(),
            purpose: Purpose::Shape,
            supply: Supply::Saved(Arc::new(case)),
            blocks: repeats * shape.blocks() as u64,
            shape,
            recipe: Recipe::Dense(Style::Dense),
            seed: folder.seed,
            digest: Digest::First,
        };
        Ok(Self { series: vec![series], ..Self::default() })
    }

    /// Every case that is not [optional](Purpose::is_optional), in order.
    pub fn cases<'a>(&'a self, rig: &'a Rig<'_>) -> impl Iterator<Item = CaseId> + Send + 'a {
        let count =
            |series: &Series| if series.purpose.is_optional() { 0 } else { series.cases(rig) };
        let counts: Vec<_> = self.series.iter().map(count).collect();
        counts
            .into_iter()
            .enumerate()
            .flat_map(|(at, count)| (0..count).map(move |index| (at, index)))
    }

    /// What was left out, and why, but for [`Self::too_large`].
    pub fn not_run(&self) -> Vec<String> {
        self.skipped.sentences(3)
    }

    fn add_suite(
        &mut self,
        rig: &Rig<'_>,
        suite: &Suite,
        cols: usize,
        seed: u64,
    ) -> Result<(), Stop> {
        let values = whole(suite, Purpose::Values, seed);
        match (rig.job.op, suite.kind()) {
            (Op::MatVec | Op::Repack, SuiteKind::Exhaustive) => {
                self.skip(
                    "it is for operations that decode every element",
                    "the exhaustive crossing",
                );
                Ok(())
            }
            (_, SuiteKind::Exhaustive) => {
                self.add_cut(rig, Series { purpose: Purpose::Bulk, ..values }, 1024, usize::MAX)
            }
            (Op::MatVec, SuiteKind::Undefined) => Ok(()),
            (Op::MatVec, SuiteKind::Scales | SuiteKind::Inexact) => {
                let rows = (suite.len() as usize).div_ceil(16).min(ONE_HOT_ROWS);
                self.add_cut(rig, one_hot(values, seed as usize % 256), 1, rows)
            }
            (Op::MatVec, kind) => {
                if kind == SuiteKind::Extremes {
                    self.add_cut(rig, one_hot(values.clone(), seed as usize % 256), 1, 64)?;
                }
                // Rows this short leave room for an `x` without zeros in every scheme.
                self.add_cut(rig, values, cols.min(512), ONE_HOT_ROWS)
            }
            _ => self.add_cut(rig, values, cols, usize::MAX),
        }
    }

    /// Adds a series in the largest cases that the device takes, of about `cols` by at most `rows`.
    fn add_cut(
        &mut self,
        rig: &Rig<'_>,
        series: Series,
        cols: usize,
        rows: usize,
    ) -> Result<(), Stop> {
        let block_len = rig.job.scheme.block_len;
        let is_stream = series.purpose == Purpose::Bulk && rig.job.op != Op::MatVec;
        let elements = match (is_stream && rig.limits.is_gpu, rig.job.scheme.is_quantised()) {
            (false, _) => CASE_ELEMENTS,
            (true, true) => GPU_STREAM_ELEMENTS,
            (true, false) => GPU_PLAIN_STREAM_ELEMENTS,
        };
        let wanted = if rig.freedom.is_flat() && rig.job.op != Op::MatVec {
            1
        } else {
            cols.div_ceil(block_len)
        };
        let row_blocks = rig.freedom.legal(Shape::matrix(wanted, 1)).row_blocks;
        let taken_by_row = if series.is_one_hot(rig) { 1 } else { row_blocks as u64 };
        let rows = rows.min((elements / block_len).div_ceil(row_blocks));
        let rows = series.blocks.div_ceil(taken_by_row).min(rows as u64) as usize;
        let (name, shape) = (series.name.clone(), fitting(rig, row_blocks, rows));
        self.lacks_values |= shape.is_err();
        self.add(shape.map(|shape| Series { shape, ..series }), &name)
    }

    fn add(&mut self, series: Result<Series, Stop>, name: &str) -> Result<(), Stop> {
        match series {
            Ok(series) => self.series.push(series),
            Err(Stop::Limit(why) | Stop::Unfit(InputError { message: why, .. })) => {
                self.skip(&why, name)
            }
            Err(stop) => return Err(stop),
        }
        Ok(())
    }

    fn skip(&mut self, why: &str, what: &str) {
        self.skipped.add(why, what);
    }
}

/// That shape, or the first that the device takes of those with fewer rows, and then shorter rows.
fn fitting(rig: &Rig<'_>, mut row_blocks: usize, most_rows: usize) -> Result<Shape, Stop> {
    let mut rows = most_rows;
    loop {
        let shape = rig.freedom.legal(Shape::matrix(row_blocks, rows));
        match rig.modest_layout(&shape) {
            Err(Stop::Limit(_) | Stop::Unfit(_)) if rows > 1 => rows /= 2,
            Err(Stop::Limit(_) | Stop::Unfit(_)) if row_blocks > 1 => {
                (row_blocks, rows) = (row_blocks / 2, most_rows);
            }
            layout => return layout.map(|_| shape),
        }
    }
}

/// `cases` launches of varied blocks in one shape.
fn repeated(
    varied: &Suite,
    name: &str,
    shape: Shape,
    cases: usize,
    recipe: Recipe,
    seed: u64,
) -> Series {
    Series {
        name: name.to_owned(),
        // Each name has blocks of its own, far from those of any other.
        supply: Supply::Suite(
            varied.clone(),
            Rng::new(seed, name, 0).below(1 << 24) as u64 * (1 << 36),
        ),
        blocks: (cases * shape.blocks()) as u64,
        shape,
        recipe,
        digest: Digest::Unportable,
        ..whole(varied, Purpose::Bulk, seed)
    }
}

/// All of a suite, not yet cut into cases.
fn whole(suite: &Suite, purpose: Purpose, seed: u64) -> Series {
    Series {
        name: suite.name().to_owned(),
        purpose,
        supply: Supply::Suite(suite.clone(), 0),
        blocks: suite.len(),
        shape: Shape::matrix(1, 1),
        recipe: Recipe::Dense(Style::Dense),
        seed,
        digest: Digest::First,
    }
}

fn one_hot(series: Series, start: usize) -> Series {
    Series { name: format!("{}, one-hot", series.name), recipe: Recipe::OneHot(start), ..series }
}
