//! Plans a job: which blocks go to the subject, in which shapes, and what has to be left out.
//!
//! An operation writes its plan as calls on a [`Planner`], which has the steps that operations share.

mod model;
mod pairs;
mod recipe;
mod series;
mod shapes;
mod sizes;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use qconform_vectors::{Profile, Suite, varied};

pub(crate) use self::model::ModelInput;
pub(super) use self::pairs::covering;
pub(crate) use self::recipe::{Draw, Recipe};
use self::series::Supply;
pub(crate) use self::series::{CaseId, Digest, FailedCase, Purpose, Series};
pub(super) use self::sizes::{FLOAT_INDEX_LIMIT, LONGEST_ROW, MANY_IDS, MAX_ROWS, SAMPLED_IDS};
pub(super) use self::values::{LONG, MEDIUM, ROWS, SHORT, WHOLE_CROSSING};
use super::Contract;
use crate::case::{Case, Shape};
use crate::input_error::InputError;
use crate::stop::Stop;

/// Elements in a case: few enough to stay in a processor's cache. It is the same on every device,
/// so that digests are too.
pub(super) const CASE_ELEMENTS: usize = 1 << 20;

/// All the cases of a job.
#[derive(Default)]
pub(crate) struct Plan {
    pub series: Vec<Series>,
    /// A whole suite or tensor had to be left out, so the subject cannot pass.
    pub lacks_values: bool,
    /// What was left out, but for [`Self::too_large`].
    pub skipped: Skipped,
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
            count if count <= most => {
                // Cases that differ only in their values have one name.
                let mut seen = BTreeSet::new();
                let names = what.iter().map(String::as_str).filter(|&name| seen.insert(name));
                format!("{}: {why}", Vec::from_iter(names).join("; "))
            }
            count => format!("{} and {} more cases: {why}", what[0], count - 1),
        };
        self.0.iter().map(sentence).collect()
    }
}

/// What a planner may ask of a subject.
pub(crate) trait Capacity {
    fn contract(&self) -> &Contract;
    fn characteristics(&self) -> &Characteristics;
    /// How a shape would be launched, or why it cannot be.
    fn admit(&self, shape: &Shape, budget: Budget) -> Result<Fit, Stop>;
    /// Launches a case, and returns its output.
    fn output(&self, case: &Case) -> Result<Vec<u8>, Stop>;
    /// Whether the driver ends one of the subject's loops early in this case.
    fn is_cut_short(&self, case: &Case) -> Result<bool, Stop>;
}

/// How much a launch may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Budget {
    /// The memory that every job may take, and no more loop iterations than the driver allows.
    Modest,
    /// All that the device and the machine have.
    Whole,
}

/// What is known of a launch before it is made.
pub(crate) struct Fit {
    pub workgroups: u64,
    /// Why the driver might cut it short, if it might.
    pub loop_cap: Option<String>,
}

/// How a subject runs, as far as that decides which cases are worth sending.
#[derive(Clone, Debug)]
pub(crate) struct Characteristics {
    /// The most that one buffer holds.
    pub buffer_bytes: u64,
    /// The most workgroups in each dimension.
    pub groups: [u64; 3],
    pub is_gpu: bool,
    /// Invocations in a workgroup.
    pub workgroup: usize,
    pub subgroup: Option<u32>,
    /// The loop iterations after which the driver silently ends an invocation's loops.
    pub loop_cap: Option<u64>,
    /// The grid has two or three dimensions, so it can have over 65,535 workgroups on any device.
    pub has_wide_grid: bool,
    /// Each launch starts a program. That is slow, its use of memory is not known, and it sees
    /// neither guards nor what its output held before.
    pub starts_program: bool,
    /// A kernel without a manifest that cannot tell where its blocks end.
    pub lacks_block_count: bool,
}

impl Characteristics {
    /// Those of a function on the host. Its shapes are those for a workgroup of the usual size.
    pub const HOST: Self = Self {
        buffer_bytes: 1 << 30,
        groups: [u64::MAX; 3],
        is_gpu: false,
        workgroup: 64,
        subgroup: None,
        loop_cap: None,
        has_wide_grid: false,
        starts_program: false,
        lacks_block_count: false,
    };
}

impl Plan {
    /// One saved case, `repeats` times over.
    pub fn of_case(subject: &dyn Capacity, case: Case, repeats: u64) -> Result<Self, Stop> {
        let (constraints, shape) = (&subject.contract().constraints, case.shape);
        let name = constraints.words(&shape);
        if constraints.legal(shape) != shape {
            let message =
                format!("the replay folder's case has {name}, which this kernel does not take");
            return Err(InputError::new(message, None).into());
        }
        subject.admit(&shape, Budget::Whole)?;
        let series = Series::new(name, Purpose::Shape, Supply::Saved(Arc::new(case)), 0);
        Ok(Self { series: vec![series.repeating(shape, repeats as usize)], ..Self::default() })
    }

    /// Every case that is not [optional](Purpose::is_optional), in order.
    pub fn cases(&self) -> impl Iterator<Item = CaseId> + Send {
        let required =
            self.series.iter().enumerate().filter(|(_, series)| !series.purpose.is_optional());
        required.flat_map(|(at, series)| (0..series.cases()).map(move |index| (at, index)))
    }
}

/// A plan in the making.
pub(crate) struct Planner<'a> {
    pub plan: Plan,
    pub contract: &'a Contract,
    pub profile: Profile,
    pub seed: u64,
    pub subject: &'a dyn Capacity,
    /// An endless supply of random blocks under moderate scales.
    varied: Suite,
}

impl<'a> Planner<'a> {
    pub fn new(subject: &'a dyn Capacity, profile: Profile, seed: u64) -> Self {
        let contract = subject.contract();
        Self {
            plan: Plan::default(),
            contract,
            profile,
            seed,
            subject,
            varied: varied(contract.scheme, seed),
        }
    }

    pub(super) fn is_quick(&self) -> bool {
        self.profile == Profile::Quick
    }

    /// Adds a series in a shape, or else lists it as left out, if a smaller shape might have done.
    pub(super) fn add(&mut self, name: &str, series: Result<Series, Stop>) -> Result<(), Stop> {
        match series {
            Ok(series) => self.plan.series.push(series),
            Err(stop @ (Stop::Limit(_) | Stop::Unfit(_))) => {
                self.plan.skipped.add(&stop.words(), name)
            }
            Err(stop) => return Err(stop),
        }
        Ok(())
    }

    /// The shape, if it is within the modest budget.
    pub(super) fn modest(&self, shape: Shape) -> Result<Shape, Stop> {
        self.subject.admit(&shape, Budget::Modest).map(|_| shape)
    }

    /// Why the device, the manifest or the machine's memory rules a shape out, if one does.
    pub(super) fn refusal(&self, shape: &Shape) -> Option<Stop> {
        self.subject.admit(shape, Budget::Whole).err()
    }

    /// That matrix, or the first modest one of those with fewer rows, and then shorter rows.
    pub(super) fn fitting(&self, mut row_blocks: usize, most_rows: usize) -> Result<Shape, Stop> {
        let mut rows = most_rows;
        loop {
            match self.modest(self.contract.constraints.matrix(row_blocks, rows)) {
                Err(Stop::Limit(_) | Stop::Unfit(_)) if rows > 1 => rows /= 2,
                Err(Stop::Limit(_) | Stop::Unfit(_)) if row_blocks > 1 => {
                    (row_blocks, rows) = (row_blocks / 2, most_rows);
                }
                shape => return shape,
            }
        }
    }

    pub(super) fn is_new(&self, shape: Shape) -> bool {
        self.plan.series.iter().all(|series| series.shape != shape)
    }
}
