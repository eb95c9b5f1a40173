//! Offsets, strides and indices that a kernel gets wrong.
//!
//! A guess is a slip in how one tensor, or one field of it, is addressed. It stands only if the
//! reference, given what lies at those addresses, predicts every output of several launches.

use qconform_reference::Output;
use xxhash_rust::xxh3::xxh3_64;

use super::address_fault::{AddressFault, Addressed};
use super::knob::Knob;
use super::memory::surroundings;
use super::shapes::Shapes;
use crate::check::case::Case;
use crate::check::compare::Difference;
use crate::check::layout::Region;
use crate::check::packing::Plane;
use crate::check::rig::{Rig, Stop};
use crate::check::shape::Shape;
use crate::check::view::View;
use crate::diagnosis::lab::Images;
use crate::job::{Item, Op, Reorder, Tensor};

/// Added to an offset, in items, to tell apart the slips that shorten it.
const FAR: usize = 132;

/// One launch, with all its buffers.
struct Exhibit {
    case: Case,
    images: Images,
    output: Vec<u8>,
    wrong: Vec<Difference>,
}

/// The `cause`, if one slip explains the smallest failing shape, a larger one and their neighbours.
pub(super) fn find(
    shapes: &mut Shapes<'_, '_>,
    smallest: Shape,
    enlarged: Shape,
) -> Result<Option<String>, Stop> {
    let rig = shapes.lab.rig;
    let is_raised = |knob: &Knob| knob.get(smallest) > knob.get(knob.set(rig, smallest, 0));
    let raised = |by| {
        Knob::all()
            .filter(is_raised)
            .fold(enlarged, |shape, knob| knob.set(rig, shape, knob.get(shape) + by))
    };
    let mut exhibits = Vec::new();
    let wide = Some(shapes.widen(enlarged)).filter(|&wide| wide != enlarged);
    for shape in [smallest, enlarged, raised(1), raised(2)].into_iter().chain(wide) {
        if rig.layout(&shape).is_ok() {
            exhibits.push(Exhibit::of(shapes, shape)?);
        }
    }
    let explains = |predict: &dyn Fn(&Exhibit) -> Option<usize>| {
        exhibits
            .iter()
            .try_fold(0, |shown, exhibit| Some(shown + predict(exhibit)?))
            .is_some_and(|shown| shown >= 4)
    };

    let fields = (0..rig.job.scheme.fields.len()).filter(|_| rig.job.scheme.fields.len() > 1);
    let parts = fields
        .flat_map(|field| [Tensor::Src, Tensor::Dst].map(|tensor| Addressed(tensor, Some(field))));
    for target in Tensor::ALL.map(|tensor| Addressed(tensor, None)).into_iter().chain(parts) {
        let Some(view) = exhibits.get(1).and_then(|exhibit| exhibit.view(rig, target)) else {
            continue;
        };
        let fits = |slip: &AddressFault| explains(&|exhibit| exhibit.under(rig, target, *slip));
        let mut found = AddressFault::all(rig, &view).find(fits);
        let offset = Knob::Offset(target.0);
        let far = offset.set(rig, enlarged, offset.get(enlarged) + FAR);
        // Only now is it known that so large an offset leads to no write far outside the buffer.
        if found.is_some_and(AddressFault::shortens_offset) && rig.layout(&far).is_ok() {
            let far = Exhibit::of(shapes, far)?;
            found = AddressFault::all(rig, &view)
                .find(|slip| far.under(rig, target, *slip).is_some() && fits(slip));
        }
        if let Some(slip) = found {
            return Ok(Some(format!("cause: {}", slip.words(rig, target, &view))));
        }
    }
    for (of, name, verb) in [(Tensor::Src, "src", "read"), (Tensor::Dst, "dst", "written")] {
        let fields = 0..rig.job.scheme.fields.len();
        let mut choices = [None].into_iter().chain(fields.map(Some));
        let fits = |only: &Option<usize>| {
            explains(&|exhibit| exhibit.untransposed(rig, Addressed(of, *only)))
        };
        if let Some(only) = choices.find(fits) {
            let field = only
                .map_or(String::new(), |field| format!(".{}", rig.job.scheme.fields[field].name));
            return Ok(Some(format!(
                "cause: {name}{field} is {verb} as if it were not transposed"
            )));
        }
    }
    let mut confusions = confusions(rig).into_iter();
    let found = confusions.find(|(confuse, _)| {
        explains(&|exhibit| {
            let mut case = exhibit.case.clone();
            confuse(&mut case, rig.job.scheme.block_len);
            exhibit.shown_by(rig, &case, &exhibit.output, &[])
        })
    });
    Ok(found.map(|(_, words)| format!("cause: {words}")))
}

/// Slips that are not about addresses, as changes to a case.
type Confusion = (fn(&mut Case, usize), &'static str);

fn confusions(rig: &Rig<'_>) -> Vec<Confusion> {
    match rig.job.op {
        Op::GetRows => vec![
            (
                |case, _| {
                    // Behind `ids` lie zeros.
                    case.shape.ids = [case.shape.ids[0], case.shape.ne2, case.shape.ne3];
                    case.ids.resize(case.shape.ids.iter().product(), 0);
                },
                "ids is not broadcast: a batch's index is not taken modulo the extent of ids",
            ),
            (
                |case, _| {
                    let Shape { ne2, ne3, ids: [n0, n1, n2], .. } = case.shape;
                    let id = |at: usize| {
                        let (i2, i3) = (at / n0 % ne2 / (ne2 / n1), at / n0 / ne2 / (ne3 / n2));
                        case.ids.get(at % n0 + n0 * (i2 + n1 * i3)).copied().unwrap_or(0)
                    };
                    case.ids = (0..n0 * ne2 * ne3).map(id).collect();
                    case.shape.ids = [n0, ne2, ne3];
                },
                "ids is broadcast by division: batch i takes batch i / (ne2 / ids.ne1) of ids, not i % ids.ne1",
            ),
            (
                |case, _| {
                    case.ids
                        .iter_mut()
                        .enumerate()
                        .for_each(|(at, id)| *id = (at % case.shape.ids[0]) as i32)
                },
                "ids is ignored: output row r is source row r",
            ),
            (|case, _| case.ids.iter_mut().for_each(|id| *id &= 0xff), "an index is cut to 8 bits"),
            (
                |case, _| case.ids.iter_mut().for_each(|id| *id += 1),
                "the row after the one that ids names is taken",
            ),
            (
                |case, _| case.ids.iter_mut().for_each(|id| *id -= 1),
                "the row before the one that ids names is taken",
            ),
        ],
        Op::MatVec => vec![(
            |case, block_len| {
                let rows = case.x.chunks_mut(case.shape.row_blocks * block_len);
                rows.for_each(|x| (block_len..x.len()).for_each(|at| x[at] = x[at % block_len]));
            },
            "x does not advance along the row: every block is multiplied by the first block's part of x",
        )],
        _ => Vec::new(),
    }
}

impl Exhibit {
    fn of(shapes: &mut Shapes<'_, '_>, shape: Shape) -> Result<Self, Stop> {
        let (rig, case) = (shapes.lab.rig, shapes.case(shape)?);
        // NaNs from the guards would leave nothing to go by. Bytes from 0x38 to 0x3f make ordinary
        // numbers, and must vary, or any two addresses in a guard would give the same.
        let ordinary = |at: usize| 0x38 | (xxh3_64(&(at as u64).to_le_bytes()) as u8 & 7);
        let images = shapes.lab.edited(&case, |layout, buffers| {
            let has_numbers =
                |region: &&Region| matches!(region.item.tensor(), Some(Tensor::Src | Tensor::X));
            for region in layout.regions.iter().filter(has_numbers) {
                for stretch in surroundings(layout, region).into_iter().flat_map(|side| side.1) {
                    let promised = region.view.end()..region.view.end() + region.padding;
                    stretch
                        .filter(|at| !promised.contains(at))
                        .for_each(|at| buffers[region.buffer][at] = ordinary(at));
                }
            }
            // The indices before `ids` vary too, and each must name a row.
            for region in layout.regions.iter().filter(|one| one.item == Item::Tensor(Tensor::Ids))
            {
                let before = surroundings(layout, region).into_iter().flat_map(|side| side.1);
                for at in before.flatten().filter(|at| at % 4 == 0 && at + 4 <= region.view.offset)
                {
                    let id = (xxh3_64(&(at as u64).to_le_bytes()) % shape.rows as u64) as u32;
                    buffers[region.buffer][at..at + 4].copy_from_slice(&id.to_le_bytes());
                }
            }
        })?;
        let output = images.output(rig, &images.layout, &case);
        Ok(Self { wrong: rig.mismatches(&case, &output), case, images, output })
    }

    /// The view that a slip of the target starts from.
    fn view(&self, rig: &Rig<'_>, target: Addressed) -> Option<View> {
        let holds = |region: &&Region| match (&region.item, target) {
            (Item::Tensor(tensor), Addressed(wanted, field)) => {
                *tensor == wanted && (field.is_none() || wanted == Tensor::Src)
            }
            (Item::Plane { of, field, steps }, Addressed(wanted, only)) => {
                *of == wanted && steps.is_empty() && only.is_none_or(|only| only == *field)
            }
            (item, Addressed(wanted, field)) => {
                item.tensor() == Some(wanted) && field.is_none() && rig.job.op == Op::Scales
            }
        };
        self.images.layout.regions.iter().find(holds).map(|region| region.view)
    }

    /// How many wrong outputs a slip predicts; `None` if it gets any output wrong.
    fn under(
        &self,
        rig: &Rig<'_>,
        Addressed(tensor, only): Addressed,
        slip: AddressFault,
    ) -> Option<usize> {
        let mut layout = self.images.layout.clone();
        let mut case = self.case.clone();
        let mut unknown = vec![false; case.shape.blocks()];
        for region in
            layout.regions.iter_mut().filter(|region| region.item.tensor() == Some(tensor))
        {
            let (view, shift) =
                slip.apply(region.view, |other| self.view(rig, Addressed(other, None)))?;
            let buffer = &self.images.before[region.buffer];
            let items = addresses(view).map(|at| {
                at.checked_add_signed(shift).and_then(|at| buffer.get(at..at + view.item))
            });
            let scheme = rig.job.scheme;
            let fields = match &region.item {
                Item::Plane { field, .. } if only.is_some_and(|only| only != *field) => continue,
                Item::Plane { steps, .. } if !steps.is_empty() => return None,
                _ if tensor == Tensor::Dst => {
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
                Item::Tensor(Tensor::X) => {
                    let number = |item: Option<&[u8]>| {
                        Some(rig.call.activations.to_f64(rig.call.activations.read(item?, 0)) as f32)
                    };
                    case.x = items.map(number).collect::<Option<_>>()?;
                    continue;
                }
                Item::Tensor(Tensor::Ids) => {
                    // Every word in and around `ids` names a row. A slip that reads anything else
                    // would predict next to nothing, and so fit any fault.
                    let id = |item: Option<&[u8]>| {
                        let id = Output::I32.read(item?, 0);
                        ((id as usize) < case.shape.rows).then_some(id.cast_signed())
                    };
                    case.ids = items.map(id).collect::<Option<_>>()?;
                    continue;
                }
                Item::Plane { field, .. } => vec![(*field, 0)],
                _ => rig
                    .call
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
        self.shown_by(rig, &case, &self.images.output(rig, &layout, &case), &unknown)
    }

    /// As [`Self::under`], for planes that the kernel takes to be in block order.
    fn untransposed(&self, rig: &Rig<'_>, Addressed(tensor, only): Addressed) -> Option<usize> {
        let mut layout = self.images.layout.clone();
        let mut case = self.case.clone();
        for region in &mut layout.regions {
            if let Item::Plane { of, field, steps } = &mut region.item
                && *of == tensor
                && only.is_none_or(|only| only == *field)
            {
                steps.retain(|step| !matches!(step, Reorder::Transpose { .. }));
                if tensor == Tensor::Src {
                    let plane = Plane {
                        scheme: rig.job.scheme,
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
        self.shown_by(rig, &case, &self.images.output(rig, &layout, &case), &[])
    }

    /// How many of the wrong outputs are right for `case`; `None` if any output is wrong for it.
    fn shown_by(
        &self,
        rig: &Rig<'_>,
        case: &Case,
        output: &[u8],
        unknown: &[bool],
    ) -> Option<usize> {
        // A guess that changes nothing explains nothing, however near the wrong outputs are.
        if *case == self.case && output == self.output && !unknown.contains(&true) {
            return self.wrong.is_empty().then_some(0);
        }
        // Nothing is known of a row outside the source, but the other rows can still refute a guess.
        let is_row = |id: i32| usize::try_from(id).is_ok_and(|id| id < case.shape.rows);
        let ids = case.ids.iter().map(|&id| if is_row(id) { id } else { 0 }).collect();
        let inside = Case { ids, ..case.clone() };
        let cols = case.shape.row_blocks * rig.job.scheme.block_len;
        let span = if rig.job.op == Op::MatVec { case.shape.row_blocks } else { 1 };
        let is_unknown = |one: &Difference| {
            let mut blocks =
                unknown.iter().skip(one.source / rig.positions() / span * span).take(span);
            blocks.any(|&unknown| unknown)
                || rig.job.op == Op::GetRows && !is_row(case.id_of(one.index / cols))
        };
        let (mut is_refuted, mut unshown) = (false, 0);
        rig.compare(&inside, output, |one| {
            let number = |bits| rig.call.output.to_f64(bits);
            // Sums of bytes that were not made for it round.
            let is_near = rig.job.op == Op::MatVec
                && (number(one.actual) / number(one.expected) - 1.0).abs() < 1e-3;
            let is_blind = one.finding == qconform_reference::Finding::Unjudged || is_unknown(&one);
            is_refuted |= rig.is_wrong(&one) && !is_near && !is_blind;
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
