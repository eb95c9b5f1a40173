//! Faults that depend on the launch: on its shape, on addresses, or on memory that is not the input.

mod address_fault;
mod addresses;
pub(super) mod memory;
mod parameter;
mod pattern;
mod places;
mod shapes;
mod strays;
pub(super) mod sums;

use std::collections::BTreeSet;

pub(super) use self::addresses::other_schemes;
use self::memory::Previous;
pub(super) use self::parameter::Parameter;
pub(super) use self::shapes::{Shapes, Symptom};
use self::sums::Columns;
use super::block::Spec;
use super::experiments::Experiments;
use super::finding::Finding;
use super::sample::Sample;
use super::verifier::Verifier;
use super::{Diagnosis, models};
use crate::case::{Case, DST, Shape};
use crate::op::{Budget, Capacity, Difference, Recipe};
use crate::stop::Stop;
use crate::subject::BuiltSubject;

/// Added to an offset, in items, to tell apart the faults that shorten it.
const FAR: usize = 132;
/// The columns of a larger launch are not scanned, since each takes a launch.
const MAX_SCANNED: usize = 1 << 19;

/// A shape that failed in the plan, and how its inputs were made.
pub(super) type Planned = (Shape, Recipe);

/// The smallest shape with the symptom, starting from the first planned one in which fresh blocks
/// show it too.
pub(super) fn smallest<'a, 'b>(
    experiments: &'b mut Experiments<'a>,
    symptom: Symptom,
    planned: &[Planned],
) -> Result<Option<(Shapes<'a, 'b>, Shape)>, Stop> {
    let mut start = None;
    for (shape, recipe) in planned.iter().take(4).cloned() {
        if Shapes::new(experiments, symptom, recipe.clone()).fails(shape)? == Some(true) {
            start = Some((shape, recipe));
            break;
        }
    }
    let Some((shape, recipe)) = start else { return Ok(None) };
    let mut shapes = Shapes::new(experiments, symptom, recipe);
    shapes.fails(shape)?;
    let smallest = shapes.shrink(shape)?;
    Ok(Some((shapes, smallest)))
}

/// Explains wrong outputs that single blocks do not show.
pub(super) fn wrong_outputs(
    experiments: &mut Experiments<'_>,
    verifier: &mut Verifier<'_, '_>,
    spec: &Spec,
    planned: &[Planned],
    found: &mut Diagnosis,
) -> Result<(), Stop> {
    let subject = experiments.subject;
    let own_faults =
        || subject.op.faults(subject).into_iter().map(|fault| models::of_fault(subject, fault));
    let Some((mut shapes, smallest)) = smallest(experiments, Symptom::WrongOutput, planned)? else {
        // Only the run's own values show it.
        found.say(verifier.cause(own_faults(), "")?.map(Finding::Cause));
        return Ok(());
    };
    found.case = shapes.case(smallest)?;
    let enlarged = shapes.enlarge(smallest)?;
    let (case, seen) = shapes.launch(enlarged)?;
    // A place that other blocks do not confirm depends on the data, and not on the launch.
    let (other_case, other_seen) = shapes.launch_other_blocks(enlarged)?;
    let confirmed = places::spread(subject, spec, &other_case, &other_seen.wrong);
    let place = places::spread(subject, spec, &case, &seen.wrong)
        .filter(|place| confirmed.as_ref() == Some(place));
    found.say(place.map(Finding::Where));
    verifier.add(found.case.clone())?;
    verifier.draw_around(smallest, &shapes.recipe)?;
    let failing =
        Vec::from_iter(planned.iter().map(|(shape, _)| *shape).chain(verifier.failing_shapes()));
    found.say(shapes.conditions(smallest, enlarged, &failing)?.map(Finding::When));

    let mut proposals = places::left_out(
        subject,
        verifier,
        &case,
        &[seen.wrong.as_slice(), &other_seen.wrong].concat(),
    );
    if !shapes.is_large(smallest) {
        proposals.extend(own_faults().chain(other_schemes(subject)));
        let sample = Sample::of(shapes.experiments, found.case.clone())?;
        let standing = |of_fields| {
            let mut all = addresses::proposals(subject, sample.as_ref()?, verifier, of_fields);
            all.retain(|(proposal, _)| verifier.test(&proposal.model).is_some());
            Some(all).filter(|all| !all.is_empty())
        };
        let of_addresses = standing(false).or_else(|| standing(true)).unwrap_or_default();
        // Only now is it known that so large an offset leads to no write far outside the buffer.
        for operand in
            BTreeSet::from_iter(of_addresses.iter().filter_map(|(_, shortened)| *shortened))
        {
            let offset = Parameter::Offset(operand);
            verifier
                .draw(offset.set(subject, enlarged, offset.get(enlarged) + FAR), &shapes.recipe)?;
        }
        proposals.extend(of_addresses.into_iter().map(|(proposal, _)| proposal));
    }
    if !found.say(verifier.cause(proposals, "")?.map(Finding::Cause)) {
        let findings = observe(experiments, verifier, spec, &case, &seen.wrong)?;
        found.say(findings);
    }
    found.say(places::unused_grid(subject, &case, &seen.wrong).map(Finding::How));
    Ok(())
}

/// What further launches show of a case that no fault has predicted so far. A scan of a sum's columns can still find one.
fn observe(
    experiments: &mut Experiments<'_>,
    verifier: &Verifier<'_, '_>,
    spec: &Spec,
    case: &Case,
    wrong: &[Difference],
) -> Result<Vec<Finding>, Stop> {
    let subject = experiments.subject;
    if let Some(previous) = Previous::of(experiments, case)? {
        return Ok(vec![previous.finding()]);
    }
    let mut how = match places::origins(subject, spec, case, wrong) {
        None => memory::overread(experiments, case)?,
        origins => origins,
    };
    if subject.op.is_product() && subject.elements(&case.shape) <= MAX_SCANNED {
        let columns = Columns::of(experiments, case)?;
        let subgroup = subject
            .characteristics
            .subgroup
            .map(|size| (size as usize, subject.characteristics.workgroup));
        if let Some(cause) = verifier.cause(
            columns.proposals(subject, subgroup, verifier.longest(|shape| subject.cols(shape))),
            "",
        )? {
            return Ok(vec![Finding::Cause(cause)]);
        }
        how = how.or(columns.observation(subject.extents(DST, &case.shape)[1..] == [1; 3]));
    }
    Ok(Vec::from_iter(how.map(Finding::How)))
}

/// Shapes that are smaller than this one in one way each, the smallest first.
pub(crate) fn smaller_shapes(subject: &BuiltSubject<'_>, shape: Shape) -> Vec<Shape> {
    let of = |parameter: Parameter| {
        let own = parameter.get(shape);
        [0, own / 2, own - own / 8, own.saturating_sub(1)]
            .map(|value| parameter.set(subject, shape, value))
    };
    let size = |shape: &Shape| {
        (subject.elements(shape) * shape.own.iter().product::<usize>(), shape.slack)
    };
    let mut shapes = Vec::from_iter(BTreeSet::from_iter(Parameter::all(subject).flat_map(of)));
    shapes.retain(|smaller| {
        size(smaller) < size(&shape) && subject.admit(smaller, Budget::Modest).is_ok()
    });
    shapes.sort_by_key(size);
    shapes
}

/// Explains writes outside the output, and changed inputs.
pub(super) fn stray_writes(
    experiments: &mut Experiments<'_>,
    planned: &[Planned],
    is_alone: bool,
    found: &mut Diagnosis,
) -> Result<(), Stop> {
    let Some((mut shapes, smallest)) = smallest(experiments, Symptom::StrayWrite, planned)? else {
        return Ok(());
    };
    let enlarged = shapes.enlarge(smallest)?;
    if is_alone {
        found.case = shapes.case(smallest)?;
        let planned: Vec<_> = planned.iter().map(|(shape, _)| *shape).collect();
        found.say(shapes.conditions(smallest, enlarged, &planned)?.map(Finding::When));
    }
    found.say(strays::reach(&mut shapes, smallest, enlarged)?.map(Finding::How));
    Ok(())
}
