//! Judges a whole buffer of decoded elements: vector instructions pass over those that are exact,
//! and settle zero signs and overflows. Only the rest go to the formula.

use std::cell::Cell;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u32x16};
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::prefetch;
use super::quantity::{Quantity, is_copy};
use crate::fast::{Path, on_path};
use crate::{Deviation, Deviations, Finding, Output, ScaleClass, ScaleFormat, Scheme};

/// Elements judged at a time: whole blocks of any scheme, and so few that memory is never left idle
/// for long while they are decoded.
const STRETCH: usize = 512;
/// Elements that share one word of marks.
const RUN: usize = 64;

const ZERO_SIGN: Finding = Finding::Deviates(Deviations::NONE.with(Deviation::ZeroSign));

/// Judges `actual`, the little-endian results for all of `blocks`. For each element that is not
/// exact, in order, calls `differs(index, expected bits, actual bits, finding)`.
///
/// # Panics
///
/// Unless `blocks` is whole blocks and `actual` has one result for each of their elements.
pub fn blocks(
    scheme: &Scheme,
    blocks: &[u8],
    output: Output,
    actual: &[u8],
    mut differs: impl FnMut(usize, u32, u32, Finding),
) {
    scan(Path::best(), Buffer { scheme, blocks, output, actual }, None, &mut differs);
}

/// As [`blocks`], but the elements that differ only in the sign of zero, and the unjudged ones, are
/// counted and not reported. They can be half of all, and a call for each takes most of the time.
pub fn tally(
    scheme: &Scheme,
    blocks: &[u8],
    output: Output,
    actual: &[u8],
    mut differs: impl FnMut(usize, u32, u32, Finding),
) -> Tally {
    let mut tally = Tally::default();
    scan(Path::best(), Buffer { scheme, blocks, output, actual }, Some(&mut tally), &mut differs);
    tally
}

/// The elements that [`tally`] did not report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Those that are the other zero.
    pub zero_signs: u64,
    /// Those whose value is undefined.
    pub unjudged: u64,
}

/// Blocks and a kernel's results for them.
#[derive(Clone, Copy)]
struct Buffer<'a> {
    scheme: &'a Scheme,
    blocks: &'a [u8],
    output: Output,
    actual: &'a [u8],
}

impl Buffer<'_> {
    fn len(&self) -> usize {
        self.actual.len() / self.output.bytes()
    }
}

type Differs<'a> = &'a mut dyn FnMut(usize, u32, u32, Finding);

fn scan(path: Path, buffer: Buffer, mut tally: Option<&mut Tally>, differs: Differs) {
    thread_local! {
    /// Many buffers are short, and clearing the scratch would take longer than judging them.
    static SPARE: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
    }
    let scheme = buffer.scheme;
    scheme.assert_sizes(buffer.blocks, buffer.len());
    let mut scratch = SPARE.take().unwrap_or_else(Scratch::new);
    let blocks = buffer.blocks.chunks(STRETCH / scheme.block_len * scheme.block_bytes);
    let size = STRETCH * buffer.output.bytes();
    for (n, (blocks, actual)) in blocks.zip(buffer.actual.chunks(size)).enumerate() {
        prefetch::ahead_of(buffer.actual, n * size..(n + 1) * size);
        let stretch = Buffer { blocks, actual, ..buffer };
        scratch.mark(path, stretch);
        scratch.report(stretch, n * STRETCH, tally.as_deref_mut(), differs);
    }
    SPARE.set(Some(scratch));
}

/// One bit for each element of a run.
#[derive(Clone, Copy, Default)]
struct Marks {
    /// The element is not known to be exact.
    suspect: u64,
    /// Of those: it is the other zero, under a defined scale.
    zero_signs: u64,
    /// Of those: the expected value is NaN or too large for the output type.
    overflows: u64,
}

#[repr(align(64))]
struct Aligned<T>([T; STRETCH]);

/// The room in which one stretch after another is judged.
struct Scratch {
    decoded: Aligned<f32>,
    /// Expected and actual results as little-endian words, where the buffers are not that already.
    expected: Aligned<[u8; 4]>,
    actual: Aligned<[u8; 4]>,
    marks: [Marks; STRETCH / RUN],
}

impl Scratch {
    fn new() -> Box<Self> {
        Box::new(Self {
            decoded: Aligned([0.0; _]),
            expected: Aligned([[0; 4]; _]),
            actual: Aligned([[0; 4]; _]),
            marks: [Marks::default(); _],
        })
    }

    fn mark(&mut self, path: Path, stretch: Buffer) {
        let Buffer { scheme, blocks, output, actual } = stretch;
        let len = stretch.len();
        path.decode(scheme, blocks, &mut self.decoded.0[..len]);

        let mut largest = output.largest();
        let expected = if output == Output::F32 {
            bytemuck::cast_slice(&self.decoded.0)
        } else if output == Output::I32 && is_copy(scheme, output) {
            // An f32 does not hold every integer.
            largest = f32::MAX;
            to_words(path, blocks, output, &mut self.expected.0)
        } else {
            narrow(path, &self.decoded.0[..len], output, &mut self.expected.0)
        };
        let in_place = output.bytes() == 4 && len.is_multiple_of(RUN);
        let actual =
            if in_place { actual } else { to_words(path, actual, output, &mut self.actual.0) };

        let marks = &mut self.marks[..len.div_ceil(RUN)];
        compare(path, &self.decoded.0, expected, actual, largest, magnitude_mask(output), marks);
        if !len.is_multiple_of(RUN) {
            let (last, used) = (&mut marks[len / RUN], (1 << (len % RUN)) - 1);
            last.suspect &= used;
            last.zero_signs &= used;
            last.overflows &= used;
        }
        for (scale, format) in scheme.scales().filter(|&(_, format)| hides_undefined_scales(format))
        {
            scale.get_each(blocks, scheme.block_bytes, |n, raw| {
                if format.class(raw) == ScaleClass::Undefined {
                    self.suspect_all(n * scheme.block_len..(n + 1) * scheme.block_len);
                }
            });
        }
    }

    #[cold]
    fn suspect_all(&mut self, elements: Range<usize>) {
        for index in elements {
            let marks = &mut self.marks[index / RUN];
            marks.suspect |= 1 << (index % RUN);
            marks.zero_signs &= !(1 << (index % RUN));
        }
    }

    fn report(
        &self,
        stretch: Buffer,
        first: usize,
        mut tally: Option<&mut Tally>,
        differs: Differs,
    ) {
        let Buffer { scheme, blocks, output, actual } = stretch;
        let sign = 1 << (8 * output.bytes() - 1);
        for (run, marks) in self.marks[..stretch.len().div_ceil(RUN)].iter().enumerate() {
            let mut suspect = marks.suspect;
            if suspect != 0
                && let Some(tally) = &mut tally
            {
                tally.zero_signs += u64::from(marks.zero_signs.count_ones());
                tally.unjudged += u64::from(marks.overflows.count_ones());
                suspect &= !(marks.zero_signs | marks.overflows);
            }
            while suspect != 0 {
                let bit = suspect.trailing_zeros();
                suspect &= suspect - 1;
                let index = run * RUN + bit as usize;
                let actual = output.read(actual, index);
                if marks.zero_signs >> bit & 1 == 1 {
                    differs(first + index, actual ^ sign, actual, ZERO_SIGN);
                } else if marks.overflows >> bit & 1 == 1 {
                    differs(
                        first + index,
                        output.nearest(self.decoded.0[index].into()),
                        actual,
                        Finding::Unjudged,
                    );
                } else {
                    match (by_formula(scheme, blocks, index, output, actual), &mut tally) {
                        ((_, Finding::Exact), _) => {}
                        ((_, Finding::Unjudged), Some(tally)) => tally.unjudged += 1,
                        ((_, ZERO_SIGN), Some(tally)) => tally.zero_signs += 1,
                        ((expected, finding), _) => {
                            differs(first + index, expected, actual, finding)
                        }
                    }
                }
            }
        }
    }
}

/// Kept out of line, so that the loop over zero signs stays in registers.
#[inline(never)]
fn by_formula(
    scheme: &Scheme,
    blocks: &[u8],
    index: usize,
    output: Output,
    actual: u32,
) -> (u32, Finding) {
    let block = &blocks[index / scheme.block_len * scheme.block_bytes..];
    let quantity = Quantity::element(scheme, block, index % scheme.block_len, output);
    (quantity.expected(output), quantity.judge(output, actual, Deviations::ALL))
}

/// Whether an undefined scale can give finite elements. An infinity or a NaN never does.
fn hides_undefined_scales(format: ScaleFormat) -> bool {
    match format {
        ScaleFormat::F16 | ScaleFormat::Bf16 | ScaleFormat::F32 => false,
        ScaleFormat::BoundedF32 | ScaleFormat::E8m0 | ScaleFormat::Ue4m3 => true,
    }
}

/// The bits of which a zero has none set.
fn magnitude_mask(output: Output) -> u32 {
    match output {
        Output::F32 => 0x7fff_ffff,
        Output::F16 | Output::Bf16 => 0x7fff,
        Output::I32 => u32::MAX,
    }
}

fn to_words<'a>(path: Path, results: &[u8], output: Output, words: &'a mut [[u8; 4]]) -> &'a [u8] {
    if output.bytes() == 4 {
        words.as_flattened_mut()[..results.len()].copy_from_slice(results);
    } else {
        fill(path, words, results.as_chunks().0, |bytes| u16::from_le_bytes(bytes).into());
    }
    words.as_flattened()
}

/// What a NaN becomes does not matter, since it is not judged.
fn narrow<'a>(path: Path, decoded: &[f32], output: Output, words: &'a mut [[u8; 4]]) -> &'a [u8] {
    match output {
        Output::F32 => fill(path, words, decoded, f32::to_bits),
        Output::I32 => fill(path, words, decoded, |number| number as i32 as u32),
        // To the nearest, ties to even, without the branches that keep `half` from vectorising.
        Output::Bf16 => fill(path, words, decoded, |number| {
            let bits = number.to_bits();
            bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16
        }),
        Output::F16 => {
            let halves = &mut [f16::ZERO; STRETCH][..decoded.len()];
            halves.convert_from_f32_slice(decoded);
            fill(path, words, halves, |half| half.to_bits().into());
        }
    }
    words.as_flattened()
}

fn fill<T: Copy>(path: Path, words: &mut [[u8; 4]], items: &[T], word: impl Fn(T) -> u32) {
    on_path!(path, _simd => {
        for (bytes, &item) in words.iter_mut().zip(items) {
            *bytes = word(item).to_le_bytes();
        }
    });
}

/// Marks one run for each place in `marks`.
fn compare(
    path: Path,
    decoded: &[f32],
    expected: &[u8],
    actual: &[u8],
    largest: f32,
    magnitude: u32,
    marks: &mut [Marks],
) {
    let decoded = bytemuck::cast_slice::<f32, u8>(decoded).as_chunks().0;
    let results = expected.as_chunks().0.iter().zip(actual.as_chunks().0);
    on_path!(path, simd => {
        for ((marks, decoded), (expected, actual)) in marks.iter_mut().zip(decoded).zip(results) {
            *marks = compare_run(simd, [decoded, expected, actual], largest.to_bits(), magnitude);
        }
    });
}

#[inline(always)]
fn compare_run<S: Simd>(
    simd: S,
    [decoded, expected, actual]: [&[u8; 4 * RUN]; 3],
    largest: u32,
    magnitude: u32,
) -> Marks {
    // Floats of one sign are ordered as their bits are, with NaNs above all.
    let (mut different, mut peak) = (u32x16::splat(simd, 0), u32x16::splat(simd, 0));
    for n in 0..RUN / 16 {
        different |= words(simd, expected, n) ^ words(simd, actual, n);
        peak = peak.max(words(simd, decoded, n) & 0x7fff_ffff);
    }
    let mut marks = Marks::default();
    if peak.simd_gt(largest).any_true() {
        for n in 0..RUN / 16 {
            marks.overflows |=
                (words(simd, decoded, n) & 0x7fff_ffff).simd_gt(largest).to_bitmask() << (16 * n);
        }
        marks.suspect = marks.overflows;
    }
    if different.simd_eq(0).any_false() {
        for n in 0..RUN / 16 {
            let (expected, actual) = (words(simd, expected, n), words(simd, actual, n));
            marks.suspect |= (expected.simd_eq(actual).to_bitmask() ^ 0xffff) << (16 * n);
            marks.zero_signs |=
                ((expected | actual) & magnitude).simd_eq(0).to_bitmask() << (16 * n);
        }
        marks.zero_signs &= marks.suspect & !marks.overflows;
    }
    marks
}

/// Vector `n` of a run.
#[inline(always)]
fn words<S: Simd>(simd: S, run: &[u8; 4 * RUN], n: usize) -> u32x16<S> {
    u8x64::from_slice(simd, &run[64 * n..][..64]).bitcast()
}

#[cfg(test)]
mod tests;
