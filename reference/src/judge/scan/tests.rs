//! The vector paths must say of each element just what the formula says.

use super::{Buffer, STRETCH, Scratch, Tally, scan};
use crate::testing::Noise;
use crate::{Deviation, Finding, Output, fast, judge, schemes};

#[test]
fn every_path_finds_what_judging_each_element_finds() {
    let mut noise = Noise::new();
    for (&scheme, output) in
        schemes().iter().flat_map(|scheme| Output::ALL.map(|output| (scheme, output)))
    {
        // The shorter buffers follow the longer, and meet what it left in the scratch.
        for count in [16 * STRETCH / scheme.block_len + 3, 1, 0] {
            let blocks = noise.blocks(scheme, count);
            let (mut actual, mut findings) = (Vec::new(), Vec::new());
            for index in 0..count * scheme.block_len {
                let block = &blocks[index / scheme.block_len * scheme.block_bytes..];
                let i = index % scheme.block_len;
                let expected = judge::expected(scheme, block, i, output);
                let all = u32::MAX >> (32 - 8 * output.bytes());
                // Long exact runs alternate with runs of every kind of difference.
                let result = all
                    & match noise.next() % 8 {
                        _ if index / 200 % 2 == 1 => expected,
                        0 | 1 => expected ^ (all / 2 + 1),
                        2 => expected.wrapping_add(1),
                        3 => 0,
                        4 => noise.next(),
                        5 => output.nearest(scheme.element(block, i).into()),
                        _ => expected,
                    };
                actual.extend(&result.to_le_bytes()[..output.bytes()]);
                findings.push((
                    index,
                    expected,
                    result,
                    judge::element(scheme, block, i, output, result),
                ));
            }
            findings.retain(|found| found.3 != Finding::Exact);
            check(Buffer { scheme, blocks: &blocks, output, actual: &actual }, findings);
        }
    }
}

#[test]
fn every_path_narrows_ties_and_their_neighbours_as_the_formula_does() {
    let scheme = crate::testing::scheme("f32");
    for (output, dropped) in [(Output::F16, 13), (Output::Bf16, 16)] {
        let ties = (0..1 << (32 - dropped)).map(|kept| kept << dropped | 1 << (dropped - 1));
        let numbers: Vec<u32> = ties.flat_map(|tie| [tie - 1, tie, tie + 1]).collect();
        let blocks = bytemuck::cast_slice(&numbers);
        let nearest = |&bits: &u32| output.nearest(f32::from_bits(bits).into()) as u16;
        let actual: Vec<_> = numbers.iter().map(nearest).collect();
        let buffer = Buffer { scheme, blocks, output, actual: bytemuck::cast_slice(&actual) };
        for path in fast::paths() {
            let mut scratch = Scratch::new();
            for first in (0..numbers.len()).step_by(STRETCH) {
                let blocks = &buffer.blocks[4 * first..][..4 * STRETCH];
                let actual = &buffer.actual[2 * first..][..2 * STRETCH];
                scratch.mark(path, Buffer { blocks, actual, ..buffer });
                let is_settled = scratch.marks.iter().all(|marks| marks.suspect == marks.overflows);
                assert!(is_settled, "{} from {:#x}", output.name(), numbers[first]);
            }
        }
    }
}

fn check(buffer: Buffer, findings: Vec<(usize, u32, u32, Finding)>) {
    let mut rest = findings.clone();
    let mut take = |finding| rest.extract_if(.., |found| found.3 == finding).count() as u64;
    let counts = Tally {
        zero_signs: take(Finding::Deviates(Deviation::ZeroSign.into())),
        unjudged: take(Finding::Unjudged),
    };
    for path in fast::paths() {
        let place = format!("{} to {} on {}", buffer.scheme, buffer.output.name(), path.name());
        let mut tally = Tally::default();
        for (tally, expected) in [(None, &findings), (Some(&mut tally), &rest)] {
            let mut expected = expected.iter().copied();
            scan(path, buffer, tally, &mut |index, right, actual, finding| {
                assert_eq!(Some((index, right, actual, finding)), expected.next(), "{place}");
            });
            assert_eq!(expected.next(), None, "{place}");
        }
        assert_eq!(tally, counts, "{place}");
    }
}
