//! Plans, layouts, judges and diagnoses, with closures as the subjects and no driver.

use qconform_reference::judge::{Part, group};
use qconform_reference::{Deviations, Output, fast};
use qconform_reports::Probes;
use qconform_reports::internal::JobRecord;
use qconform_vectors::Profile;

use super::*;
use crate::case::{DST, Holds, SLOTS, Var};
use crate::check::{Settings, Totals, sweep};
use crate::clock::Clock;
use crate::diagnosis::{Diagnosis, Evidence};
use crate::job::Item;
use crate::subject::{self, BuiltSubject, Layout};
use crate::{checker, formula};

/// A change to what a right closure does: to the layout that it goes by, or to its inputs.
type Fault = fn(&mut Layout, &mut [&mut [u8]]);

fn scheme() -> &'static Scheme {
    Scheme::named("q4_0").unwrap()
}

pub(crate) fn named(name: &str) -> Op {
    Op::ALL.iter().copied().chain([Op(&RowSum)]).find(|op| op.name() == name).unwrap()
}

/// An operation made by the recipe in `docs/architecture.md`, with nothing but what that asks for.
struct RowSum;

impl Operation for RowSum {
    fn facts(&self) -> &'static Facts {
        const OPERANDS: &[OperandSpec] = &[
            OperandSpec::SRC,
            OperandSpec::results(|shape, _| [shape.rows, 1, shape.ne2, shape.ne3]),
        ];
        &Facts {
            name: "row_sum",
            operands: OPERANDS,
            own_extents: None,
            yields: Yields::Sums,
            hints: &[],
            usual_grid: ("row", "rows"),
            in_engines: None,
        }
    }

    fn compare(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        contract.compare_sums(case, &vec![1.0; contract.cols(&case.shape)], 0, output, differences)
    }

    fn explain(&self, _: &Contract, _: &Case, _: &Difference) -> Explanation {
        Explanation { formula: "the sum of the row".to_owned(), has_column: false }
    }
}

/// The output of the named operation, from its inputs without gaps, worked out apart from its judge.
fn compute(name: &str, shape: &Shape, blocks: &[u8], other: &[u8]) -> Vec<u8> {
    let cols = shape.row_blocks * scheme().block_len;
    let mut weights = vec![0.0; shape.blocks() * scheme().block_len];
    fast::decode(scheme(), blocks, &mut weights);
    let batches = weights.chunks(cols * shape.rows).enumerate();
    let results: Vec<f32> = match name {
        "dequant" => weights.clone(),
        "get_rows" => {
            let ids: Vec<u32> = bytemuck::pod_collect_to_vec(other);
            let picked = batches.flat_map(|(batch, rows)| {
                let [count, own1, own2] = shape.own;
                let own_batch = batch % shape.ne2 % own1 + batch / shape.ne2 % own2 * own1;
                ids[own_batch * count..][..count]
                    .iter()
                    .flat_map(|&id| &rows[id as usize * cols..][..cols])
            });
            picked.copied().collect()
        }
        "mat_vec" => {
            let x: &[f32] = &bytemuck::pod_collect_to_vec(other);
            let dot = |row: &[f32], x: &[f32]| row.iter().zip(x).map(|(w, x)| w * x).sum::<f32>();
            let sums = batches.flat_map(|(batch, rows)| {
                rows.chunks(cols).map(move |row| dot(row, &x[batch * cols..]))
            });
            sums.collect()
        }
        "row_sum" => weights.chunks(cols).map(|row| row.iter().sum()).collect(),
        "scales" => {
            let scale =
                |block| f32::from_bits(group(scheme(), block, 0, Part::Scale, Output::F32, 0).0);
            blocks.chunks(scheme().block_bytes).map(scale).collect()
        }
        _ => return blocks.to_vec(),
    };
    bytemuck::cast_slice(&results).to_vec()
}

/// The contract of a subject that is told every extent, offset and stride.
pub(crate) fn told_everything(op: Op, scheme: &'static Scheme) -> Contract {
    let allowance = Allowance::new(Deviations::NONE, Output::F32, &Probes::default(), false);
    let mut contract = Contract::new(op, scheme, allowance);
    let is_own = |var: &Var| var.operand().is_none_or(|operand| op.spec(operand).is_some());
    contract.constraints.mentioned = formula::variables().filter(is_own).collect();
    contract
}

/// Puts an output without gaps in its place.
pub(crate) fn write_output(layout: &Layout, buffers: &mut [&mut [u8]], mut output: &[u8]) {
    for run in layout.regions[1].view.runs() {
        buffers[1][run.clone()].copy_from_slice(output.split_off(..run.len()).unwrap());
    }
}

/// A subject that is right but for `fault`.
fn closure<'a>(name: &'a str, fault: Fault, clock: &'a Clock<'a>) -> BuiltSubject<'a> {
    let op = named(name);
    let mut contract = told_everything(op, scheme());
    let per = scheme().block_len;
    contract.parts.extend((op.facts().yields == Yields::Groups).then_some((Part::Scale, per)));
    let mut subject = subject::of_closure(contract, clock, move |layout, buffers| {
        let mut layout = layout.clone();
        fault(&mut layout, buffers);
        let input = |at: usize| {
            layout.regions.get(at).map(|region| region.view.gather(buffers[at]).into_owned())
        };
        let output =
            compute(name, &layout.shape, &input(0).unwrap(), &input(2).unwrap_or_default());
        write_output(&layout, buffers, &output);
    });
    if op.facts().yields == Yields::Groups {
        subject.storage.buffers[1].0 = vec![Item::Scales { per }];
    }
    subject
}

/// The totals of the quick profile, and the diagnosis of what failed.
fn check(name: &str, fault: Fault) -> (Totals, String) {
    let clock = Clock::new(&drop);
    let subject = closure(name, fault, &clock);
    diagnosed(&subject)
}

/// The same for any subject. Each cause is audited.
pub(crate) fn diagnosed(subject: &BuiltSubject<'_>) -> (Totals, String) {
    let (plan, swept) = sweep::generated("test", subject, &Settings::quick(), &drop).unwrap();
    assert!(swept.stop.is_none() && !plan.lacks_values);
    let words = diagnosis(subject, &plan, &swept.totals).diagnosis.join("\n");
    (swept.totals, words)
}

pub(crate) fn diagnosis(subject: &BuiltSubject<'_>, plan: &Plan, totals: &Totals) -> JobRecord {
    let mut result = JobRecord::default();
    let audit = |claim: &str, outputs: Option<u64>| assert!(outputs.is_some(), "refuted: {claim}");
    let evidence = Evidence { audit: Some(&audit), ..checker::evidence(plan, totals) };
    Diagnosis::of(subject, &evidence, &Probes::default())
        .unwrap()
        .map(|found| found.record(&mut result));
    assert_eq!(result.notes, [""; 0]);
    result
}

/// Asserts that a diagnosis has each of these pieces.
#[track_caller]
pub(crate) fn says(diagnosis: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(diagnosis.contains(piece), "no {piece:?} in:\n{diagnosis}");
    }
}

const NAMES: [&str; 6] = ["row_sum", "dequant", "get_rows", "mat_vec", "repack", "scales"];

#[test]
fn every_operation_has_blocks_and_an_output_and_a_slot_has_one_name() {
    for op in Op::ALL {
        assert!(op.holding(Holds::Blocks).is_some() && op.spec(DST).is_some(), "{op:?}");
    }
    let slots = BTreeSet::from_iter(operands().map(|operand| operand.slot));
    let names = BTreeSet::from_iter(operands().map(|operand| operand.name));
    assert_eq!((slots.len(), names.len()), (operands().count(), operands().count()));
    assert!(slots.iter().all(|&slot| slot < SLOTS));
}

#[test]
fn a_right_closure_passes_in_every_layout() {
    for name in NAMES {
        let (totals, diagnosis) = check(name, |_, _| {});
        assert!(
            !totals.has_failed() && totals.elements > 500,
            "{name}: {diagnosis}\n{:?}",
            totals.first
        );
    }
}

#[test]
fn an_ignored_offset_is_caught_and_named_in_every_operation() {
    for name in NAMES {
        let (_, diagnosis) = check(name, |layout, _| layout.regions[0].view.offset = 0);
        assert!(
            diagnosis.contains("cause: behaves as if src.offset is ignored, on all "),
            "{name}: {diagnosis}"
        );
    }
}

#[test]
fn a_write_behind_the_output_fails_a_closure_whose_results_are_right() {
    for name in NAMES {
        let (totals, diagnosis) =
            check(name, |layout, buffers| buffers[1][layout.regions[1].view.end()] = 0);
        assert!(
            totals.mismatches == 0 && diagnosis.contains("past the end of"),
            "{name}: {diagnosis}"
        );
    }
}

#[test]
fn the_default_plan_of_a_sum_has_subnormal_scales_and_full_mantissas() {
    fn scales(buffers: &mut [&mut [u8]], layout: &Layout, change: fn(u16) -> u16) {
        for at in layout.regions[0].view.runs().flat_map(|run| run.step_by(scheme().block_bytes)) {
            let scale = change(u16::from_le_bytes([buffers[0][at], buffers[0][at + 1]]));
            buffers[0][at..at + 2].copy_from_slice(&scale.to_le_bytes());
        }
    }
    let flushes: Fault =
        |layout, buffers| scales(buffers, layout, |d| if d & 0x7c00 == 0 { 0 } else { d });
    let drops_mantissa: Fault =
        |layout, buffers| scales(buffers, layout, |d| if d & 0x7c00 == 0 { d } else { d & 0xfc00 });
    for fault in [flushes, drops_mantissa] {
        assert!(check("row_sum", fault).0.mismatches > 0);
    }
}

#[test]
fn activations_that_lose_their_fraction_are_caught_and_named() {
    let (_, diagnosis) = check("mat_vec", |_, buffers| {
        bytemuck::cast_slice_mut(buffers[2]).iter_mut().for_each(|x: &mut f32| *x = x.trunc());
    });
    assert!(diagnosis.contains("as if x is cut off to a whole number"), "{diagnosis}");
}

#[test]
fn a_plan_has_only_legal_shapes_and_lists_the_real_sizes_that_do_not_fit() {
    for name in NAMES {
        let clock = Clock::new(&drop);
        let mut subject = closure(name, |_, _| {}, &clock);
        subject.characteristics.buffer_bytes = 4 << 20;
        let mut planner = Planner::new(&subject, Profile::Default, 1);
        subject
            .op
            .plan(&mut planner)
            .and_then(|()| subject.op.plan_real_sizes(&mut planner))
            .unwrap();
        for Series { name, shape, .. } in &planner.plan.series {
            assert!(
                subject.constraints.legal(*shape) == *shape && subject.layout(shape).is_ok(),
                "{name}"
            );
        }
        let listed = planner.plan.too_large.sentences(usize::MAX).concat();
        assert!(
            listed.contains("262,147 rows") && listed.contains("at most 4 MiB"),
            "{name}: {listed}"
        );
    }
}
