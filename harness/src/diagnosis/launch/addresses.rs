//! Offsets, strides and indices that a kernel gets wrong.
//!
//! A guess is a fault in how one operand, or one field of it, is addressed. It stands only if the
//! reference, given what lies at those addresses, predicts every output of several launches.

use qconform_reference::Output;
use xxhash_rust::xxh3::xxh3_64;

use super::address_fault::{AddressFault, Addressed};
use super::memory::surroundings;
use super::parameter::Parameter;
use super::shapes::Shapes;
use crate::case::{Case, DST, Holds, SRC, Shape};
use crate::job::{Item, Reorder};
use crate::op::{Difference, Yields};
use crate::stop::Stop;
use crate::subject::{BuiltSubject, Images, Plane, Region, View};

/// Added to an offset, in items, to tell apart the faults that shorten it.
const FAR: usize = 132;

/// One launch, with all its buffers.
struct Sample {
    case: Case,
    images: Images,
    output: Vec<u8>,
    wrong: Vec<Difference>,
}

/// The `cause`, if one fault explains the smallest failing shape, a larger one and their neighbours.
pub(super) fn find(
    shapes: &mut Shapes<'_, '_>,
    smallest: Shape,
    enlarged: Shape,
) -> Result<Option<String>, Stop> {
    let subject = shapes.experiments.subject;
    let is_raised = |parameter: &Parameter| {
        parameter.get(smallest) > parameter.get(parameter.set(subject, smallest, 0))
    };
    let raised = |by| {
        Parameter::all(subject).filter(is_raised).fold(enlarged, |shape, parameter| {
            parameter.set(subject, shape, parameter.get(shape) + by)
        })
    };
    let mut samples = Vec::new();
    let wide = Some(shapes.widen(enlarged)).filter(|&wide| wide != enlarged);
    for shape in [smallest, enlarged, raised(1), raised(2)].into_iter().chain(wide) {
        if subject.layout(&shape).is_ok() {
            samples.push(Sample::of(shapes, shape)?);
        }
    }
    let explains = |predict: &dyn Fn(&Sample) -> Option<usize>| {
        samples
            .iter()
            .try_fold(0, |shown, sample| Some(shown + predict(sample)?))
            .is_some_and(|shown| shown >= 4)
    };

    let fields = (0..subject.scheme.fields.len())
        .filter(|_| subject.scheme.fields.len() > 1 && subject.op.decodes());
    let parts = fields.flat_map(|field| [SRC, DST].map(|operand| Addressed(operand, Some(field))));
    for addressed in subject
        .constraints
        .operands()
        .into_iter()
        .map(|operand| Addressed(operand, None))
        .chain(parts)
    {
        let Some(view) = samples.get(1).and_then(|sample| sample.view(subject, addressed)) else {
            continue;
        };
        let fits =
            |fault: &AddressFault| explains(&|sample| sample.under(subject, addressed, *fault));
        let mut found = AddressFault::all(subject, &view).find(fits);
        let offset = Parameter::Offset(addressed.0);
        let far = offset.set(subject, enlarged, offset.get(enlarged) + FAR);
        // Only now is it known that so large an offset leads to no write far outside the buffer.
        if found.is_some_and(AddressFault::shortens_offset) && subject.layout(&far).is_ok() {
            let far = Sample::of(shapes, far)?;
            found = AddressFault::all(subject, &view)
                .find(|fault| far.under(subject, addressed, *fault).is_some() && fits(fault));
        }
        if let Some(fault) = found {
            return Ok(Some(format!("cause: {}", fault.words(subject, addressed, &view))));
        }
    }
    for (of, name, verb) in [(SRC, "src", "read"), (DST, "dst", "written")] {
        let fields = 0..subject.scheme.fields.len();
        let mut choices = [None].into_iter().chain(fields.map(Some));
        let fits = |only: &Option<usize>| {
            explains(&|sample| sample.untransposed(subject, Addressed(of, *only)))
        };
        if let Some(only) = choices.find(fits) {
            let field = only
                .map_or(String::new(), |field| format!(".{}", subject.scheme.fields[field].name));
            return Ok(Some(format!(
                "cause: {name}{field} is {verb} as if it were not transposed"
            )));
        }
    }
    let found = subject.op.misreadings().iter().find(|(misread, _)| {
        explains(&|sample| {
            let mut case = sample.case.clone();
            misread(&mut case, subject.scheme.block_len);
            sample.shown_by(subject, &case, &sample.output, &[])
        })
    });
    Ok(found.map(|(_, words)| format!("cause: {words}")))
}

impl Sample {
    fn of(shapes: &mut Shapes<'_, '_>, shape: Shape) -> Result<Self, Stop> {
        let (subject, case) = (shapes.experiments.subject, shapes.case(shape)?);
        // NaNs from the guards would leave nothing to go by. Bytes from 0x38 to 0x3f make ordinary
        // numbers, and must vary, or any two addresses in a guard would give the same.
        let ordinary = |at: usize| 0x38 | (xxh3_64(&(at as u64).to_le_bytes()) as u8 & 7);
        let images = shapes.experiments.edited(&case, |layout, buffers| {
            let holds =
                |region: &Region| region.item.operand().map(|operand| subject.spec(operand).holds);
            let has_numbers = |region: &&Region| {
                !region.item.is_written() && holds(region).is_some_and(|holds| !holds.is_index())
            };
            for region in layout.regions.iter().filter(has_numbers) {
                for stretch in surroundings(layout, region).into_iter().flat_map(|side| side.1) {
                    let promised = region.view.end()..region.view.end() + region.padding;
                    stretch
                        .filter(|at| !promised.contains(at))
                        .for_each(|at| buffers[region.buffer][at] = ordinary(at));
                }
            }
            // The words before indices vary too, and each must name a row.
            for region in layout.regions.iter().filter(|one| holds(one) == Some(Holds::Indices)) {
                let before = surroundings(layout, region).into_iter().flat_map(|side| side.1);
                for at in before
                    .flatten()
                    .filter(|at| at % subject.index_bytes == 0 && at + 4 <= region.view.offset)
                {
                    let id = (xxh3_64(&(at as u64).to_le_bytes()) % shape.rows as u64) as u32;
                    buffers[region.buffer][at..at + 4].copy_from_slice(&id.to_le_bytes());
                }
            }
        })?;
        let output = subject.output_of(&images.layout, &images.after);
        Ok(Self { wrong: subject.mismatches(&case, &output), case, images, output })
    }

    /// The view that a fault of the addressed starts from.
    fn view(&self, subject: &BuiltSubject<'_>, addressed: Addressed) -> Option<View> {
        let holds = |region: &&Region| match (&region.item, addressed) {
            (Item::Operand(operand), Addressed(wanted, field)) => {
                *operand == wanted && (field.is_none() || wanted == SRC)
            }
            (Item::Plane { of, field, steps }, Addressed(wanted, only)) => {
                *of == wanted && steps.is_empty() && only.is_none_or(|only| only == *field)
            }
            (item, Addressed(wanted, field)) => {
                item.operand() == Some(wanted)
                    && field.is_none()
                    && subject.yields() == Yields::Groups
            }
        };
        self.images.layout.regions.iter().find(holds).map(|region| region.view)
    }

    /// How many wrong outputs a fault predicts; `None` if it gets any output wrong.
    fn under(
        &self,
        subject: &BuiltSubject<'_>,
        Addressed(operand, only): Addressed,
        fault: AddressFault,
    ) -> Option<usize> {
        let mut layout = self.images.layout.clone();
        let mut case = self.case.clone();
        let mut unknown = vec![false; case.shape.blocks()];
        for region in
            layout.regions.iter_mut().filter(|region| region.item.operand() == Some(operand))
        {
            let (view, shift) =
                fault.apply(region.view, |other| self.view(subject, Addressed(other, None)))?;
            let buffer = &self.images.before[region.buffer];
            let items = addresses(view).map(|at| {
                at.checked_add_signed(shift).and_then(|at| buffer.get(at..at + view.item))
            });
            let scheme = subject.scheme;
            let fields = match &region.item {
                Item::Plane { field, .. } if only.is_some_and(|only| only != *field) => continue,
                Item::Plane { steps, .. } if !steps.is_empty() => return None,
                _ if operand == DST => {
                    region.view = View { offset: view.offset.checked_add_signed(shift)?, ..view };
                    let is_apart = region
                        .view
                        .runs()
                        .zip(region.view.runs().skip(1))
                        .all(|(run, next)| run.end <= next.start);
                    if !is_apart || region.view.end() > buffer.len() {
                        return None;
                    }
                    continue;
                }
                _ if matches!(subject.spec(operand).holds, Holds::Experts | Holds::Addends) => {
                    return None;
                }
                Item::Operand(_) if subject.spec(operand).holds == Holds::Values => {
                    let bytes = items.collect::<Option<Vec<_>>>()?.concat();
                    case.get_mut::<u8>(operand)[..bytes.len()].copy_from_slice(&bytes);
                    continue;
                }
                _ if subject.spec(operand).holds == Holds::Values => return None,
                _ if subject.spec(operand).holds == Holds::Mask => {
                    let number = |item: Option<&[u8]>| {
                        Some(Output::F16.to_f64(Output::F16.read(item?, 0)) as f32)
                    };
                    case.set(operand, items.map(number).collect::<Option<_>>()?);
                    continue;
                }
                _ if subject.spec(operand).holds == Holds::Activations => {
                    let number = |item: Option<&[u8]>| {
                        let kind = subject
                            .activation_type()
                            .filter(|_| region.item == Item::Operand(operand))?;
                        Some(kind.to_f64(kind.read(item?, 0)) as f32)
                    };
                    case.set(operand, items.map(number).collect::<Option<_>>()?);
                    continue;
                }
                _ if subject.spec(operand).holds == Holds::Indices => {
                    // Every word in and around the indices names a row. A fault that reads anything else
                    // would predict next to nothing, and so fit any fault.
                    let id = |item: Option<&[u8]>| {
                        let id = Output::I32.read(item?, 0);
                        ((id as usize) < case.shape.rows).then_some(id.cast_signed())
                    };
                    case.set(operand, items.map(id).collect::<Option<_>>()?);
                    continue;
                }
                Item::Plane { field, .. } => vec![(*field, 0)],
                _ => subject
                    .storage
                    .field_offsets
                    .iter()
                    .copied()
                    .enumerate()
                    .filter(|(field, _)| only.is_none_or(|only| only == *field))
                    .collect(),
            };
            for ((block, item), unknown) in
                case.blocks.chunks_mut(scheme.block_bytes).zip(items).zip(&mut unknown)
            {
                *unknown |= item.is_none();
                for (item, &(field, at)) in
                    item.into_iter().flat_map(|item| fields.iter().map(move |field| (item, field)))
                {
                    let field = &scheme.fields[field];
                    block[field.bytes()].copy_from_slice(&item[at..at + field.size]);
                }
            }
        }
        self.shown_by(subject, &case, &subject.output_of(&layout, &self.images.after), &unknown)
    }

    /// As [`Self::under`], for planes that the kernel takes to be in block order.
    fn untransposed(
        &self,
        subject: &BuiltSubject<'_>,
        Addressed(operand, only): Addressed,
    ) -> Option<usize> {
        let mut layout = self.images.layout.clone();
        let mut case = self.case.clone();
        for region in &mut layout.regions {
            if let Item::Plane { of, field, steps } = &mut region.item
                && *of == operand
                && only.is_none_or(|only| only == *field)
            {
                steps.retain(|step| !matches!(step, Reorder::Transpose { .. }));
                if operand == SRC {
                    let plane = Plane {
                        scheme: subject.scheme,
                        field: *field,
                        steps,
                        shape: &self.case.shape,
                    };
                    plane.join(
                        region.view.gather(&self.images.before[region.buffer]),
                        &mut case.blocks,
                    );
                }
            }
        }
        self.shown_by(subject, &case, &subject.output_of(&layout, &self.images.after), &[])
    }

    /// How many of the wrong outputs are right for `case`; `None` if any output is wrong for it.
    fn shown_by(
        &self,
        subject: &BuiltSubject<'_>,
        case: &Case,
        output: &[u8],
        unknown: &[bool],
    ) -> Option<usize> {
        // A guess that changes nothing explains nothing, however near the wrong outputs are.
        if *case == self.case && output == self.output && !unknown.contains(&true) {
            return self.wrong.is_empty().then_some(0);
        }
        // Nothing is known of a row outside the source, but the other rows can still refute a guess.
        let mut inside = case.clone();
        if let Some(indices) = subject.op.holding(Holds::Indices) {
            inside
                .get_mut::<u32>(indices)
                .iter_mut()
                .filter(|id| **id as usize >= case.shape.rows)
                .for_each(|id| *id = 0);
        }
        let cols = case.shape.row_blocks * subject.scheme.block_len;
        let span = if subject.yields() == Yields::Sums { case.shape.row_blocks } else { 1 };
        let is_unknown = |one: &Difference| {
            let mut blocks =
                unknown.iter().skip(one.source / subject.positions() / span * span).take(span);
            blocks.any(|&unknown| unknown)
                || subject.op.source_row(case, one.index / cols).is_none()
        };
        let (mut is_refuted, mut unshown) = (false, 0);
        subject.compare(&inside, output, |one| {
            let number = |bits| subject.output.to_f64(bits);
            // Sums of bytes that were not made for it round.
            let is_near = subject.yields() == Yields::Sums
                && subject.paths.is_none()
                && (number(one.actual) / number(one.expected) - 1.0).abs() < 1e-3;
            // Where one output comes from many blocks, one that is not known leaves nothing to go by.
            is_refuted |= !subject.op.decodes() && unknown.contains(&true);
            let is_blind = one.finding == qconform_reference::Finding::Unjudged || is_unknown(&one);
            is_refuted |= subject.is_wrong(&one) && !is_near && !is_blind;
            unshown += usize::from(
                is_blind
                    && self.wrong.binary_search_by_key(&one.index, |wrong| wrong.index).is_ok(),
            );
        });
        (!is_refuted).then_some(self.wrong.len() - unshown)
    }
}

/// Where each item starts, in order.
fn addresses(view: View) -> impl Iterator<Item = usize> {
    (0..view.extents.iter().product()).map(move |mut index: usize| {
        let mut at = view.offset;
        for (extent, stride) in view.extents.into_iter().zip(view.strides) {
            at += index % extent * stride;
            index /= extent;
        }
        at
    })
}
