//! The bytes that each buffer holds when a launch starts, and which of them must be uploaded.

use std::borrow::Cow;
use std::ops::Range;

use super::{BindingKind, Buffer, Home, Interface, Launch};

/// A shorter stretch of fill is uploaded with its neighbours, which is cheaper than a command.
const SHORTEST_FILL: usize = 64 << 10;

/// No command moves more than this, since drivers may count a command's bytes in 32 bits.
const LONGEST_PIECE: usize = 1 << 30;
/// NVIDIA's OpenCL loses the device when it is asked to fill bytes past this.
const FILL_LIMIT: u64 = 1 << 32;

type Patch<'a> = (usize, Cow<'a, [u8]>);

pub(super) struct Content<'a> {
    /// The size in memory: whole words, and at least what the kernel declares.
    pub bytes: usize,
    /// How much of it is bound.
    pub bound: usize,
    /// How much of it is read back.
    pub returned: usize,
    pub fill: u32,
    patches: Cow<'a, [Patch<'a>]>,
}

/// A stretch of whole words.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Upload(Range<usize>),
    /// Holds only the fill word, which the device can write itself.
    Fill(Range<usize>),
}

impl Piece {
    pub fn upload(&self) -> Option<Range<usize>> {
        match self {
            Self::Upload(range) => Some(range.clone()),
            Self::Fill(_) => None,
        }
    }
}

pub(super) fn of<'a>(launch: &'a Launch<'a>, interface: &Interface) -> Vec<Content<'a>> {
    let content = |(index, buffer): (usize, &'a Buffer<'a>)| {
        let binding = interface.bindings.iter().find(|binding| binding.index == index);
        let least = binding.map_or(0, |binding| binding.min_bytes as usize).max(4);
        let (returned, fill, patches) = match buffer {
            Buffer::Data { bytes, fill, patches } => (*bytes, *fill, Cow::from(&patches[..])),
            Buffer::Params => {
                let scalars = pack(launch, interface, Home::Binding(index), 0);
                (0, 0, Cow::from(vec![(0, Cow::from(scalars))]))
            }
            Buffer::Local(_) => (0, 0, Cow::default()),
        };
        // Drivers fetch uniforms sixteen bytes at a time, and allow only a short range of them.
        let uniform = binding.is_some_and(|binding| binding.kind == BindingKind::Uniform);
        let least = least.next_multiple_of(if uniform { 16 } else { 4 });
        let bytes = returned.next_multiple_of(4).max(least);
        Content { bytes, bound: if uniform { least } else { bytes }, returned, fill, patches }
    };
    launch.buffers.iter().enumerate().map(content).collect()
}

/// At least `bytes` bytes that hold the scalars of a home.
pub(super) fn pack(
    launch: &Launch<'_>,
    interface: &Interface,
    home: Home,
    bytes: usize,
) -> Vec<u8> {
    let mut packed = vec![0; bytes];
    for (scalar, bits) in interface.scalars.iter().zip(&launch.scalars) {
        if scalar.home == home {
            let end = scalar.offset + scalar.bytes;
            packed.resize(packed.len().max(end), 0);
            packed[scalar.offset..end].copy_from_slice(&bits.to_le_bytes()[..scalar.bytes]);
        }
    }
    packed
}

impl<'a> Content<'a> {
    pub fn of_data(bytes: usize, fill: u32, patches: &'a [Patch<'a>]) -> Self {
        Self { bytes, bound: bytes, returned: bytes, fill, patches: patches.into() }
    }

    /// Gives every byte of `range` to `put`, as runs with their offsets in the buffer.
    pub fn emit(&self, range: Range<usize>, mut put: impl FnMut(usize, &[u8])) {
        let words = [self.fill.to_le(); 1024];
        let pattern: &[u8] = bytemuck::cast_slice(&words);
        let first = self.patches.partition_point(|(at, bytes)| at + bytes.len() <= range.start);
        let mut patches = self.patches[first..].iter().peekable();
        let mut at = range.start;
        while at < range.end {
            let run = match patches.next_if(|(start, _)| *start <= at) {
                Some((start, bytes)) => &bytes[at - start..],
                None => {
                    let gap = patches.peek().map_or(usize::MAX, |(start, _)| start - at);
                    let repeated = &pattern[at % 4..];
                    &repeated[..gap.min(repeated.len())]
                }
            };
            let run = &run[..run.len().min(range.end - at)];
            put(at, run);
            at += run.len();
        }
    }

    /// Writes `range` at its own offset in `memory`.
    pub fn write(&self, range: Range<usize>, memory: &mut [u8]) {
        self.emit(range, |at, run| memory[at..at + run.len()].copy_from_slice(run));
    }

    /// Pieces that cover the buffer, in order.
    pub fn pieces(&self) -> Vec<Piece> {
        let spans = self.patches.iter().map(|(at, bytes)| (at / 4 * 4, at + bytes.len()));
        let mut pieces = Vec::new();
        let mut upload = 0..0;
        for (start, end) in spans.chain([(self.bytes, self.bytes)]) {
            if start >= upload.end + SHORTEST_FILL {
                pieces.extend([Piece::Upload(upload.clone()), Piece::Fill(upload.end..start)]);
                upload.start = start;
            }
            upload.end = end.next_multiple_of(4);
        }
        pieces.push(Piece::Upload(upload));
        let cut = |piece| match piece {
            Piece::Upload(range) => Vec::from_iter(parts(range).map(Piece::Upload)),
            Piece::Fill(range) => {
                let piece = |part: Range<usize>| match part.end as u64 {
                    ..=FILL_LIMIT => Piece::Fill(part),
                    _ => Piece::Upload(part),
                };
                Vec::from_iter(parts(range).map(piece))
            }
        };
        pieces.into_iter().flat_map(cut).collect()
    }
}

/// A range in parts that one command can move. An empty range has none.
pub(super) fn parts(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(LONGEST_PIECE).map(move |start| start..end.min(start + LONGEST_PIECE))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn nothing_past_4_gib_is_left_for_the_driver_to_fill() {
        let buffers = vec![Buffer::Data { bytes: 5 << 30, fill: 1, patches: Vec::new() }];
        let launch =
            Launch { buffers, scalars: Vec::new(), threads: [1; 3], dimensions: 1, local: None };
        let pieces = of(&launch, &Interface::default())[0].pieces();
        let uploaded: Vec<_> = pieces.iter().filter_map(Piece::upload).collect();
        assert_eq!((uploaded[0].start, uploaded[uploaded.len() - 1].end), (4 << 30, 5 << 30));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default()
        })]

        #[test]
        fn pieces_rebuild_the_buffer(
            runs in prop::collection::vec((prop_oneof![0..9_usize, 60_000..70_000_usize], 0..9_usize), 1..6),
        ) {
            let fill = 0x0403_0201_u32;
            let (mut patches, mut end) = (Vec::new(), 0);
            for (gap, len) in runs {
                patches.push((end + gap, Cow::from(Vec::from_iter((10..).take(len)))));
                end += gap + len;
            }
            patches.pop();
            let bytes = end.next_multiple_of(4);
            let mut expected = fill.to_le_bytes().repeat(bytes / 4);
            for (at, patch) in &patches {
                expected[*at..][..patch.len()].copy_from_slice(patch);
            }

            let content =
                Content::of_data(bytes, fill, &patches);
            let mut actual = vec![0; bytes];
            for piece in content.pieces() {
                match piece {
                    Piece::Upload(range) => content.write(range, &mut actual),
                    Piece::Fill(range) => actual[range.clone()]
                        .copy_from_slice(&fill.to_le_bytes().repeat(range.len() / 4)),
                }
            }
            prop_assert!(actual == expected);
        }
    }
}
