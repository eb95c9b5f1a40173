//! Between plain blocks and the forms in which kernels take them: padded blocks, groups and planes.

use std::borrow::Cow;

use half::f16;
use qconform_reference::{Scheme, layout};

use super::BuiltSubject;
use crate::case::Shape;
use crate::job::Reorder;

/// Blocks at the subject's stride and field offsets, with junk in the padding.
pub(super) fn pad<'a>(subject: &BuiltSubject<'_>, blocks: &'a [u8]) -> Cow<'a, [u8]> {
    if is_plain(subject) {
        return blocks.into();
    }
    let bytes = blocks.len() / subject.scheme.block_bytes * subject.block_stride;
    // Never zero, and not the same from block to block.
    let mut padded: Vec<u8> = (0..bytes).map(|at| (at * 89 % 251) as u8 + 1).collect();
    for (field, &at) in subject.scheme.fields.iter().zip(&subject.storage.field_offsets) {
        let from = (&blocks[field.offset..], subject.scheme.block_bytes);
        layout::copy_strided(field.size, from, (&mut padded[at..], subject.block_stride));
    }
    padded.into()
}

/// The reverse of [`pad`].
pub(super) fn unpad<'a>(subject: &BuiltSubject<'_>, padded: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
    if is_plain(subject) {
        return padded;
    }
    let mut blocks = vec![0; padded.len() / subject.block_stride * subject.scheme.block_bytes];
    for (field, &at) in subject.scheme.fields.iter().zip(&subject.storage.field_offsets) {
        let to = (&mut blocks[field.offset..], subject.scheme.block_bytes);
        layout::copy_strided(field.size, (&padded[at..], subject.block_stride), to);
    }
    blocks.into()
}

fn is_plain(subject: &BuiltSubject<'_>) -> bool {
    subject.block_stride == subject.scheme.block_bytes
        && subject
            .scheme
            .fields
            .iter()
            .zip(&subject.storage.field_offsets)
            .all(|(field, &at)| field.offset == at)
}

/// Blocks of 8-bit activations in groups of `count`: first what precedes the codes in each, then the
/// rest of each. Blocks of zeros fill the last group.
pub(super) fn grouped(scheme: &Scheme, mut blocks: Vec<u8>, count: usize) -> Vec<u8> {
    let (size, codes) = (scheme.block_bytes, scheme.field("qs").map_or(0, |field| field.offset));
    blocks.resize(blocks.len().next_multiple_of(count * size), 0);
    let mut all = Vec::with_capacity(blocks.len());
    for group in blocks.chunks(count * size) {
        for part in [0..codes, codes..size] {
            group.chunks(size).for_each(|block| all.extend_from_slice(&block[part.clone()]));
        }
    }
    all
}

/// The reverse of [`grouped`], for this many blocks.
pub(super) fn ungrouped(scheme: &Scheme, groups: &[u8], count: usize, blocks: usize) -> Vec<u8> {
    let (size, codes) = (scheme.block_bytes, scheme.field("qs").map_or(0, |field| field.offset));
    let mut all = Vec::with_capacity(groups.len());
    for (heads, rests) in groups.chunks(count * size).map(|group| group.split_at(count * codes)) {
        for (head, rest) in heads.chunks(codes).zip(rests.chunks(size - codes)) {
            all.extend_from_slice(head);
            all.extend_from_slice(rest);
        }
    }
    all.truncate(blocks * size);
    all
}

/// One field of every block, reordered.
pub(crate) struct Plane<'a> {
    pub scheme: &'a Scheme,
    pub field: usize,
    pub steps: &'a [Reorder],
    pub shape: &'a Shape,
}

impl Plane<'_> {
    /// Takes the plane out of `blocks`.
    pub fn split(&self, blocks: &[u8]) -> Vec<u8> {
        let field = &self.scheme.fields[self.field];
        let mut plane = vec![0; self.shape.blocks() * field.size];
        let from = (&blocks[field.offset..], self.scheme.block_bytes);
        layout::copy_strided(field.size, from, (&mut plane, field.size));
        self.steps.iter().fold(plane, |plane, step| match *step {
            Reorder::Widen => plane
                .as_chunks()
                .0
                .iter()
                .flat_map(|&bytes| f16::from_le_bytes(bytes).to_f32().to_le_bytes())
                .collect(),
            Reorder::Unshuffle { bits, run } => layout::unshuffle(&plane, bits, run),
            Reorder::Transpose { unit, tile } => {
                self.by_tile(&plane, unit, tile, layout::transpose)
            }
        })
    }

    /// Puts `plane` back into `blocks`.
    pub fn join(&self, plane: Cow<'_, [u8]>, blocks: &mut [u8]) {
        let plane = self.steps.iter().rev().fold(plane, |plane, step| match *step {
            Reorder::Widen => plane
                .as_chunks()
                .0
                .iter()
                .flat_map(|&bytes| f16::from_f32(f32::from_le_bytes(bytes)).to_le_bytes())
                .collect(),
            Reorder::Unshuffle { bits, run } => layout::shuffle(&plane, bits, run).into(),
            Reorder::Transpose { unit, tile } => {
                self.by_tile(&plane, unit, tile, layout::untranspose).into()
            }
        });
        let field = &self.scheme.fields[self.field];
        let to = (&mut blocks[field.offset..], self.scheme.block_bytes);
        layout::copy_strided(field.size, (&plane, field.size), to);
    }

    fn by_tile(
        &self,
        plane: &[u8],
        unit: usize,
        tile: Option<usize>,
        reorder: fn(&[u8], usize, usize) -> Vec<u8>,
    ) -> Vec<u8> {
        let rows = tile.unwrap_or(self.shape.rows);
        let tiles = plane.chunks(plane.len() / self.shape.batches() / self.shape.rows * rows);
        let mut tiles = tiles.map(|tile| reorder(tile, rows, unit));
        let mut all = tiles.next().unwrap_or_default();
        all.reserve_exact(plane.len() - all.len());
        tiles.for_each(|tile| all.extend(tile));
        all
    }
}
