//! Matrix products on a subject that may narrow its arithmetic: `mat_mul`, `mat_mul_id`, and
//! `mat_vec` on an engine. They differ only in which matrix and which activations make a column of
//! the output.

mod inputs;
mod judge;
mod plan;
mod probe;
mod shapes;
#[cfg(test)]
mod tests;

use qconform_reference::Scheme;
use qconform_reference::internal::Arithmetic;
use qconform_reports::internal::terminal::plural;
use qconform_vectors::internal::ProductPurpose;

pub(super) use self::probe::Head;
use super::get_rows::IDS;
use super::mat_vec::{self, X};
use super::{
    Capacity, Contract, Difference, Differences, Draw, Explanation, Facts, Operation, Planner,
    Series, Yields,
};
use crate::case::{Case, Holds, OperandSpec, OwnExtents, Shape, Var};
use crate::stop::Stop;

pub(super) struct Product {
    facts: &'static Facts,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Each matrix has one column of its own.
    Vector,
    /// A shape's own extents are the columns of a batch, and how many batches share one matrix
    /// along `ne2` and along `ne3`.
    Matrix,
    /// The matrices are experts. A shape's own extents are the tokens, the experts that each uses,
    /// and its rows of activations: one for all its experts, or one for each.
    Experts,
}

pub(super) const MAT_VEC: Product = Product { facts: &mat_vec::FACTS, kind: Kind::Vector };

pub(super) const MAT_MUL: Product = Product {
    kind: Kind::Matrix,
    facts: &Facts {
        name: "mat_mul",
        operands: &[
            OperandSpec::SRC,
            OperandSpec::results(|shape, _| in_batches(shape.rows, shape)),
            OperandSpec {
                operand: X,
                holds: Holds::Activations,
                extents: |shape, cols| in_batches(cols, shape),
            },
        ],
        own_extents: Some(&OwnExtents {
            variables: [Var::Extent(X, 1), Var::Extent(X, 2), Var::Extent(X, 3)],
            names: ["the number of columns", "the broadcast along ne2", "the broadcast along ne3"],
            plural: "columns of x",
            fit: |_, _| {},
            words: |[n, r2, r3]| {
                let shared =
                    if r2 * r3 > 1 { format!(", broadcast {r2} x {r3}") } else { String::new() };
                format!("{n} {}{shared}", plural(n, "column"))
            },
        }),
        yields: Yields::Sums,
        hints: &[],
        usual_grid: None,
        ggml_function: Some("ggml_mul_mat"),
    },
};

pub(super) const MAT_MUL_ID: Product = Product {
    kind: Kind::Experts,
    facts: &Facts {
        name: "mat_mul_id",
        operands: &[
            OperandSpec::SRC,
            OperandSpec::results(|shape, _| [shape.rows, shape.own[1], shape.own[0], 1]),
            OperandSpec {
                operand: X,
                holds: Holds::Activations,
                extents: |shape, cols| [cols, shape.own[2], shape.own[0], 1],
            },
            OperandSpec {
                operand: IDS,
                holds: Holds::Experts,
                extents: |shape, _| [shape.own[1], shape.own[0], 1, 1],
            },
        ],
        own_extents: Some(&OwnExtents {
            variables: [Var::Extent(IDS, 1), Var::Extent(IDS, 0), Var::Extent(X, 1)],
            names: ["the number of tokens", "the number of experts for a token", "x.ne1"],
            plural: "tokens",
            fit: |shape, _| {
                (shape.ne3, shape.own[1]) = (1, shape.own[1].min(shape.ne2));
                shape.own[2] = if shape.own[2] == 1 { 1 } else { shape.own[1] };
            },
            words: |[tokens, used, x_rows]| {
                let apart = if x_rows > 1 { ", each with its own x" } else { "" };
                format!(
                    "{tokens} {} of {used} {}{apart}",
                    plural(tokens, "token"),
                    plural(used, "expert")
                )
            },
        }),
        yields: Yields::Sums,
        hints: &[],
        usual_grid: None,
        ggml_function: Some("ggml_mul_mat_id"),
    },
};

fn in_batches(length: usize, shape: &Shape) -> [usize; 4] {
    [length, shape.own[0], shape.ne2 * shape.own[1], shape.ne3 * shape.own[2]]
}

impl Product {
    /// The matrix and the row of activations behind a column of the output, all counted from 0.
    fn factors(&self, case: &Case, column: usize) -> (usize, usize) {
        let Shape { ne2, own: [first, second, third], .. } = case.shape;
        match self.kind {
            Kind::Vector => (column, column),
            Kind::Matrix => {
                let (i2, i3) = (column / first % (ne2 * second), column / first / (ne2 * second));
                (i2 / second + ne2 * (i3 / third), column)
            }
            Kind::Experts => (
                case.get::<u32>(IDS)[column] as usize,
                column % second % third + column / second * third,
            ),
        }
    }
}

/// The arithmetic of a shape that has been prepared.
fn arithmetic(contract: &Contract, shape: &Shape) -> Arithmetic {
    contract.paths.as_ref().and_then(|paths| paths.get(shape)).unwrap_or_default()
}

impl Operation for Product {
    fn facts(&self) -> &'static Facts {
        self.facts
    }

    fn takes(&self, scheme: &Scheme) -> bool {
        scheme.values()[0].scale_format().is_some()
    }

    fn compare(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        judge::compare(self, contract, case, output, differences)
    }

    fn explain(&self, contract: &Contract, case: &Case, difference: &Difference) -> Explanation {
        judge::explain(self, contract, case, difference)
    }

    fn prepare(&self, subject: &dyn Capacity, shape: &Shape) -> Result<(), Stop> {
        probe::prepare(subject, shape)
    }

    fn plan(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        plan::generated(self.kind, planner)
    }

    fn plan_real_sizes(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        plan::real_sizes(self.kind, planner)
    }

    fn plan_tensor(&self, planner: &mut Planner<'_>, tensor: &Series) -> Result<(), Stop> {
        plan::tensor(self.kind, planner, tensor)
    }

    fn complete_case(&self, draw: &mut Draw<'_>, _: bool) {
        inputs::make_exact(draw, ProductPurpose::Shape);
    }

    fn left_out(&self, _: &Contract) -> Vec<&'static str> {
        vec!["activations and scales were such that no f16 could overflow"]
    }
}
