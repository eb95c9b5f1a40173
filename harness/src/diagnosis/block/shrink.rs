//! Makes a failing block as plain as it can be while it still fails.

use qconform_reference::Role;
use qconform_reports::{ShrunkBlock, ShrunkElement, StoredValue};

use super::bench::{Bench, Trial};
use super::meaning::raw_of;
use super::spec::{Mark, Outputs, Spec};
use crate::stop::Stop;

/// Launches spent on changes that are harmless alone, but not together.
const ROUNDS: usize = 4;

/// Sets scales and the wrong output's own values to one, and all else to zero bits, as far as
/// output `at` stays wrong.
pub(super) fn shrink(bench: &mut Bench<'_, '_>, witness: &[u8], at: usize) -> Result<Trial, Stop> {
    let spec = bench.spec;
    let plainest = |(v, value): (usize, &qconform_reference::Value)| {
        let is_factor =
            spec.depends[at].contains(&v) || matches!(value.role, Role::Scale(_) | Role::SubScale);
        (v, if is_factor { raw_of(value, 1.0).unwrap_or(0) } else { 0 })
    };
    let with = |block: &[u8], &(v, raw): &(usize, u32)| {
        let mut block = block.to_vec();
        spec.values[v].set(&mut block, raw);
        if !spec.yields_bytes() {
            spec.scheme.derive(&mut block);
        }
        block
    };
    let changes: Vec<_> = spec.values.iter().enumerate().map(plainest).collect();
    let alone =
        bench.trials(changes.iter().map(|change| with(witness, change)).collect(), &[at])?;
    let harmless = changes.iter().zip(&alone).filter(|(_, trial)| trial.marks[at] == Mark::Wrong);
    let mut changes: Vec<_> = harmless.map(|(change, _)| *change).collect();

    let mut block = witness.to_vec();
    for _ in 0..ROUNDS {
        let steps = changes.iter().scan(block.clone(), |block, change| {
            *block = with(block, change);
            Some(block.clone())
        });
        let trials = bench.trials(steps.collect(), &[at])?;
        let taken = trials
            .iter()
            .rposition(|trial| trial.marks[at] == Mark::Wrong)
            .map_or(0, |last| last + 1);
        if let Some(trial) = trials[..taken].last() {
            block.clone_from(&trial.block);
        }
        changes.drain(..changes.len().min(taken + 1));
    }
    Ok(bench.trials(vec![block], &bench.everywhere())?.remove(0))
}

/// A trial as the report draws it; `None` where the outputs are not one to a position.
pub(in crate::diagnosis) fn picture(
    spec: &Spec,
    trial: &Trial,
    is_unwritten: bool,
) -> Option<ShrunkBlock> {
    if matches!(spec.outputs, Outputs::Groups(_)) {
        return None;
    }
    let value = |value: &qconform_reference::Value| StoredValue {
        name: value.name.clone(),
        bits: value.bits.iter().map(|piece| [piece.start as u32, piece.end as u32]).collect(),
    };
    let element = |at: usize| {
        let wrong = trial.marks[at] == Mark::Wrong;
        ShrunkElement {
            expected: spec.expected(&trial.block, at),
            actual: (!(wrong && is_unwritten)).then_some(trial.actual[at]),
            wrong,
            formula: if spec.yields_bytes() {
                spec.values[at].name.clone()
            } else {
                spec.scheme.explain(&trial.block, at)
            },
            depends: spec.depends[at].clone(),
        }
    };
    Some(ShrunkBlock {
        bytes: trial.block.clone(),
        output: if spec.yields_bytes() { "u8" } else { spec.output.name() }.to_owned(),
        values: spec.values.iter().map(value).collect(),
        elements: (0..spec.len()).map(element).collect(),
    })
}
