//! Finds the first of a job's steps whose output is wrong.

use std::borrow::Cow;

use qconform_reference::Scheme;

use super::step::BuiltKernel;
use crate::case::{Case, DST, Exactness};
use crate::job::{Form, Item, Passed};
use crate::op::activations;
use crate::stop::Stop;
use crate::subject::{BuiltSubject, Poison, Region, guards};

/// What is known of a named buffer after the step that writes it.
enum Content {
    Right,
    Wrong(String),
    Unknown,
}

/// Launches the steps one by one. It names the last only if all that the others passed on is right.
pub(super) fn find(
    steps: &[BuiltKernel<'_>],
    subject: &BuiltSubject<'_>,
    case: &Case,
) -> Result<Option<String>, Stop> {
    let layout = subject.layout(&case.shape)?;
    let before = subject.buffers(&layout, case, Poison::Nan);
    let (mut buffers, mut is_all_known) = (before.clone(), true);
    for (at, (step, dispatch)) in steps.iter().zip(layout.dispatches()).enumerate() {
        let file = step.kernel.path.file_name().unwrap_or_default().display();
        let name = format!("step {} ({file}:{})", at + 1, step.program.interface().entry);
        subject
            .clock
            .launch(|| step.pass_on(&mut *step.program.lane()?, dispatch, &mut buffers))?;
        let images: Vec<_> = buffers.iter().map(|buffer| buffer.image()).collect();
        let after: Vec<_> = images.iter().map(Vec::as_slice).collect();
        if let Some(stray) = guards::strays(subject.scheme, &layout, &before, &after).first() {
            return Ok(Some(format!("{name} {stray}")));
        }
        if at + 1 == steps.len() {
            let is_wrong =
                !subject.mismatches(case, &subject.gather_output(&layout, &after)).is_empty();
            let sentence = format!("in {name}; all that the steps before it passed on is right");
            return Ok((is_all_known && is_wrong).then_some(sentence));
        }
        let is_own =
            |region: &&Region| step.buffers.contains(&region.buffer) && region.item.is_written();
        for region in layout.regions.iter().filter(is_own) {
            let is_first =
                steps[..at].iter().all(|earlier| !earlier.buffers.contains(&region.buffer));
            let may_write = step.buffers.iter().zip(0..).any(|(&buffer, index)| {
                let mut bindings = step.program.interface().bindings.iter();
                buffer == region.buffer
                    && bindings.any(|binding| binding.index == index && binding.writable)
            });
            match content(subject, case, &region.item, &region.view.gather(after[region.buffer])) {
                Content::Wrong(how) if is_first => {
                    let first = if is_all_known {
                        "is the first whose output is wrong"
                    } else {
                        "has a wrong output"
                    };
                    return Ok(Some(format!("{name} {first}: {how}")));
                }
                Content::Right => {}
                Content::Wrong(_) | Content::Unknown => is_all_known &= !may_write,
            }
        }
    }
    Ok(None)
}

fn content(subject: &BuiltSubject<'_>, case: &Case, item: &Item, actual: &[u8]) -> Content {
    let Item::Named { name, holds } = item else { return Content::Unknown };
    match &**holds {
        // Right quantisers differ on ordinary input.
        Passed::Input(Item::Activations { .. }) if case.exactness == Exactness::Ordinary => {
            Content::Unknown
        }
        Passed::Input(input) => {
            // They also differ in which sign a scale of Q8_K takes.
            let unsigned = |scheme: &Scheme, x| match scheme.is_quantised() {
                true => Cow::from(activations::encode_blocks(scheme, x, false)),
                false => activations::encode(scheme, x),
            };
            let right = subject
                .input_bytes(case, input, activations::encode)
                .zip(subject.input_bytes(case, input, unsigned));
            let Some((usual, other)) = right else { return Content::Unknown };
            // What fills the last group is never read, so a step need not write it.
            let ones = |scheme: &Scheme, x: &[f32]| {
                Cow::from(vec![1; x.len() / scheme.block_len * scheme.block_bytes])
            };
            let is_grouped = matches!(input, Item::Activations { form: Form::Groups(2..), .. });
            let used = subject.input_bytes(case, input, ones).filter(|_| is_grouped);
            let is_used = |at: &usize| used.as_ref().is_none_or(|used| used[*at] != 0);
            match (0..actual.len())
                .filter(is_used)
                .find(|&at| actual[at] != usual[at] && actual[at] != other[at])
            {
                Some(at) => Content::Wrong(format!(
                    "byte {at} of `{name}` is {:#04x}, and should be {:#04x}",
                    actual[at], usual[at]
                )),
                None => Content::Right,
            }
        }
        Passed::Parts(_) => {
            let parts: Vec<f32> = bytemuck::pod_collect_to_vec(actual);
            let count = subject.extents(DST, &case.shape).iter().product();
            let sum =
                |at: usize| parts[at..].iter().step_by(count).map(|&part| f64::from(part)).sum();
            let bytes = |at| {
                subject
                    .output
                    .nearest(sum(at))
                    .to_le_bytes()
                    .into_iter()
                    .take(subject.output.bytes())
            };
            match subject.mismatches(case, &Vec::from_iter((0..count).flat_map(bytes))).first() {
                Some(wrong) => Content::Wrong(format!(
                    "the parts of output {} in `{name}` add up to {:?}, and should give {:?}",
                    wrong.index,
                    subject.output.to_f64(wrong.actual),
                    subject.output.to_f64(wrong.expected)
                )),
                None => Content::Right,
            }
        }
        Passed::Bytes { .. } => Content::Unknown,
    }
}
