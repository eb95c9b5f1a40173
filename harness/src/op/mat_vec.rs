//! `mat_vec`: each row times the activations `x` of its batch.

mod inputs;
mod plan;
mod rounding;

use qconform_reference::Scheme;
use qconform_reference::internal::BoundedDot;
use qconform_vectors::internal::has_f16_dense_x;
use qconform_vectors::matvec::Style;

use self::inputs::Inputs;
use super::{
    Contract, Difference, Differences, Draw, EngineCall, Explanation, Factors, Facts, Fault,
    OneHot, Op, Operation, Planner, Recipe, Run, Series, Yields, judge, product,
};
use crate::case::{Case, Exactness, Holds, Operand, OperandSpec, Shape};
use crate::stop::Stop;

pub(super) struct MatVec;

pub(super) const X: Operand = Operand { slot: 2, name: "x" };
pub(super) const FACTS: Facts = Facts {
    name: "mat_vec",
    operands: &[
        OperandSpec::SRC,
        OperandSpec::results(|shape, _| [shape.rows, 1, shape.ne2, shape.ne3]),
        OperandSpec {
            operand: X,
            holds: Holds::Activations,
            extents: |shape, cols| [cols, 1, shape.ne2, shape.ne3],
        },
    ],
    own_extents: None,
    yields: Yields::Sums,
    hints: &["mulmatvec", "matvec", "mulmv", "gemv", "qmv", "mmv"],
    usual_grid: ("row", "rows"),
    in_engines: Some(EngineCall::on_weights("ggml_mul_mat")),
};

impl Operation for MatVec {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    fn takes(&self, scheme: &Scheme) -> bool {
        product::MAT_VEC.takes(scheme)
    }

    fn optional_inputs(&self) -> &'static [OperandSpec] {
        product::MAT_VEC.optional_inputs()
    }

    fn compare(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        contract.compare_sums(
            case,
            case.get(X),
            case.hot_column(X).unwrap_or(0),
            output,
            differences,
        )
    }

    fn explain(&self, contract: &Contract, case: &Case, difference: &Difference) -> Explanation {
        let (scheme, cols, hot) = (contract.scheme, contract.cols(&case.shape), case.hot_column(X));
        let x = &case.get::<f32>(X)[difference.index / case.shape.rows * cols..][..cols];
        let formula = match (case.exactness, hot) {
            (Exactness::Ordinary, _) => {
                let row_bytes = case.shape.row_blocks * scheme.block_bytes;
                let row = &case.blocks[difference.index * row_bytes..][..row_bytes];
                let error =
                    BoundedDot::new(contract.terms(), x, contract.output).judge(row, 0).error;
                format!("a sum of {cols} products, which rounding can move by {error:.2e} at most")
            }
            (_, Some(hot)) => {
                format!("({}) * x {:?}", judge::formula(scheme, case, difference.source), x[hot])
            }
            (Exactness::ShortenedX, None) => {
                format!("a sum of {cols} products, in which every bit of x counts")
            }
            (Exactness::Exact | Exactness::Tight, None) => {
                format!("a sum of {cols} products, exact in any order")
            }
        };
        Explanation { formula, has_column: hot.is_some() }
    }

    fn as_product(&self) -> Option<Op> {
        Some(Op(&product::MAT_VEC))
    }

    fn plan(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        plan::generated(planner)
    }

    fn plan_real_sizes(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        plan::real_sizes(planner)
    }

    fn plan_tensor(&self, planner: &mut Planner<'_>, tensor: &Series) -> Result<(), Stop> {
        plan::tensor(planner, tensor)
    }

    fn complete_case(&self, draw: &mut Draw<'_>, with_spare_bits: bool) {
        if with_spare_bits { Inputs::Spare } else { Inputs::Dense(Style::Dense) }.make(draw);
    }

    fn add_awkward_values(&self, draw: &mut Draw<'_>) {
        inputs::add_awkward_values(draw);
    }

    fn large_sums(&self) -> Option<Recipe> {
        Some(Inputs::Dense(Style::SameSign).into())
    }

    fn stricter(&self, contract: &Contract, case: &Case, output: &[u8]) -> Option<Exactness> {
        rounding::shortens_x(contract, case, output).then_some(Exactness::ShortenedX)
    }

    fn only_rounds(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        run: &mut Run<'_>,
    ) -> Result<bool, Stop> {
        rounding::only_rounds(contract, case, output, run)
    }

    fn left_out(&self, contract: &Contract) -> Vec<&'static str> {
        let mut phrases = Vec::new();
        if contract.f16_precision {
            phrases
                .push("activations and scales were such that no f16 could overflow or underflow");
            phrases.extend(
                (!has_f16_dense_x(contract.scheme)).then_some("most entries of x were always zero"),
            );
        }
        phrases.push("x had one column only");
        phrases
    }

    fn faults(&self, _: &Contract) -> Vec<Fault> {
        product::faults::of_x()
    }

    fn factors_of(&self, contract: &Contract, case: &Case, index: usize) -> Option<Factors> {
        let cols = contract.cols(&case.shape);
        let x = case.get::<f32>(X)[index / case.shape.rows * cols..][..cols].to_vec();
        Some(Factors { row: index, x, addend: 0.0 })
    }

    fn one_hot(&self, contract: &Contract, _: &Shape) -> Option<OneHot> {
        Some(OneHot { value: 1.0, needs_f16_weights: contract.f16_precision })
    }
}
