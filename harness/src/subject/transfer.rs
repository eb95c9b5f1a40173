//! Puts a case into buffers, and takes the output back out of them.

use std::borrow::Cow;

use qconform_reference::{Output, Scheme, table};

use super::guards::guard_word;
use super::packing::{grouped, pad, ungrouped, unpad};
use super::view::filled;
use super::{BuiltSubject, Layout, Plane, Poison, Region};
use crate::backend::Buffer;
use crate::case::{Case, DST, Holds, Shape};
use crate::job::{Form, Item, Passed};
use crate::op::activations;

impl BuiltSubject<'_> {
    /// What each buffer holds at the start of a launch.
    pub fn buffers<'a>(&self, layout: &Layout, case: &'a Case, poison: Poison) -> Vec<Buffer<'a>> {
        let buffer = |(index, items): (usize, &[Item])| match items {
            [Item::Params] => Buffer::Params,
            [Item::Local(_)] => Buffer::Local(layout.sizes[index]),
            _ => self.data(layout, case, poison, index),
        };
        self.storage.buffers.iter().map(|(items, _)| &items[..]).enumerate().map(buffer).collect()
    }

    fn data<'a>(
        &self,
        layout: &Layout,
        case: &'a Case,
        poison: Poison,
        buffer: usize,
    ) -> Buffer<'a> {
        let bytes = layout.sizes[buffer];
        let regions: Vec<_> =
            layout.regions.iter().filter(|region| region.buffer == buffer).collect();
        let around = |region: &Region| {
            if region.item.is_written() { poison.word(buffer) } else { guard_word(self, region) }
        };
        // The fill is written on the device, so it should be what the largest part needs: the output.
        let main = regions.iter().find(|region| region.item.is_written()).or(regions.first());
        let fill = main.map_or(0, |region| around(region));

        let mut patches = Vec::new();
        for (index, region) in regions.iter().enumerate() {
            let (view, word) = (region.view, around(region));
            if let Some(dense) = self.content(case, region, word) {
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
    fn content<'a>(&self, case: &'a Case, region: &Region, poison: u32) -> Option<Cow<'a, [u8]>> {
        if let Some(kept) = region.item.is_output().then(|| self.op.kept_rows(case)).flatten() {
            // The rows that are to be written start as any other output does.
            let (mut blocks, row_bytes) = (case.blocks.clone(), case.blocks.len() / kept.len());
            let fresh = filled(0..row_bytes, if self.storage.zeroed { 0 } else { poison });
            let written = blocks.chunks_mut(row_bytes).zip(kept).filter(|(_, is_kept)| !is_kept);
            written.for_each(|(row, _)| row.copy_from_slice(&fresh));
            let earlier = Case { blocks, ..Case::empty(case.shape) };
            return self
                .input_bytes(&earlier, &region.item, activations::encode)
                .map(|bytes| bytes.into_owned().into());
        }
        let is_zeroed = match &region.item {
            Item::Named { holds, .. } => matches!(**holds, Passed::Bytes { is_zeroed: true, .. }),
            item if item.is_output() => self.storage.zeroed,
            input => return self.input_bytes(case, input, activations::encode),
        };
        is_zeroed.then(|| vec![0; region.view.dense_bytes()].into())
    }

    /// The bytes of an input without gaps. `encode` puts activations into a scheme.
    pub(super) fn input_bytes<'a>(
        &self,
        case: &'a Case,
        item: &Item,
        encode: impl Fn(&Scheme, &'a [f32]) -> Cow<'a, [u8]>,
    ) -> Option<Cow<'a, [u8]>> {
        Some(match *item {
            Item::Operand(operand) => match self.spec(operand).holds {
                Holds::Blocks => pad(self, &case.blocks),
                Holds::Activations => encode(self.activations, case.get(operand)),
                Holds::Values => self.values_of(case, operand).into(),
                Holds::Mask => {
                    activations::encode(Scheme::named(Output::F16.name())?, case.get(operand))
                }
                Holds::Indices | Holds::Experts if self.index_bytes == size_of::<i64>() => case
                    .get::<i32>(operand)
                    .iter()
                    .flat_map(|&id| i64::from(id).to_le_bytes())
                    .collect(),
                _ => case.get(operand).into(),
            },
            Item::Plane { field, ref steps, .. } => {
                Plane { scheme: self.scheme, field, steps, shape: &case.shape }
                    .split(&case.blocks)
                    .into()
            }
            Item::Activations { of: DST, scheme, form: Form::Groups(count) } => {
                grouped(scheme, case.blocks.clone(), count).into()
            }
            Item::Activations { of, scheme, form: Form::Groups(count) } => {
                grouped(scheme, encode(scheme, case.get(of)).into_owned(), count).into()
            }
            Item::Activations { of, scheme, form: Form::Plane { field, ref steps } } => {
                let [cols, rows, ne2, ne3] = self.extents(of, &case.shape);
                let shape = &Shape { ne2, ne3, ..Shape::matrix(cols / scheme.block_len, rows) };
                let is_values = self.spec(of).holds == Holds::Values;
                let blocks = if is_values {
                    self.values_of(case, of).into()
                } else {
                    encode(scheme, case.get(of))
                };
                Plane { scheme, field, steps, shape }.split(&blocks).into()
            }
            Item::Counts => {
                let mut counts = vec![0_i32; case.shape.ne2];
                case.get::<u32>(self.op.holding(Holds::Experts)?)
                    .iter()
                    .for_each(|&id| counts[id as usize] += 1);
                counts.iter().flat_map(|count| count.to_le_bytes()).collect()
            }
            Item::Table(ref name) => table(name)?.into(),
            _ => return None,
        })
    }

    /// The output without gaps. Blocks are in their plain form, and the values of groups stand in
    /// the order of `bind`.
    pub(super) fn gather_output<'a>(&self, layout: &Layout, buffers: &[&'a [u8]]) -> Cow<'a, [u8]> {
        let (scheme, shape, mut joined) = (self.scheme, &layout.shape, Vec::new());
        for region in layout.regions.iter().filter(|region| region.item.is_output()) {
            let dense = region.view.gather(buffers[region.buffer]);
            match region.item {
                Item::Plane { field, ref steps, .. } => {
                    joined.resize(shape.blocks() * scheme.block_bytes, 0);
                    Plane { scheme, field, steps, shape }.join(dense, &mut joined);
                }
                Item::Operand(operand) if self.spec(operand).holds == Holds::Blocks => {
                    return unpad(self, dense);
                }
                Item::Operand(_) => return dense,
                Item::Activations { form: Form::Groups(count), .. } => {
                    return ungrouped(scheme, &dense, count, shape.blocks()).into();
                }
                _ => joined.extend_from_slice(&dense),
            }
        }
        joined.into()
    }
}
