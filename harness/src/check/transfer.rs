//! Puts a case into buffers, and takes the output back out of them.

use std::borrow::Cow;

use qconform_reference::{Output, table};

use super::case::Case;
use super::guards::{Poison, guard_word};
use super::layout::{Layout, Region};
use super::packing::{Plane, pad, unpad};
use super::rig::Rig;
use super::view::filled;
use crate::backend::Buffer;
use crate::job::{Item, Op, Tensor};

/// What each buffer holds at the start of a launch.
pub(super) fn buffers<'a>(
    rig: &Rig<'_>,
    layout: &Layout,
    case: &'a Case,
    poison: Poison,
) -> Vec<Buffer<'a>> {
    let buffer = |(index, items): (usize, &Vec<Item>)| match items[..] {
        [Item::Params] => Buffer::Params,
        [Item::Local(_)] => Buffer::Local(layout.sizes[index]),
        _ => data(rig, layout, case, poison, index),
    };
    rig.call.bind.value.iter().enumerate().map(buffer).collect()
}

/// The bytes that a buffer starts with; none for scalars and local memory.
pub(crate) fn image(buffer: &Buffer<'_>) -> Vec<u8> {
    let Buffer::Data { bytes, fill, patches } = buffer else { return Vec::new() };
    let mut image = filled(0..*bytes, *fill);
    patches.iter().for_each(|(at, patch)| image[*at..][..patch.len()].copy_from_slice(patch));
    image
}

fn data<'a>(
    rig: &Rig<'_>,
    layout: &Layout,
    case: &'a Case,
    poison: Poison,
    buffer: usize,
) -> Buffer<'a> {
    let bytes = layout.sizes[buffer];
    let regions: Vec<_> = layout.regions.iter().filter(|region| region.buffer == buffer).collect();
    let around = |region: &Region| {
        if region.item.is_output() { poison.word(buffer) } else { guard_word(region) }
    };
    // The fill is written on the device, so it should be what the largest part needs: the output.
    let main = regions.iter().find(|region| region.item.is_output()).or(regions.first());
    let fill = main.map_or(0, |region| around(region));

    let mut patches = Vec::new();
    for (index, region) in regions.iter().enumerate() {
        let (view, word) = (region.view, around(region));
        if let Some(dense) = content(rig, case, region) {
            patches.push((view.offset, view.scatter(dense, word)));
        }
        patches.push((view.end(), vec![0; region.padding].into()));
        if word != fill {
            let next = regions.get(index + 1).map_or(bytes, |next| next.view.offset);
            let guard = view.end() + region.padding..next;
            patches.push((guard.start, filled(guard, word).into()));
        }
    }
    patches.retain(|(_, patch)| !patch.is_empty());
    Buffer::Data { bytes, fill, patches }
}

/// An item's bytes without gaps, or `None` where the fill stands.
fn content<'a>(rig: &Rig<'_>, case: &'a Case, region: &Region) -> Option<Cow<'a, [u8]>> {
    let scheme = rig.job.scheme;
    if region.item.is_output() {
        return rig.call.zeroed.then(|| vec![0; region.view.dense_bytes()].into());
    }
    Some(match &region.item {
        Item::Tensor(Tensor::Src) => pad(scheme, &rig.call, &case.blocks),
        Item::Tensor(Tensor::Ids) => bytemuck::cast_slice(&case.ids).into(),
        Item::Tensor(Tensor::X) if rig.call.activations == Output::F16 => {
            case.x.iter().flat_map(|x| half::f16::from_f32(*x).to_le_bytes()).collect()
        }
        Item::Tensor(Tensor::X) => bytemuck::cast_slice(&case.x).into(),
        Item::Plane { field, steps, .. } => {
            Plane { scheme, field: *field, steps, shape: &case.shape }.split(&case.blocks).into()
        }
        Item::Table(name) => table(name)?.into(),
        _ => return None,
    })
}

/// The output without gaps: elements in order; plain blocks in a repack; for `scales`, each output
/// in the order of `bind`.
pub(crate) fn output<'a>(
    rig: &Rig<'_>,
    layout: &Layout,
    case: &Case,
    buffers: &[&'a [u8]],
) -> Cow<'a, [u8]> {
    let scheme = rig.job.scheme;
    let mut joined = Vec::new();
    for region in layout.regions.iter().filter(|region| region.item.is_output()) {
        let dense = region.view.gather(buffers[region.buffer]);
        match &region.item {
            Item::Plane { field, steps, .. } => {
                joined.resize(case.blocks.len(), 0);
                Plane { scheme, field: *field, steps, shape: &case.shape }.join(dense, &mut joined);
            }
            Item::Tensor(_) if rig.job.op == Op::Repack => return unpad(scheme, &rig.call, dense),
            Item::Tensor(_) => return dense,
            _ => joined.extend_from_slice(&dense),
        }
    }
    joined.into()
}
