//! `dequant`: every element of every block, in order.

use super::{
    Contract, Difference, Differences, EngineCall, Explanation, Facts, Operation, Planner, Yields,
    judge,
};
use crate::case::{Case, OperandSpec, Shape};
use crate::stop::Stop;

pub(super) struct Dequant;

const FACTS: Facts = Facts {
    name: "dequant",
    operands: &[
        OperandSpec::SRC,
        OperandSpec::results(|shape, cols| [cols, shape.rows, shape.ne2, shape.ne3]),
    ],
    own_extents: None,
    yields: Yields::Elements,
    hints: &[],
    usual_grid: ("block", "blocks"),
    in_engines: Some(EngineCall::on_weights("ggml_cast")),
};

impl Operation for Dequant {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    fn compare(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        contract.compare_decoded(case, output, differences)
    }

    fn explain(&self, contract: &Contract, case: &Case, difference: &Difference) -> Explanation {
        Explanation {
            formula: judge::formula(contract.scheme, case, difference.source),
            has_column: true,
        }
    }

    fn plan_real_sizes(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        planner.long_rows()?;
        planner.many_rows()?;
        planner.many_batches()?;
        planner.large_addresses()?;
        // No source of 4 GiB, since its output would be up to 28 times as large.
        planner.past_32_bits(Shape::matrix, None)
    }
}
