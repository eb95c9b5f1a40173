//! Offsets, strides and indices that a subject gets wrong.
//!
//! A fault lies in how one operand, or one field of it, is addressed. Its model gives the reference what
//! lies at those addresses.

use qconform_reference::internal::{Precision, Terms};
use qconform_reference::{Output, Scheme, fast, schemes};

use super::address_fault::{AddressFault, Addressed};
use crate::case::{DST, Holds, Operand, SRC, Var};
use crate::diagnosis::models::{self, Prediction};
use crate::diagnosis::sample::Sample;
use crate::diagnosis::verifier::{Proposal, Tally, Verifier};
use crate::job::{Item, Reorder};
use crate::op::{Contract, Yields};
use crate::subject::{BuiltSubject, Plane, Region, View};

/// Those of whole operands, or else of single fields. Each comes with the operand whose offset it shortens, if it does. `sample` is any launch.
pub(super) fn proposals<'m>(
    subject: &'m BuiltSubject<'_>,
    sample: &Sample,
    verifier: &Verifier<'_, '_>,
    of_fields: bool,
) -> Vec<(Proposal<'m>, Option<Operand>)> {
    let fields = (0..subject.scheme.fields.len()).filter(|_| subject.scheme.fields.len() > 1);
    let parts = fields.flat_map(|field| [SRC, DST].map(|operand| Addressed(operand, Some(field))));
    let wholes = subject.constraints.operands().into_iter().map(|operand| Addressed(operand, None));
    let mut all = Vec::new();
    for addressed @ Addressed(operand, _) in
        wholes.filter(|_| !of_fields).chain(parts.filter(|_| of_fields && subject.op.decodes()))
    {
        let Some(view) = sample.view(subject, addressed) else { continue };
        // A group that is larger than any launch is no group.
        let is_tested = |fault: &AddressFault| match *fault {
            AddressFault::Grouped(d, by) => {
                by < verifier.longest(|shape| subject.items(operand, shape)[d])
            }
            _ => true,
        };
        for fault in AddressFault::all(subject, &view).filter(is_tested) {
            let (claim, model) =
                (fault.words(subject, addressed, &view), move |sample: &Sample| {
                    sample.under(subject, addressed, fault)
                });
            all.push((
                Proposal { claim, model: Box::new(model) },
                fault.shortens_offset().then_some(operand),
            ));
        }
    }
    for (operand, verb) in [(SRC, "read"), (DST, "written")] {
        for field in [None]
            .into_iter()
            .chain((0..subject.scheme.fields.len()).map(Some))
            .filter(|field| field.is_some() == of_fields)
        {
            let only = field
                .map_or(String::new(), |field| format!(".{}", subject.scheme.fields[field].name));
            let model =
                move |sample: &Sample| sample.untransposed(subject, Addressed(operand, field));
            all.push((
                Proposal {
                    claim: format!("{operand}{only} is {verb} without being transposed"),
                    model: Box::new(model),
                },
                None,
            ));
        }
    }
    all
}

/// The faults of a subject that takes its blocks for those of another scheme.
pub(in crate::diagnosis) fn other_schemes(contract: &Contract) -> Vec<Proposal<'_>> {
    let own = contract.scheme;
    let proposal = |(other, has_own_stride): (&'static Scheme, bool)| {
        let terms = Terms::of(other, Precision::F32);
        let model = models::weights(contract, move |sample, block, at| {
            let regions = &sample.images.layout.regions;
            let Some(Region { view, buffer, .. }) =
                regions.iter().find(|region| region.item == Item::Operand(SRC))
            else {
                return Prediction::Unknown;
            };
            // Where no stride is told, a subject counts from the first block of all.
            let first = if contract.constraints.mentions(Var::Stride(SRC, 1)) {
                block - block % view.extents[0]
            } else {
                0
            };
            let (first, element) = if has_own_stride {
                (block, at)
            } else {
                (first, (block - first) * own.block_len + at)
            };
            let start = address(*view, first, |_, index| index)
                + element / other.block_len * other.block_bytes;
            match sample.images.before[*buffer].get(start..start + other.block_bytes) {
                Some(bytes) if other.is_judged(bytes) => {
                    let value = other.element(bytes, element % other.block_len).into();
                    Prediction::Is { value, size: terms.stored_size(bytes) }
                }
                _ => Prediction::Unknown,
            }
        });
        let stride = if has_own_stride { ", at the stride of their own scheme" } else { "" };
        Proposal {
            claim: format!("the blocks are decoded as {other}, not as {own}{stride}"),
            model,
        }
    };
    let is_possible =
        contract.op.decodes() && matches!(contract.yields(), Yields::Elements | Yields::Sums);
    let others = schemes()
        .iter()
        .copied()
        .filter(|other| is_possible && *other != own && other.is_quantised() == own.is_quantised());
    let ways = others.flat_map(|other| [(other, false), (other, true)]);
    ways.filter(|(other, has_own_stride)| {
        !has_own_stride
            || (other.block_len == own.block_len && other.block_bytes != own.block_bytes)
    })
    .map(proposal)
    .collect()
}

impl Sample {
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

    /// How a fault fares.
    fn under(
        &self,
        subject: &BuiltSubject<'_>,
        Addressed(operand, only): Addressed,
        fault: AddressFault,
    ) -> Option<Tally> {
        let mut layout = self.images.layout.clone();
        let mut case = self.case.clone();
        let mut unknown = vec![false; case.shape.blocks()];
        for region in
            layout.regions.iter_mut().filter(|region| region.item.operand() == Some(operand))
        {
            let (view, shift) =
                fault.apply(region.view, |other| self.view(subject, Addressed(other, None)))?;
            let buffer = &self.images.before[region.buffer];
            let items = addresses(view, fault).map(|at| {
                at.checked_add_signed(shift).and_then(|at| buffer.get(at..at + view.item))
            });
            let scheme = subject.scheme;
            let fields = match &region.item {
                Item::Plane { field, .. } if only.is_some_and(|only| only != *field) => continue,
                Item::Plane { steps, .. } if !steps.is_empty() => return None,
                _ if operand == DST
                    && matches!(fault, AddressFault::Grouped(..) | AddressFault::Wrapped(..)) =>
                {
                    return None;
                }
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
                _ if subject.spec(operand).holds == Holds::Addends => {
                    case.set(
                        operand,
                        items
                            .map(|item| Some(Output::F32.read(item?, 0)))
                            .collect::<Option<_>>()?,
                    );
                    continue;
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
                Item::Operand(_) if subject.spec(operand).holds == Holds::Activations => {
                    let blocks = items.collect::<Option<Vec<_>>>()?.concat();
                    fast::decode(subject.activations, &blocks, case.get_mut(operand));
                    case.get::<f32>(operand).iter().all(|x| x.is_finite()).then_some(())?;
                    continue;
                }
                _ if subject.spec(operand).holds == Holds::Activations => return None,
                _ if let Some(bound) = subject.spec(operand).holds.bound(&case.shape) => {
                    // Every word in and around the indices names a row. A fault that reads anything else
                    // would predict next to nothing, and so fit any fault.
                    let id = |item: Option<&[u8]>| {
                        let id = Output::I32.read(item?, 0);
                        ((id as usize) < bound).then_some(id.cast_signed())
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
        models::under_inputs(
            subject,
            self,
            case,
            &subject.output_of(&layout, &self.images.after),
            &unknown,
        )
    }

    /// As [`Self::under`], for planes that the kernel takes to be in block order.
    fn untransposed(
        &self,
        subject: &BuiltSubject<'_>,
        Addressed(operand, only): Addressed,
    ) -> Option<Tally> {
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
        models::under_inputs(
            subject,
            self,
            case,
            &subject.output_of(&layout, &self.images.after),
            &[],
        )
    }
}

/// Where each item starts, in order.
fn addresses(view: View, fault: AddressFault) -> impl Iterator<Item = usize> {
    (0..view.extents.iter().product())
        .map(move |item| address(view, item, |d, index| fault.index(d, index)))
}

/// Where an item starts, if `used` gives the index that is used in place of one along a dimension.
fn address(view: View, mut item: usize, used: impl Fn(usize, usize) -> usize) -> usize {
    let mut at = view.offset;
    for (d, (extent, stride)) in view.extents.into_iter().zip(view.strides).enumerate() {
        at += used(d, item % extent) * stride;
        item /= extent;
    }
    at
}
