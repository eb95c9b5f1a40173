//! Finds out whether single blocks fail, and in the same way wherever they stand.

use super::Evidence;
use super::block::{self, Bench, Mark, Spec, Survey};
use super::experiments::Experiments;
use crate::op::Yields;
use crate::stop::Stop;
use crate::subject::Poison;

/// How many of the blocks that failed in the plan are looked at again.
const SUSPECTS: usize = 48;
/// The row length that is tried when rows of one block fail.
const LONG_ROW: usize = 8;

/// Their trials, if they do.
pub(super) fn of_blocks(
    experiments: &mut Experiments<'_>,
    spec: &Spec,
    evidence: &Evidence<'_>,
) -> Result<Option<Survey>, Stop> {
    // A sum shows single weights only through one-hot activations.
    let subject = experiments.subject;
    if !subject.op.decodes() || (subject.yields() == Yields::Sums && experiments.one_hot.is_none())
    {
        return Ok(None);
    }
    let suspects: Vec<_> =
        evidence.failed.values().flat_map(|failure| &failure.blocks).cloned().collect();
    let step = suspects.len().div_ceil(SUSPECTS).max(1);
    // A row's blocks stay together, since only one of them need be at fault.
    let suspects: Vec<_> = suspects.into_iter().step_by(step).collect();
    let suspects = suspects
        .iter()
        .flat_map(|blocks| blocks.chunks(spec.scheme.block_bytes).map(<[u8]>::to_vec));
    let suspects: Vec<_> = suspects.take(2 * SUSPECTS).collect();

    // With no invocation to spare, a stray write comes from a block's own. Blocks then write into each other, in
    // an order that can change from launch to launch.
    if let Some(block) =
        suspects.first().filter(|_| evidence.has_strays && subject.yields() != Yields::Sums)
    {
        let case = experiments.showing(&block.repeat(experiments.tile()), 0);
        if !experiments.run(&case, Poison::Nan)?.strays.is_empty() {
            return Ok(None);
        }
    }

    let mut survey = Survey::of(&mut Bench::new(spec, experiments), &suspects)?;
    if survey.wrong == 0 {
        return Ok(None);
    }
    if !experiments.subject.constraints.is_flat() {
        // If the same blocks are right in longer rows, the fault is in the row's tail.
        let mut failing = survey
            .trials
            .iter()
            .filter_map(|trial| Some((trial.block.clone(), trial.wrong().next()?)));
        let (block, at) = failing.next().unwrap_or_default();
        experiments.row_blocks = LONG_ROW;
        let is_right = |trial: &block::Trial| trial.marks[at] != Mark::Wrong;
        let is_tail = block.is_empty()
            || Bench::new(spec, experiments)
                .trials(vec![block; LONG_ROW], &[at])?
                .iter()
                .any(is_right);
        experiments.row_blocks = 1;
        if is_tail {
            return Ok(None);
        }
    }
    // A few outputs that reach into the next block do not make it a fault of addressing.
    if survey.unsteady > 0 && 4 * survey.unsteady < survey.wrong {
        experiments.spaced = true;
        survey = Survey::of(&mut Bench::new(spec, experiments), &suspects)?;
    }
    Ok((survey.wrong > 0 && survey.unsteady == 0).then_some(survey))
}
