//! Operations: what a subject computes. Each is one module with its operands, shapes, inputs, judge
//! and wording. Those modules are private, so other code can only ask an [`Operation`] for things.

mod attention;
mod dequant;
mod get_rows;
mod mat_vec;
mod product;
mod quantize;
mod repack;
mod scales;

// What the operations share.
pub(crate) mod activations;
mod allowance;
mod contract;
mod engine;
mod fault;
mod judge;
mod paths;
mod plan;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;
use std::panic::RefUnwindSafe;

use qconform_reference::Scheme;
use qconform_vectors::internal::ProductPurpose;

pub(crate) use self::allowance::Allowance;
pub(crate) use self::contract::Contract;
pub(crate) use self::engine::{EngineCall, EngineForm};
pub(crate) use self::fault::{Effect, Fault};
pub(crate) use self::judge::{Difference, Differences, Explanation};
pub(crate) use self::paths::Paths;
pub(crate) use self::plan::{
    Budget, Capacity, CaseId, Characteristics, Digest, Draw, FailedCase, Fit, ModelInput, Plan,
    Planner, Purpose, Recipe, Series, Skipped,
};
use crate::case::{Case, Exactness, Holds, Operand, OperandSpec, OwnExtents, Shape};
use crate::stop::Stop;

impl Op {
    /// The registry, in the order of help texts.
    pub const ALL: &[Self] = &[
        Self::DEFAULT,
        Self(&get_rows::GetRows),
        Self(&mat_vec::MatVec),
        Self(&product::MAT_MUL),
        Self(&product::MAT_MUL_ID),
        Self(&repack::Repack),
        Self(&scales::Scales),
        Self(&quantize::DENSE),
        Self(&attention::PLAIN),
    ];
    /// What programs, libraries and kernels without a manifest compute, and a manifest without `op`.
    pub const DEFAULT: Self = Self(&dequant::Dequant);

    pub fn name(self) -> &'static str {
        self.facts().name
    }

    /// The first input. It holds the job's blocks, unless those are the output.
    pub fn source(self) -> Operand {
        self.facts().operands[0].operand
    }

    /// Whether each output comes from the job's blocks alone, or from one row of them and activations.
    /// Only then can any blocks be sent, such as a model's, and be studied one by one.
    pub fn decodes(self) -> bool {
        self.facts().operands[0].holds == Holds::Blocks && self.facts().yields != Yields::Means
    }

    /// Whether it multiplies rows of weights with activations.
    pub fn is_product(self) -> bool {
        self.facts().yields == Yields::Sums && self.holding(Holds::Activations).is_some()
    }

    /// The operand that holds such items, if it has one.
    pub fn holding(self, holds: Holds) -> Option<Operand> {
        self.facts().operands.iter().find(|spec| spec.holds == holds).map(|spec| spec.operand)
    }

    /// The inputs other than the blocks that every job has.
    pub fn other_inputs(self) -> impl Iterator<Item = &'static OperandSpec> {
        let operands = self.facts().operands.iter();
        operands.filter(|spec| !matches!(spec.holds, Holds::Blocks | Holds::Results))
    }

    pub fn spec(self, operand: Operand) -> Option<&'static OperandSpec> {
        self.specs().find(|spec| spec.operand == operand)
    }

    /// Its operands, the optional ones last.
    pub fn specs(self) -> impl Iterator<Item = &'static OperandSpec> {
        self.0.facts().operands.iter().chain(self.0.optional_inputs())
    }
}

/// An operation of the registry.
#[derive(Clone, Copy)]
pub(crate) struct Op(&'static dyn Operation);

/// What is computed. Only the facts and the judge have no default.
pub(crate) trait Operation: Sync + RefUnwindSafe {
    fn facts(&self) -> &'static Facts;

    /// Reports every output that is not the reference's, in order. Returns how many it compared.
    fn compare(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64;

    /// How the right value of an output comes about.
    fn explain(&self, contract: &Contract, case: &Case, difference: &Difference) -> Explanation;

    /// Whether it is defined for a scheme.
    fn takes(&self, _scheme: &Scheme) -> bool {
        true
    }

    /// The inputs that a job has only if its manifest binds them.
    fn optional_inputs(&self) -> &'static [OperandSpec] {
        &[]
    }

    /// The same operation with the inputs and the judge of a matrix product, if it is one. Those suit
    /// any arithmetic.
    fn as_product(&self) -> Option<Op> {
        None
    }

    /// The same operation for a subject that takes row indices, if those are optional.
    fn with_indices(&self) -> Option<Op> {
        None
    }

    /// Its forms in an engine, if it has several.
    fn own_engine_forms(&self) -> Vec<EngineForm> {
        Vec::new()
    }

    /// The second schemes that an engine is checked with, unless a manifest names others.
    fn usual_values(&self, scheme: &'static Scheme) -> Vec<&'static Scheme> {
        vec![scheme]
    }

    /// Adds what holds for every subject to a contract that is otherwise complete.
    fn constrain(&self, _contract: &mut Contract) {}

    /// The value of the variable `scale`, if the operation has it.
    fn scale(&self, _contract: &Contract, _shape: &Shape) -> Option<f32> {
        None
    }

    /// For each row of an output of blocks, whether it must stay as the case has it. `None` if all are written.
    fn kept_rows(&self, _case: &Case) -> Option<Vec<bool>> {
        None
    }

    /// The counts of a shape that a user would ask about, by their plural names.
    fn counts(&self, contract: &Contract, shape: &Shape) -> Vec<(&'static str, usize)> {
        contract.usual_counts(shape)
    }

    /// Finds out what it must know of a subject before it can make a case in this shape.
    fn prepare(&self, _subject: &dyn Capacity, _shape: &Shape) -> Result<(), Stop> {
        Ok(())
    }

    /// Plans the cases that every profile has. Stored digests cover them: see [`Digest`].
    fn plan(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        planner.usual_values()?;
        planner.scales_beyond_exact()?;
        planner.large_launches(None)
    }

    /// Plans the sizes of real models, for a subject that has passed all else.
    fn plan_real_sizes(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        planner.long_rows()?;
        planner.many_rows()?;
        planner.many_batches()?;
        planner.large_addresses()?;
        planner.past_32_bits(Shape::matrix, Some(Shape::matrix))
    }

    /// Plans the cases of one tensor of a model.
    fn plan_tensor(&self, planner: &mut Planner<'_>, tensor: &Series) -> Result<(), Stop> {
        planner.whole_tensor(tensor, &[Recipe::spare()])
    }

    /// Completes a usual case, whose blocks are drawn. It gives the other inputs their values, and
    /// changes the blocks where a right subject would otherwise round.
    /// For sums, the default makes each row's own sum exact in f32.
    fn complete_case(&self, draw: &mut Draw<'_>, _with_spare_bits: bool) {
        if self.facts().yields == Yields::Sums {
            draw.make_row_sums_exact(ProductPurpose::Payloads);
        }
    }

    /// Mixes the values that subjects get wrong into a usual case that has bits to spare.
    fn add_awkward_values(&self, draw: &mut Draw<'_>) {
        draw.make_scales_awkward();
    }

    /// How many rows of each batch the subject has to go through.
    fn rows_worked(&self, shape: &Shape) -> usize {
        shape.rows
    }

    /// The row of the source, counted over all batches, behind a row of the output. `None` if the
    /// case names a row that the source lacks, or none for it.
    fn source_row(&self, _case: &Case, row: usize) -> Option<usize> {
        Some(row)
    }

    /// A stricter way to judge a case, if the output shows a fault that the usual way would excuse.
    fn stricter(&self, _contract: &Contract, _case: &Case, _output: &[u8]) -> Option<Exactness> {
        None
    }

    /// Whether the wrong outputs of a tight case are only a right subject's rounding. `run` launches
    /// further cases.
    fn only_rounds(
        &self,
        _contract: &Contract,
        _case: &Case,
        _output: &[u8],
        _run: &mut Run<'_>,
    ) -> Result<bool, Stop> {
        Ok(false)
    }

    /// What the operation's inputs leave out, a phrase each.
    fn left_out(&self, contract: &Contract) -> Vec<&'static str> {
        Vec::from_iter(
            (contract.yields() == Yields::Sums)
                .then_some("the scales of exact inputs were all powers of two"),
        )
    }

    /// For a diagnosis: what to say of how a subject fails, if a failed case is right in an arithmetic that the manifest does not give.
    fn other_arithmetic(
        &self,
        _subject: &dyn Capacity,
        _series: &Series,
        _index: u64,
    ) -> Result<Option<String>, Stop> {
        Ok(None)
    }

    /// For a diagnosis: exact inputs whose sums are too large for a 16-bit float to hold.
    fn large_sums(&self) -> Option<Recipe> {
        None
    }

    /// For a diagnosis: the faults that only this operation can have.
    fn faults(&self, _contract: &Contract) -> Vec<Fault> {
        Vec::new()
    }

    /// For a diagnosis: a case made plainer, in steps that each need more of the subject to be right.
    fn stages(&self, _contract: &Contract, _case: &Case) -> Vec<Stage> {
        Vec::new()
    }

    /// For a diagnosis: what an output is the sum of, if it is a row times activations.
    fn factors_of(&self, _contract: &Contract, _case: &Case, _index: usize) -> Option<Factors> {
        None
    }

    /// For a diagnosis: how a product shows single weights in a shape that has been prepared, if it can.
    fn one_hot(&self, _contract: &Contract, _shape: &Shape) -> Option<OneHot> {
        None
    }
}

/// Launches a case, and returns its output.
pub(crate) type Run<'a> = dyn FnMut(&Case) -> Result<Vec<u8>, Stop> + 'a;

/// Inputs that only some parts of a subject have a bearing on.
pub(crate) struct Stage {
    /// A clause that describes them.
    pub inputs: &'static str,
    /// The part that they need, and that the stages before did not.
    pub suspect: &'static str,
    pub case: Case,
}

/// What one output of a product is made of.
pub(crate) struct Factors {
    /// The row of weights, counted over all batches.
    pub row: usize,
    pub x: Vec<f32>,
    pub addend: f32,
}

/// The activation under which a product gives one weight without rounding.
#[derive(Clone, Copy)]
pub(crate) struct OneHot {
    pub value: f32,
    /// That holds only for weights that an f16 holds.
    pub needs_f16_weights: bool,
}

/// What is the same in all of an operation's jobs.
pub(crate) struct Facts {
    /// The name in manifests, on the command line and in results.
    pub name: &'static str,
    /// The source, the output, and any further inputs.
    pub operands: &'static [OperandSpec],
    pub own_extents: Option<&'static OwnExtents>,
    pub yields: Yields,
    /// For `qconform init`: the words in a kernel's name that suggest this operation.
    pub hints: &'static [&'static str],
    /// For `qconform init`: what one invocation usually takes on, and the formula that counts those.
    pub usual_grid: (&'static str, &'static str),
    /// `None` if engines do not have it.
    pub in_engines: Option<EngineCall>,
}

/// What one output stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Yields {
    /// One element of a block.
    Elements,
    /// A sum over a whole row.
    Sums,
    /// The scale or the minimum of a group. `bind` has those in place of `dst`.
    Groups,
    /// One byte of a block.
    Bytes,
    /// A weighted mean of the rows of the job's second scheme.
    Means,
}

/// The operands of all operations, each once, in the order of their slots.
pub(crate) fn operands() -> impl Iterator<Item = Operand> {
    let specs = Op::ALL.iter().flat_map(|op| op.specs());
    BTreeSet::from_iter(specs.map(|spec| spec.operand)).into_iter()
}

/// The operand of any operation that has this name.
pub(crate) fn operand(name: &str) -> Option<Operand> {
    operands().find(|operand| operand.name == name)
}

impl Deref for Op {
    type Target = dyn Operation;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

impl PartialEq for Op {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
