//! Faults that depend on the launch: on its shape, on addresses, or on memory that is not the input.

mod address_fault;
mod addresses;
pub(super) mod memory;
mod parameter;
mod places;
mod shapes;
mod strays;
pub(super) mod sums;

use self::memory::Previous;
pub(super) use self::shapes::{Shapes, Symptom};
use super::Diagnosis;
use super::block::Spec;
use super::experiments::Experiments;
use crate::case::Shape;
use crate::op::Recipe;
use crate::stop::Stop;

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
    spec: &Spec,
    planned: &[Planned],
    found: &mut Diagnosis,
) -> Result<(), Stop> {
    let subject = experiments.subject;
    let Some((mut shapes, smallest)) = smallest(experiments, Symptom::WrongOutput, planned)? else {
        return Ok(());
    };
    found.case = shapes.case(smallest)?;
    let enlarged = shapes.enlarge(smallest)?;
    let (case, seen) = shapes.launch(enlarged)?;
    // A place that other blocks do not confirm depends on the data, and not on the launch.
    let (other_case, other_seen) = shapes.launch_other_blocks(enlarged)?;
    let confirmed = places::spread(subject, spec, &other_case, &other_seen.wrong);
    found.say(
        places::spread(subject, spec, &case, &seen.wrong)
            .filter(|place| confirmed.as_ref() == Some(place)),
    );
    let planned: Vec<_> = planned.iter().map(|(shape, _)| *shape).collect();
    found.say(shapes.conditions(smallest, enlarged, &planned)?);

    if !shapes.is_large(enlarged) && found.say(addresses::find(&mut shapes, smallest, enlarged)?) {
        return Ok(());
    }
    let previous = Previous::of(experiments, &case)?;
    if previous == Some(Previous::Kept) {
        found.say(places::unused_grid(subject, &case, &seen.wrong));
    }
    let _is_explained = found.say(previous.map(Previous::sentence))
        || found.say(places::origins(subject, spec, &case, &seen.wrong))
        || found.say(memory::overread(experiments, &case)?)
        || found.say(sums::columns(experiments, &case)?)
        // The larger row may be too long to scan.
        || (smallest.row_blocks < enlarged.row_blocks && found.say(sums::columns(experiments, &found.case)?));
    Ok(())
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
        found.say(shapes.conditions(smallest, enlarged, &planned)?);
    }
    found.say(strays::cause(&mut shapes, smallest, enlarged)?);
    Ok(())
}
