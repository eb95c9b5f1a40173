//! Poison and guards: what buffers hold besides data, and finding where that was overwritten.

use std::borrow::Cow;
use std::ops::Range;

use qconform_reference::Scheme;

use super::view::filled;
use super::{BuiltSubject, Layout, Region};
use crate::backend::Buffer;

use crate::job::Item;

/// What outputs hold before a launch. No bit is the same in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Poison {
    /// NaN as f32, f16 and bf16.
    Nan,
    Complement,
}

/// Bytes that a launch changed and should not have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stray {
    /// The nearest item, as the manifest names it.
    pub item: String,
    pub side: Side,
    /// From the first changed byte to the last: counted from the item's end if they lie behind it,
    /// backwards from its start if before it, and otherwise from its start.
    pub bytes: Range<usize>,
    /// The distance between the item's rows.
    pub row_bytes: usize,
}

/// Where stray bytes lie, seen from an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Side {
    Before,
    /// In the gaps of an output's strides.
    Between,
    /// In an input.
    Inside,
    Behind,
}

impl Poison {
    /// The word that fills a buffer with an output in it.
    pub fn word(self, buffer: usize) -> u32 {
        let nan = 0x7fe5_7fd3 ^ ((buffer as u32 % 64) * 0x0001_0001);
        match self {
            Self::Nan => nan,
            Self::Complement => !nan,
        }
    }
}

/// The word around an input: a valid index for indices, and otherwise NaN as f32, bf16 and f16, at
/// any alignment. An overrunning copy shows only because this is not what surrounds its output.
pub(super) fn guard_word(subject: &BuiltSubject<'_>, region: &Region) -> u32 {
    let buffer = region.buffer as u32;
    match region.item {
        Item::Operand(operand) if subject.spec(operand).holds.is_index() => 0,
        Item::Unused | Item::Counts => 0,
        _ => subject.storage.guard.unwrap_or(u32::MAX - buffer % 4 - ((buffer / 4 % 4) << 16)),
    }
}

/// Every change outside the outputs, at most one for each side of each item.
pub(super) fn strays(
    scheme: &Scheme,
    layout: &Layout,
    before: &[Buffer<'_>],
    after: &[&[u8]],
) -> Vec<Stray> {
    let mut strays = Vec::new();
    for (index, region) in layout.regions.iter().enumerate() {
        let Buffer::Data { bytes, fill, patches } = &before[region.buffer] else { continue };
        if region.item == Item::Unused {
            continue;
        }
        let changed = |stretch| changed(*fill, patches, after[region.buffer], stretch);
        let (start, end) = (region.view.offset, region.view.end());
        let is_first = index == 0 || layout.regions[index - 1].buffer != region.buffer;
        let next = layout.regions.get(index + 1).filter(|next| next.buffer == region.buffer);
        let within = if region.item.is_written() {
            let gaps = region.view.gaps().filter_map(changed);
            (Side::Between, gaps.reduce(|first, last| first.start..last.end))
        } else {
            (Side::Inside, changed(start..end))
        };
        let front = is_first.then(|| changed(0..start)).flatten();
        let back = changed(end..next.map_or(*bytes, |next| next.view.offset));
        let sides = [
            (Side::Before, front.map(|at| start - at.end..start - at.start)),
            (within.0, within.1.map(|at| at.start - start..at.end - start)),
            (Side::Behind, back.map(|at| at.start - end..at.end - end)),
        ];
        for (side, bytes) in sides {
            let (item, row_bytes) = (&region.item, region.view.strides[1]);
            strays.extend(bytes.map(|bytes| Stray {
                item: item.label(scheme),
                side,
                bytes,
                row_bytes,
            }));
        }
    }
    strays
}

/// From the first byte of `stretch` that no longer holds its fill or patch, to the last.
fn changed(
    fill: u32,
    patches: &[(usize, Cow<'_, [u8]>)],
    after: &[u8],
    stretch: Range<usize>,
) -> Option<Range<usize>> {
    const PAGE: usize = 1024;
    let mut found: Option<Range<usize>> = None;
    let mut compare = |at: usize, expected: &[u8]| {
        let actual = &after[at..at + expected.len()];
        if actual != expected {
            let mut differing =
                (at..).zip(actual.iter().zip(expected)).filter(|(_, (a, e))| a != e);
            let first = differing.next().map_or(at, |(at, _)| at);
            let last = differing.last().map_or(first, |(at, _)| at);
            found = Some(found.as_ref().map_or(first, |found| found.start)..last + 1);
        }
    };
    let clamp = |at: usize| at.clamp(stretch.start, stretch.end);
    let ends = patches.iter().map(|(at, patch)| (*at, &patch[..])).chain([(stretch.end, &[][..])]);
    let mut done = stretch.start;
    for (at, patch) in ends {
        let (start, end) = (clamp(at), clamp(at + patch.len()));
        let page = filled(done..start.min(done + PAGE), fill);
        for at in (done..start).step_by(PAGE) {
            compare(at, &page[..PAGE.min(start - at)]);
        }
        if start < end {
            compare(start, &patch[start - at..end - at]);
        }
        done = end;
    }
    found
}

impl std::fmt::Display for Stray {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (item, first, last) = (&self.item, self.bytes.start, self.bytes.end - 1);
        let bytes =
            if first == last { format!("byte {first}") } else { format!("bytes {first}..={last}") };
        match self.side {
            Side::Before => write!(f, "wrote before {item}: {bytes}, counting back from its start"),
            Side::Between => write!(f, "wrote into the stride gaps of {item}, within its {bytes}"),
            Side::Inside => write!(f, "changed the input {item}, within its {bytes}"),
            Side::Behind => write!(f, "wrote outside {item}: {bytes} past its end"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poison_is_nan_in_every_output_type() {
        for word in (0..70).map(|buffer| Poison::Nan.word(buffer)) {
            assert!(f32::from_bits(word).is_nan());
            for half in [word as u16, (word >> 16) as u16] {
                assert!(
                    half::f16::from_bits(half).is_nan() && half::bf16::from_bits(half).is_nan()
                );
            }
        }
    }

    #[test]
    fn a_change_to_any_byte_of_fill_or_patch_is_found() {
        let patches = [(5, Cow::from(&[1, 2, 3][..])), (1500, Cow::from(&[4][..]))];
        let mut buffer = filled(0..3000, 0xaabb_ccdd);
        buffer[5..8].copy_from_slice(&[1, 2, 3]);
        buffer[1500] = 4;
        assert_eq!(changed(0xaabb_ccdd, &patches, &buffer, 0..3000), None);
        for at in 0..3000 {
            buffer[at] ^= 1;
            let expected = (6..2999).contains(&at).then_some(at..at + 1);
            assert_eq!(changed(0xaabb_ccdd, &patches, &buffer, 6..2999), expected);
            buffer[at] ^= 1;
        }
    }
}
