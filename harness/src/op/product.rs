//! Matrix products in any arithmetic: `mat_mul`, `mat_mul_id`, and a `mat_vec` that needs more than
//! its own module offers. They differ only in which matrix and which activations make a column of
//! the output.

pub(super) mod faults;
mod inputs;
mod judge;
mod kernel_plan;
mod packed;
mod plan;
mod probe;
mod shapes;
#[cfg(test)]
mod tests;

use qconform_reference::internal::{Arithmetic, CutSums, Width};
use qconform_reference::{Output, Scheme};
use qconform_reports::internal::terminal::plural;

pub(super) use self::probe::Head;
use super::get_rows::IDS;
use super::mat_vec::{self, X};
use super::{
    Capacity, Contract, Difference, Differences, Draw, EngineCall, Explanation, Factors, Facts,
    Fault, OneHot, Op, Operation, Planner, Series, Stage, Yields,
};
use crate::case::{Case, Exactness, Holds, Operand, OperandSpec, OwnExtents, Shape, Var};
use crate::stop::Stop;

pub(super) struct Product {
    facts: &'static Facts,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// As `Matrix`, with one column in each batch.
    Vector,
    /// A shape's own extents are the columns of a batch, and how many batches share one matrix
    /// along `ne2` and along `ne3`.
    Matrix,
    /// The matrices are experts. A shape's own extents are the tokens, the experts that each uses,
    /// and its rows of activations: one for all its experts, or one for each.
    Experts,
}

/// One number for each row, or for each row of each expert, that is added to its sums.
const BIAS: Operand = Operand { slot: 4, name: "bias" };
/// One number for each output, that is added to it.
const RESIDUAL: Operand = Operand { slot: 5, name: "residual" };

const BATCHED: &[OperandSpec] = &[
    OperandSpec::SRC,
    OperandSpec::results(|shape, _| in_batches(shape.rows, shape)),
    OperandSpec {
        operand: X,
        holds: Holds::Activations,
        extents: |shape, cols| in_batches(cols, shape),
    },
];

const COLUMNS: OwnExtents = OwnExtents {
    variables: [Var::Extent(X, 1), Var::Extent(X, 2), Var::Extent(X, 3)],
    names: ["the number of columns", "the broadcast along ne2", "the broadcast along ne3"],
    row: "row",
    plural: "columns of x",
    fit: |shape, broadcasts| {
        if !broadcasts {
            shape.own = [shape.own[0], 1, 1];
        }
    },
    words: |[n, r2, r3]| {
        let shared = if r2 * r3 > 1 { format!(", broadcast {r2} x {r3}") } else { String::new() };
        format!("{n} {}{shared}", plural(n, "column"))
    },
};

pub(super) const MAT_VEC: Product = Product {
    kind: Kind::Vector,
    facts: &Facts {
        operands: BATCHED,
        own_extents: Some(&OwnExtents {
            fit: |shape, broadcasts| {
                (COLUMNS.fit)(shape, broadcasts);
                shape.own[0] = 1;
            },
            ..COLUMNS
        }),
        ..mat_vec::FACTS
    },
};

pub(super) const MAT_MUL: Product = Product {
    kind: Kind::Matrix,
    facts: &Facts {
        name: "mat_mul",
        operands: BATCHED,
        own_extents: Some(&COLUMNS),
        yields: Yields::Sums,
        hints: &["matmul", "mulmat", "mulmm", "gemm", "qmm", "mmq"],
        usual_grid: ("output", "rows, x.ne1"),
        in_engines: Some(EngineCall::on_weights("ggml_mul_mat")),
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
            row: "row",
            plural: "tokens",
            fit: |shape, broadcasts| {
                (shape.ne2, shape.ne3) = (shape.ne2.max(shape.own[1]), 1);
                shape.own[2] = if shape.own[2] == 1 && broadcasts { 1 } else { shape.own[1] };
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
        hints: &["matmulid", "mulmatid", "mulmvid", "mulmmid", "moe", "expert"],
        usual_grid: ("output", "rows, ids.ne0, ids.ne1"),
        in_engines: Some(EngineCall::on_weights("ggml_mul_mat_id")),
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
            Kind::Vector | Kind::Matrix => {
                let (i2, i3) = (column / first % (ne2 * second), column / first / (ne2 * second));
                (i2 / second + ne2 * (i3 / third), column)
            }
            Kind::Experts => (
                case.get::<u32>(IDS)[column] as usize,
                column % second % third + column / second * third,
            ),
        }
    }

    /// What is added to the sum of a row in a column of the output.
    fn addend(&self, case: &Case, column: usize, row: usize) -> f32 {
        let of = |operand, number: usize| {
            case.inputs
                .get(&operand)
                .map_or(0.0, |all| f32::from_bits(all[number * case.shape.rows + row]))
        };
        let expert = if self.kind == Kind::Experts { self.factors(case, column).0 } else { 0 };
        of(BIAS, expert) + of(RESIDUAL, column)
    }
}

/// The arithmetic of a shape that has been prepared.
fn arithmetic(contract: &Contract, shape: &Shape) -> Arithmetic {
    contract.paths.as_ref().and_then(|paths| paths.get(shape)).unwrap_or_default()
}

/// Whether the subject is a kernel, whose manifest gives its arithmetic.
fn is_declared(contract: &Contract) -> bool {
    contract.paths.as_ref().is_some_and(|paths| !paths.are_probed())
}

impl Operation for Product {
    fn facts(&self) -> &'static Facts {
        self.facts
    }

    fn takes(&self, scheme: &Scheme) -> bool {
        scheme.values()[0].scale_format().is_some()
    }

    fn optional_inputs(&self) -> &'static [OperandSpec] {
        const fn addends(
            operand: Operand,
            extents: fn(&Shape, usize) -> [usize; 4],
        ) -> OperandSpec {
            OperandSpec { operand, holds: Holds::Addends, extents }
        }
        const OF_EXPERTS: [OperandSpec; 2] = [
            addends(BIAS, |shape, _| [shape.rows, shape.ne2, 1, 1]),
            addends(RESIDUAL, MAT_MUL_ID.facts.operands[1].extents),
        ];
        const OF_MATRICES: [OperandSpec; 2] = [
            addends(BIAS, |shape, _| [shape.rows, 1, 1, 1]),
            addends(RESIDUAL, BATCHED[1].extents),
        ];
        if self.kind == Kind::Experts { &OF_EXPERTS } else { &OF_MATRICES }
    }

    fn as_product(&self) -> Option<Op> {
        Some(Op(match self.kind {
            Kind::Vector => &MAT_VEC,
            Kind::Matrix => &MAT_MUL,
            Kind::Experts => &MAT_MUL_ID,
        }))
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

    fn counts(&self, contract: &Contract, shape: &Shape) -> Vec<(&'static str, usize)> {
        let mut counts = contract.usual_counts(shape);
        let own = match self.kind {
            Kind::Experts => vec![("experts", shape.ne2), ("experts for a token", shape.own[1])],
            _ => vec![("batches", shape.batches() * shape.own[1] * shape.own[2])],
        };
        counts.retain(|&(name, _)| {
            name != "batches" && (self.kind != Kind::Vector || name != COLUMNS.plural)
        });
        counts.extend(own.into_iter().filter(|(_, count)| *count > 1));
        counts
    }

    fn prepare(&self, subject: &dyn Capacity, shape: &Shape) -> Result<(), Stop> {
        probe::prepare(subject, shape)
    }

    fn plan(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        match is_declared(planner.contract) {
            true => kernel_plan::generated(self.kind, planner),
            false => plan::generated(self.kind, planner),
        }
    }

    fn plan_real_sizes(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        match is_declared(planner.contract) {
            true => kernel_plan::real_sizes(self.kind, planner),
            false => plan::real_sizes(self.kind, planner),
        }
    }

    fn plan_tensor(&self, planner: &mut Planner<'_>, tensor: &Series) -> Result<(), Stop> {
        plan::tensor(self.kind, planner, tensor)
    }

    fn complete_case(&self, draw: &mut Draw<'_>, _: bool) {
        inputs::make_usual(draw);
    }

    fn other_arithmetic(
        &self,
        subject: &dyn Capacity,
        series: &Series,
        index: u64,
    ) -> Result<Option<String>, Stop> {
        probe::other_arithmetic(subject, series, index)
    }

    fn faults(&self, contract: &Contract) -> Vec<Fault> {
        faults::all(self.kind, contract)
    }

    fn stages(&self, contract: &Contract, case: &Case) -> Vec<Stage> {
        if contract.activations.is_quantised() {
            packed::stages(contract, case)
        } else {
            Vec::new()
        }
    }

    fn factors_of(&self, contract: &Contract, case: &Case, index: usize) -> Option<Factors> {
        let (rows, cols) = (case.shape.rows, contract.cols(&case.shape));
        let (matrix, x_row) = self.factors(case, index / rows);
        let mut x = case.get::<f32>(X)[x_row * cols..][..cols].to_vec();
        if case.exactness != Exactness::Ordinary && matches!(case.arithmetic.x, Width::Q8(_)) {
            case.arithmetic.x.narrow(&mut x);
        }
        Some(Factors {
            row: matrix * rows + index % rows,
            x,
            addend: self.addend(case, index / rows, index % rows),
        })
    }

    fn one_hot(&self, contract: &Contract, shape: &Shape) -> Option<OneHot> {
        let Arithmetic { x, weights, sum } = arithmetic(contract, shape);
        let is_8_bit = matches!(x, Width::Q8(_)) || contract.activations.is_quantised();
        let rounds = sum != Width::F32
            || x == Width::F8
            || weights == Width::Bf16
            || contract.output != Output::F32;
        if rounds || (is_8_bit && CutSums::of(contract.scheme).is_some()) {
            return None;
        }
        // Other shapes of an engine can narrow more than this one does.
        Some(match is_8_bit || weights != Width::F32 || !is_declared(contract) {
            true => OneHot { value: 127.0 / 128.0, needs_f16_weights: true },
            false => OneHot { value: 1.0, needs_f16_weights: false },
        })
    }

    fn left_out(&self, contract: &Contract) -> Vec<&'static str> {
        let is_narrow = contract
            .paths
            .as_ref()
            .is_none_or(|paths| paths.declared != Some(Arithmetic::default()));
        let phrases = [
            (is_narrow, "activations and scales were such that no f16 could overflow or underflow"),
            (self.kind == Kind::Vector && is_declared(contract), "x had one column only"),
            (!is_narrow, "a loss of the last few bits of an f32 x was within the bound"),
        ];
        phrases.into_iter().filter_map(|(holds, phrase)| holds.then_some(phrase)).collect()
    }
}
