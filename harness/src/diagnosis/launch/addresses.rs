//! Offsets, strides and indices that a kernel gets wrong.
//!
//! A guess is a slip in how one tensor, or one field of it, is addressed. It stands only if the
//! reference, given what lies at those addresses, predicts every output of several launches.

use qconform_reference::Output;

use super::knob::Knob;
use super::memory::surroundings;
use super::shapes::Shapes;
use crate::check::case::Case;
use crate::check::compare::Difference;
use crate::check::layout::Region;
use crate::check::rig::{Rig, Stop};
use crate::check::shape::Shape;
use crate::check::view::View;
use crate::diagnosis::lab::Images;
use crate::diagnosis::text::counted;
use crate::job::{Item, Op, Tensor};

/// A way to get a tensor's addresses wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slip {
    NoOffset,
    OffsetRounded(usize),
    Offset16,
    OffsetTimes(usize),
    OffsetOver(usize),
    /// The index along a dimension is left out.
    NoIndex(usize),
    Tight(usize),
    /// The first dimension takes the second's stride.
    StrideOf(usize, usize),
    /// Items are this many bytes apart, and rows and batches follow suit.
    Step(usize),
    Shifted(isize),
}

/// What a slip applies to: a tensor, or one field of its blocks.
#[derive(Clone, Copy)]
struct Target(Tensor, Option<usize>);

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
    for shape in [smallest, enlarged, raised(1), raised(2)] {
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
        .flat_map(|field| [Tensor::Src, Tensor::Dst].map(|tensor| Target(tensor, Some(field))));
    for target in Tensor::ALL.map(|tensor| Target(tensor, None)).into_iter().chain(parts) {
        let Some(view) = exhibits.get(1).and_then(|exhibit| exhibit.view(rig, target)) else {
            continue;
        };
        let fits = |slip: &Slip| explains(&|exhibit| exhibit.under(rig, target, *slip));
        if let Some(slip) = Slip::all(rig, &view).find(fits) {
            return Ok(Some(format!("cause: {}", slip.words(rig, target, &view))));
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
        // NaNs from the guards would leave nothing to go by. Bytes of 0x3c are ordinary numbers.
        let images = shapes.lab.edited(&case, |layout, buffers| {
            let has_numbers =
                |region: &&Region| matches!(region.item.tensor(), Some(Tensor::Src | Tensor::X));
            for region in layout.regions.iter().filter(has_numbers) {
                for stretch in surroundings(layout, region).into_iter().flat_map(|side| side.1) {
                    let promised = region.view.end()..region.view.end() + region.padding;
                    stretch
                        .filter(|at| !promised.contains(at))
                        .for_each(|at| buffers[region.buffer][at] = 0x3c);
                }
            }
        })?;
        let output = images.output(rig, &images.layout, &case);
        Ok(Self { wrong: rig.mismatches(&case, &output), case, images, output })
    }

    /// The view that a slip of the target starts from.
    fn view(&self, rig: &Rig<'_>, target: Target) -> Option<View> {
        let holds = |region: &&Region| match (&region.item, target) {
            (Item::Tensor(tensor), Target(wanted, field)) => {
                *tensor == wanted && (field.is_none() || wanted == Tensor::Src)
            }
            (Item::Plane { of, field, steps }, Target(wanted, only)) => {
                *of == wanted && steps.is_empty() && only.is_none_or(|only| only == *field)
            }
            (item, Target(wanted, field)) => {
                item.tensor() == Some(wanted) && field.is_none() && rig.job.op == Op::Scales
            }
        };
        self.images.layout.regions.iter().find(holds).map(|region| region.view)
    }

    /// How many wrong outputs a slip predicts; `None` if it gets any output wrong.
    fn under(&self, rig: &Rig<'_>, Target(tensor, only): Target, slip: Slip) -> Option<usize> {
        let mut layout = self.images.layout.clone();
        let mut case = self.case.clone();
        let mut unknown = vec![false; case.shape.blocks()];
        for region in
            layout.regions.iter_mut().filter(|region| region.item.tensor() == Some(tensor))
        {
            let (view, shift) = slip.apply(region.view)?;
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
                    case.ids = items
                        .map(|item| Some(Output::I32.read(item?, 0).cast_signed()))
                        .collect::<Option<_>>()?;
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

    /// How many of the wrong outputs are right for `case`; `None` if any output is wrong for it.
    fn shown_by(
        &self,
        rig: &Rig<'_>,
        case: &Case,
        output: &[u8],
        unknown: &[bool],
    ) -> Option<usize> {
        if case.ids.iter().any(|&id| id < 0 || id as usize >= case.shape.rows) {
            return (!self.wrong.is_empty()).then_some(0);
        }
        let span = if rig.job.op == Op::MatVec { case.shape.row_blocks } else { 1 };
        let is_unknown = |one: &Difference| {
            unknown
                .iter()
                .skip(one.source / rig.positions() / span * span)
                .take(span)
                .any(|&unknown| unknown)
        };
        let (mut is_refuted, mut unshown) = (false, 0);
        rig.compare(case, output, |one| {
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

impl Slip {
    /// The plainest first.
    fn all(rig: &Rig<'_>, view: &View) -> impl Iterator<Item = Self> + use<> {
        let item = view.item;
        let mut slips = vec![Self::NoOffset, Self::Offset16];
        slips.extend([2, 4, 8, 16, 32, 64, 256].map(Self::OffsetRounded));
        slips.extend(
            [2, 4, item].into_iter().flat_map(|by| [Self::OffsetTimes(by), Self::OffsetOver(by)]),
        );
        slips.extend((0..4).map(Self::Tight).chain((0..4).map(Self::NoIndex)));
        slips.extend([(1, 2), (2, 1), (2, 3), (3, 2), (3, 1)].map(|(a, b)| Self::StrideOf(a, b)));
        let sizes = rig.job.scheme.fields.iter().map(|field| field.size);
        let steps = [
            rig.job.scheme.block_bytes,
            item / 2,
            2 * item,
            item.next_power_of_two(),
            item.next_multiple_of(16),
        ];
        slips.extend(
            steps
                .into_iter()
                .chain(sizes)
                .chain(item.saturating_sub(4).max(1)..=item + 4)
                .map(Self::Step),
        );
        slips.extend(
            [item as isize, 1, 2, 4]
                .into_iter()
                .flat_map(|by| [Self::Shifted(by), Self::Shifted(-by)]),
        );
        slips.into_iter()
    }

    /// The view that the kernel would use, and how far it is shifted.
    fn apply(self, mut view: View) -> Option<(View, isize)> {
        let tight = |view: &View, d: usize| {
            if d == 0 { view.item } else { view.strides[d - 1] * view.extents[d - 1] }
        };
        let mut restride = |d: usize, stride: usize| {
            // Strides that were tight are likely worked out from the one below.
            let follows =
                [0, 1, 2, 3].map(|above| above > d && view.strides[above] == tight(&view, above));
            view.strides[d] = stride;
            for above in (d + 1..4).take_while(|&above| follows[above]) {
                view.strides[above] = tight(&view, above);
            }
        };
        match self {
            Self::Step(bytes) => restride(0, bytes),
            Self::Tight(d) => view.strides[d] = tight(&view, d),
            Self::NoOffset => view.offset = 0,
            Self::OffsetRounded(to) => view.offset -= view.offset % to,
            Self::Offset16 => view.offset &= 0xffff,
            Self::OffsetTimes(by) => view.offset *= by,
            Self::OffsetOver(by) => view.offset = view.offset.checked_div(by)?,
            Self::NoIndex(d) => view.strides[d] = 0,
            Self::StrideOf(d, other) => view.strides[d] = view.strides[other],
            Self::Shifted(by) => return Some((view, by)),
        }
        Some((view, 0))
    }

    fn words(self, rig: &Rig<'_>, Target(tensor, field): Target, view: &View) -> String {
        let name = tensor.name();
        let field = field.map(|field| rig.job.scheme.fields[field].name);
        let what = field.map_or(name.to_owned(), |field| format!("{name}.{field}"));
        let only = field.map_or(String::new(), |field| format!(", for the field {field}"));
        let used = if tensor == Tensor::Dst { "written" } else { "read" };
        let holds_blocks =
            tensor == Tensor::Src || (tensor == Tensor::Dst && rig.job.op == Op::Repack);
        let item = if holds_blocks { "block" } else { "element" };
        match self {
            Self::NoOffset => format!("{name}.offset is ignored{only}"),
            Self::OffsetRounded(to) => {
                format!("{name}.offset is rounded down to a multiple of {to} bytes{only}")
            }
            Self::Offset16 => format!("{name}.offset is cut to 16 bits{only}"),
            Self::OffsetTimes(by) => {
                format!("{name}.offset counts {by} times{only}; check its unit")
            }
            Self::OffsetOver(by) => {
                format!("{name}.offset is divided by {by}{only}; check its unit")
            }
            Self::Tight(d) => format!(
                "{name}.nb{d} is ignored{only}: {name} is {used} as if that stride left no gap"
            ),
            Self::NoIndex(0) => {
                format!("{what} is {used} from the first {item} of the row for every {item}")
            }
            Self::NoIndex(1) if rig.freedom.is_flat() => {
                format!("{what} is {used} from the first {item} for every {item}")
            }
            Self::NoIndex(1) if tensor != Tensor::Ids => {
                format!("{what} is {used} from the first row for every row")
            }
            Self::NoIndex(d) => format!(
                "{what} does not advance along its dimension {d}: index 0 is {used} for all"
            ),
            Self::StrideOf(d, other) => {
                format!("{name}.nb{other} is used in place of {name}.nb{d}{only}")
            }
            Self::Step(bytes) => format!(
                "{what} is {used} at a stride of {} for each {item}, not {}",
                counted(bytes, "byte"),
                view.item
            ),
            Self::Shifted(by) if by.unsigned_abs() == view.item => {
                format!("{what} is {used} one {item} too {}", if by < 0 { "early" } else { "late" })
            }
            Self::Shifted(by) => format!(
                "{what} is {used} {} too {}",
                counted(by.unsigned_abs(), "byte"),
                if by < 0 { "early" } else { "late" }
            ),
        }
    }
}
