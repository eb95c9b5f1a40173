//! Holds a quantiser's output against the reference's blocks, and against those of faulty quantisers.

use qconform_reference::Finding;
use qconform_reference::internal::Quantiser;

use super::{PERIOD_BLOCKS, quantiser, sources};
use crate::case::{Case, Holds, SRC};
use crate::op::fault::Order;
use crate::op::get_rows::index_faults;
use crate::op::judge::ENOUGH_WRONG;
use crate::op::{Contract, Difference, Differences, Fault, activations};

pub(super) fn compare(
    quantiser: &Quantiser,
    contract: &Contract,
    case: &Case,
    output: &[u8],
    differences: &mut Differences<'_>,
) -> u64 {
    let (scheme, row_blocks) = (contract.scheme, case.shape.row_blocks);
    let (size, floats) = (scheme.block_bytes, case.get::<f32>(SRC));
    let mut is_carried = vec![false; size];
    contract
        .carried_fields
        .iter()
        .for_each(|&field| is_carried[scheme.fields[field].bytes()].fill(true));
    let carried = is_carried.iter().filter(|is| **is).count();
    let numbers = |block: usize| &floats[block * scheme.block_len..][..scheme.block_len];
    // The reference's blocks for the first period serve wherever the same numbers come again.
    let mut known = vec![0; PERIOD_BLOCKS.min(floats.len() / scheme.block_len) * size];
    known
        .chunks_mut(size)
        .enumerate()
        .for_each(|(at, block)| quantiser.quantise(numbers(at), block));
    let (mut made, mut wrong) = (vec![0; size], 0);

    for (row, source) in sources(case).into_iter().enumerate() {
        if wrong > ENOUGH_WRONG {
            return (row * row_blocks * carried) as u64;
        }
        for block in 0..row_blocks {
            let start = (row * row_blocks + block) * size;
            let actual = &output[start..][..size];
            let mut report = |byte: usize, expected: u8, finding| {
                if is_carried[byte] {
                    wrong += u64::from(finding == Finding::Wrong);
                    let (index, actual) = (start + byte, actual[byte].into());
                    (differences.report)(Difference {
                        index,
                        source: index,
                        expected: expected.into(),
                        actual,
                        finding,
                    });
                }
            };
            let Some(source) = source.map(|row| row * row_blocks + block) else {
                let kept = &case.blocks[start..][..size];
                if kept != actual {
                    let changed = (0..size).filter(|&byte| kept[byte] != actual[byte]);
                    changed.for_each(|byte| report(byte, kept[byte], Finding::Wrong));
                }
                continue;
            };
            let (x, first) = (numbers(source), source % PERIOD_BLOCKS);
            let reference = if bytemuck::cast_slice::<_, u8>(x)
                == bytemuck::cast_slice::<_, u8>(numbers(first))
            {
                &known[first * size..][..size]
            } else {
                quantiser.quantise(x, &mut made);
                &made
            };
            if reference != actual {
                quantiser.judge(x, reference, actual, report);
            }
        }
    }
    (case.shape.blocks() * carried) as u64
}

pub(super) fn faults(contract: &Contract) -> Vec<Fault> {
    let of_rule = |(claim, quantiser): (String, Quantiser)| {
        Fault::judged(claim, move |contract, case, output| {
            let mut refuting = Vec::new();
            let report = &mut |one: Difference| {
                refuting.extend(contract.is_wrong(&one).then_some(one.index))
            };
            compare(&quantiser, contract, case, output, &mut Differences { report, counts: None });
            refuting
        })
    };
    let mut faults = Vec::from_iter(quantiser(contract.scheme).faults().into_iter().map(of_rule));
    let orders: [(&str, Order); 4] = [
        ("the codes of a block's two halves are swapped", |at, len| (at + len / 2) % len),
        ("neighbouring codes are swapped", |at, _| at ^ 1),
        ("neighbouring numbers share a byte, where the halves of a block should", |at, len| {
            at % (len / 2) * 2 + at / (len / 2)
        }),
        ("the codes of a block are in reverse order", |at, len| len - 1 - at),
    ];
    faults.extend(orders.map(|(claim, source)| {
        Fault::inputs(claim, move |contract, case| {
            for x in case.get_mut::<f32>(SRC).chunks_mut(contract.scheme.block_len) {
                let before = x.to_vec();
                x.iter_mut().enumerate().for_each(|(at, x)| *x = before[source(at, before.len())]);
            }
        })
    }));
    faults.push(Fault::inputs("the numbers are rounded to f16 first", |_, case| {
        activations::fit(activations::schemes()[1], case.get_mut(SRC), true);
    }));
    if contract.op.holding(Holds::Indices).is_some() {
        faults.extend(index_faults());
    }
    faults
}
