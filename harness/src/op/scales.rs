//! `scales`: the scale or the minimum of each group, with its sub-scale multiplied in.

use qconform_reference::judge::{Part, group};
use qconform_reference::{Finding, Scheme};

use super::{Contract, Difference, Differences, Explanation, Facts, Operation, Yields, judge};
use crate::case::{Case, Exactness, OperandSpec};

pub(super) struct Scales;

const FACTS: Facts = Facts {
    name: "scales",
    // The layout gives each item room for all the groups of its block.
    operands: &[OperandSpec::SRC, OperandSpec::results(OperandSpec::SRC.extents)],
    own_extents: None,
    yields: Yields::Groups,
    hints: &[],
    usual_grid: ("block", "blocks"),
    in_engines: None,
};

impl Operation for Scales {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    fn takes(&self, scheme: &Scheme) -> bool {
        scheme.group_len().is_some()
    }

    fn compare(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        let (scheme, kind) = (contract.scheme, contract.output);
        let mut index = 0;
        for &(part, per) in &contract.parts {
            for (number, block) in case.blocks.chunks(scheme.block_bytes).enumerate() {
                for element in (0..scheme.block_len).step_by(per) {
                    let actual = kind.read(output, index);
                    let (expected, finding) = group(scheme, block, element, part, kind, actual);
                    if finding != Finding::Exact {
                        let finding = match case.exactness {
                            Exactness::Ordinary => {
                                contract.rounded(block, expected, actual, finding)
                            }
                            _ => finding,
                        };
                        let source = number * scheme.block_len + element;
                        (differences.report)(Difference {
                            index,
                            source,
                            expected,
                            actual,
                            finding,
                        });
                    }
                    index += 1;
                }
            }
        }
        index as u64
    }

    fn explain(&self, contract: &Contract, case: &Case, difference: &Difference) -> Explanation {
        let mut end = 0;
        let part = contract.parts.iter().find(|(_, per)| {
            end += contract.elements(&case.shape) / per;
            difference.index < end
        });
        let part = if matches!(part, Some((Part::Min, _))) { "minimum" } else { "code's factor" };
        let element = judge::formula(contract.scheme, case, difference.source);
        Explanation { formula: format!("the {part} in {element}"), has_column: true }
    }
}
