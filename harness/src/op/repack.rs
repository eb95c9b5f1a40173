//! `repack`: the same bytes in another layout. The subject's output is put back into plain blocks
//! before it is judged.

use qconform_reference::Finding;

use super::judge::ENOUGH_WRONG;
use super::{Contract, Difference, Differences, Explanation, Facts, Operation, Yields};
use crate::case::{Case, DST, OperandSpec};

pub(super) struct Repack;

const FACTS: Facts = Facts {
    name: "repack",
    operands: &[OperandSpec::SRC, OperandSpec { operand: DST, ..OperandSpec::SRC }],
    own_extents: None,
    yields: Yields::Bytes,
    hints: &["repack", "convertblock", "restoreblock"],
    usual_grid: ("block", "blocks"),
    in_engines: None,
};

impl Operation for Repack {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    /// Only the fields that both sides hold are compared.
    fn compare(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        let scheme = contract.scheme;
        let carried: Vec<_> = contract
            .carried_fields
            .iter()
            .flat_map(|&field| scheme.fields[field].bytes())
            .collect();
        if output != case.blocks {
            let mut wrong = 0;
            for start in (0..output.len()).step_by(scheme.block_bytes) {
                if wrong > ENOUGH_WRONG {
                    return (start / scheme.block_bytes * carried.len()) as u64;
                }
                for index in carried.iter().map(|at| start + at) {
                    let (expected, actual) = (case.blocks[index].into(), output[index].into());
                    if expected != actual {
                        wrong += 1;
                        let finding = Finding::Wrong;
                        (differences.report)(Difference {
                            index,
                            source: index,
                            expected,
                            actual,
                            finding,
                        });
                    }
                }
            }
        }
        (case.shape.blocks() * carried.len()) as u64
    }

    fn explain(&self, contract: &Contract, _: &Case, difference: &Difference) -> Explanation {
        let (fields, byte) =
            (contract.scheme.fields, difference.source % contract.scheme.block_bytes);
        let field = fields.iter().rfind(|field| field.offset <= byte).unwrap_or(&fields[0]);
        Explanation {
            formula: format!("byte {} of {}", byte - field.offset, field.name),
            has_column: false,
        }
    }
}
