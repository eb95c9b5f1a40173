//! Where a tensor's blocks or elements lie in a buffer.

use std::borrow::Cow;
use std::ops::Range;

/// A four-dimensional array of items, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct View {
    pub offset: usize,
    /// The size of one block or element.
    pub item: usize,
    pub extents: [usize; 4],
    pub strides: [usize; 4],
}

impl View {
    /// `bytes` contiguous bytes at `offset`.
    pub fn contiguous(offset: usize, bytes: usize) -> Self {
        Self { offset, item: bytes, extents: [1; 4], strides: [bytes; 4] }
    }

    /// The same array with items of another size, as in a plane of its blocks.
    pub fn with_item(self, item: usize) -> Self {
        let scale = |bytes: usize| bytes / self.item * item;
        Self { offset: scale(self.offset), item, strides: self.strides.map(scale), ..self }
    }

    /// The size of the items alone.
    pub fn dense_bytes(&self) -> usize {
        self.item * self.extents.iter().product::<usize>()
    }

    /// One past the last byte of the last item.
    pub fn end(&self) -> usize {
        let last: usize = (0..4).map(|d| (self.extents[d] - 1) * self.strides[d]).sum();
        self.offset + last + self.item
    }

    /// The stretches that hold items, in the items' order, each as long as it can be.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let Self { offset, item: mut length, mut extents, strides } = *self;
        for dimension in 0..4 {
            if extents[dimension] > 1 && strides[dimension] != length {
                break;
            }
            length *= std::mem::replace(&mut extents[dimension], 1);
        }
        (0..extents.iter().product()).map(move |mut index: usize| {
            let mut start = offset;
            for (extent, stride) in extents.into_iter().zip(strides) {
                start += index % extent * stride;
                index /= extent;
            }
            start..start + length
        })
    }

    /// The stretches between the items, rising.
    pub fn gaps(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let mut order = [0, 1, 2, 3];
        order.sort_by_key(|&d| self.strides[d]);
        let (extents, strides) = (order.map(|d| self.extents[d]), order.map(|d| self.strides[d]));
        let in_memory = Self { extents, strides, ..*self };
        in_memory.runs().zip(in_memory.runs().skip(1)).map(|(run, next)| run.end..next.start)
    }

    /// The items, densely.
    pub fn gather<'a>(&self, buffer: &'a [u8]) -> Cow<'a, [u8]> {
        if !self.is_dense() {
            let mut dense = Vec::with_capacity(self.dense_bytes());
            self.runs().for_each(|run| dense.extend_from_slice(&buffer[run]));
            dense.into()
        } else {
            buffer[self.offset..self.end()].into()
        }
    }

    /// The bytes from `offset` to the end, with `dense` as the items and `fill` in the gaps.
    pub fn scatter<'a>(&self, dense: Cow<'a, [u8]>, fill: u32) -> Cow<'a, [u8]> {
        if self.is_dense() {
            return dense;
        }
        let mut spread = filled(self.offset..self.end(), fill);
        let mut rest = &dense[..];
        for run in self.runs() {
            let (items, later) = rest.split_at(run.len());
            spread[run.start - self.offset..run.end - self.offset].copy_from_slice(items);
            rest = later;
        }
        spread.into()
    }

    fn is_dense(&self) -> bool {
        self.runs().next().is_some_and(|run| run.len() == self.dense_bytes())
    }
}

/// This stretch of a buffer that is filled with `word`.
pub(crate) fn filled(stretch: Range<usize>, word: u32) -> Vec<u8> {
    let from_start = word.rotate_right(stretch.start as u32 % 4 * 8);
    let mut bytes = from_start.to_le_bytes().repeat(stretch.len().div_ceil(4));
    bytes.truncate(stretch.len());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    const STRIDED: View =
        View { offset: 1, item: 2, extents: [2, 2, 1, 1], strides: [2, 5, 10, 10] };

    #[test]
    fn adjacent_items_form_one_run() {
        assert_eq!(STRIDED.runs().collect::<Vec<_>>(), [1..5, 6..10]);
        let tight = View { strides: [2, 4, 100, 100], ..STRIDED };
        assert_eq!(tight.runs().map(|run| (run.start, run.end)).collect::<Vec<_>>(), [(1, 9)]);
    }

    #[test]
    fn gaps_keep_the_fill_of_their_place_in_the_buffer() {
        let items = [1, 2, 3, 4, 5, 6, 7, 8];
        let spread = STRIDED.scatter(items[..].into(), 0xd3d2_d1d0);
        assert_eq!(*spread, [1, 2, 3, 4, 0xd1, 5, 6, 7, 8]);
        assert_eq!(*STRIDED.gather(&[&[0], &spread[..]].concat()), items);
    }
}
