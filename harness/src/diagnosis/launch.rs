//! Faults that depend on the launch: on its shape, on addresses, or on memory that is not the input.

mod address_fault;
mod addresses;
mod dependence;
pub(super) mod memory;
mod misplaced;
mod observe;
mod pairing;
mod parameter;
mod pattern;
mod places;
mod shapes;
mod stages;
mod strays;
pub(super) mod sums;

use std::collections::BTreeSet;

pub(super) use self::addresses::other_schemes;
pub(super) use self::parameter::Parameter;
pub(super) use self::shapes::{Shapes, Symptom};
use super::block::Spec;
use super::experiments::Experiments;
use super::finding::Finding;
use super::sample::Sample;
use super::verifier::Verifier;
use super::{Diagnosis, encoding, models};
use crate::case::Shape;
use crate::op::{Budget, Capacity, Recipe};
use crate::stop::Stop;
use crate::subject::{BuiltSubject, Poison};

/// Added to an offset, in items, to tell apart the faults that shorten it.
const FAR: usize = 132;
/// How many further launches, of the kinds of input that failed, must agree on where the wrong outputs lie.
const KINDS: usize = 6;
/// How many of the first failing shapes are tried with fresh values, and how many of the later ones.
const STARTS: usize = 4;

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
    let later = planned
        .iter()
        .skip(STARTS)
        .step_by(planned.len() / STARTS + 1)
        .filter(|_| !experiments.is_slow());
    for (shape, recipe) in Vec::from_iter(planned.iter().take(STARTS).chain(later).cloned()) {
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
        if !found.say(verifier.cause(own_faults(), "")?.map(Finding::Cause)) {
            found.say(if subject.encodes() {
                encoding::findings(subject, verifier)
            } else {
                Vec::new()
            });
            let stage = stages::first_wrong(experiments, &found.case)?;
            found.say(stage.map(Finding::How));
        }
        return Ok(());
    };
    found.case = shapes.case(smallest)?;
    let enlarged = shapes.enlarge(smallest)?;
    // A place that other blocks do not confirm depends on the data, and not on the launch.
    let [(case, seen), (other_case, other_seen)] = shapes.launch_two_draws(enlarged)?;
    let mut all_wrong = other_seen.wrong.clone();
    let mut kinds = BTreeSet::new();
    let recipes =
        planned.iter().map(|(_, recipe)| recipe).filter(|recipe| kinds.insert(recipe.general_name));
    let further = if shapes.is_large(enlarged) || shapes.experiments.is_slow() { 0 } else { KINDS };
    for (turn, recipe) in (2..).zip(Vec::from_iter(recipes).into_iter().cycle().take(further)) {
        let case = shapes.experiments.case(enlarged, recipe.clone(), turn)?;
        all_wrong.extend(shapes.experiments.run(&case, Poison::Nan)?.wrong);
    }
    let is_confirmed = |place: &String| {
        [&other_seen.wrong, &all_wrong]
            .iter()
            .all(|wrong| places::spread(subject, spec, &other_case, wrong).as_ref() == Some(place))
    };
    let place = places::spread(subject, spec, &case, &seen.wrong).filter(is_confirmed);
    found.say(place.map(Finding::Where));
    verifier.add(found.case.clone())?;
    verifier.draw_around(smallest, &shapes.recipe)?;
    let failing =
        Vec::from_iter(planned.iter().map(|(shape, _)| *shape).chain(verifier.failing_shapes()));
    let needs_shape =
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
    let launches = [(case, seen), (other_case, other_seen)];
    if !found.say(verifier.cause(proposals, "")?.map(Finding::Cause)) {
        let failure = observe::Failure { smallest, launches: &launches, planned, needs_shape };
        found.say(observe::findings(&mut shapes, verifier, &failure)?);
    }
    let [(case, seen), _] = &launches;
    found.say(places::unused_grid(subject, case, &seen.wrong).map(Finding::How));
    Ok(())
}

/// Whether a product's weights meet the wrong activations, which single blocks show as misread weights.
pub(super) fn has_wrong_pairs(
    experiments: &mut Experiments<'_>,
    verifier: &Verifier<'_, '_>,
) -> Result<bool, Stop> {
    let subject = experiments.subject;
    if !subject.op.is_product() || experiments.is_slow() {
        return Ok(false);
    }
    let case = experiments.case(pairing::tall(subject, Shape::matrix(1, 1)), Recipe::spare(), 0)?;
    let pairs = pairing::Pairing::of(experiments, &case)?;
    Ok(pairs.and_then(|pairs| verifier.test(&pairs.proposal(subject)?.model)).is_some())
}

/// What stays the same in a failure whose wrong values change from run to run.
pub(super) fn despite_races(
    experiments: &mut Experiments<'_>,
    planned: &[Planned],
) -> Result<Vec<Finding>, Stop> {
    let (subject, unwritten) = (experiments.subject, misplaced::unwritten(experiments, planned)?);
    if !unwritten.is_empty() || experiments.is_slow() {
        return Ok(unwritten);
    }
    let Some((mut shapes, smallest)) = smallest(experiments, Symptom::WrongOutput, planned)? else {
        return Ok(Vec::new());
    };
    let enlarged = shapes.enlarge(smallest)?;
    let launches = shapes.launch_two_draws(enlarged)?;
    Ok(Vec::from_iter(misplaced::held(subject, &launches)?.map(Finding::How)))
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
