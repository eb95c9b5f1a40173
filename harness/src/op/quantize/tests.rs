//! A Q8_0 quantiser as a closure: each legitimate variant must pass, and each fault must not.

use half::f16;
use qconform_reference::Scheme;
use qconform_reference::internal::Further;

use super::{DENSE, INDEXED};
use crate::check::{Settings, Totals, sweep};
use crate::clock::Clock;
use crate::op::Op;
use crate::op::tests::{diagnosed, says, told_everything, write_output};
use crate::subject::{self, BuiltSubject};

/// What a subject does differently from the reference.
#[derive(Clone, Copy)]
struct Way {
    /// The code of a number, given the largest magnitude of its block.
    code: fn(f32, f32) -> f32,
    /// The stored scale, given the same magnitude.
    scale: fn(f32) -> f16,
    /// The row that is written, given the row of the source and its index.
    row: fn(usize, usize) -> usize,
    /// Whether the rows that no index names are cleared.
    clears: bool,
}

fn level(x: f32, largest: f32) -> f32 {
    if largest == 0.0 { 0.0 } else { x * (1.0 / (largest / 127.0)) }
}

const PLAIN: Way = Way {
    code: |x, largest| level(x, largest).round(),
    scale: |largest| f16::from_f32(largest / 127.0),
    row: |_, id| id,
    clears: false,
};

fn closure<'a>(op: Op, way: Way, clock: &'a Clock<'a>) -> BuiltSubject<'a> {
    let scheme = Scheme::named("q8_0").unwrap();
    let mut contract = told_everything(op, scheme);
    op.constrain(&mut contract);
    subject::of_closure(contract, clock, move |layout, buffers| {
        let shape = layout.shape;
        let read = |at: usize| {
            layout.regions.get(at).map(|region| region.view.gather(buffers[at]).into_owned())
        };
        let x: Vec<f32> = bytemuck::pod_collect_to_vec(&read(0).unwrap());
        let ids = read(2).map(|ids| bytemuck::pod_collect_to_vec::<_, u32>(&ids));
        let mut output = read(1).unwrap();
        if way.clears {
            output.fill(0);
        }
        let (count, [_, lists2, lists3]) =
            (if ids.is_some() { shape.own[0] } else { shape.rows }, shape.own);
        for (at, x) in x.chunks(shape.row_blocks * scheme.block_len).enumerate() {
            let (batch, row) = (at / count, at % count);
            let list = batch % shape.ne2 % lists2 + batch / shape.ne2 % lists3 * lists2;
            let row =
                ids.as_ref().map_or(row, |ids| (way.row)(row, ids[list * count + row] as usize));
            let blocks =
                &mut output[(batch * shape.rows + row) * shape.row_blocks * scheme.block_bytes..];
            for (block, x) in blocks.chunks_mut(scheme.block_bytes).zip(x.chunks(scheme.block_len))
            {
                let largest = x.iter().fold(0.0_f32, |most, x| most.max(x.abs()));
                block[..2].copy_from_slice(&(way.scale)(largest).to_le_bytes());
                block[2..]
                    .iter_mut()
                    .zip(x)
                    .for_each(|(code, &x)| *code = (way.code)(x, largest) as i8 as u8);
            }
        }
        write_output(layout, buffers, &output);
    })
}

fn check(op: Op, way: Way) -> Totals {
    let clock = Clock::new(&drop);
    let subject = closure(op, way, &clock);
    let (plan, swept) = sweep::generated("quantize", &subject, &Settings::quick(), &drop).unwrap();
    assert!(swept.stop.is_none() && !plan.lacks_values);
    swept.totals
}

#[test]
fn the_reference_rule_gives_the_same_bytes_dense_and_by_index() {
    for op in [Op(&DENSE), Op(&INDEXED)] {
        let totals = check(op, PLAIN);
        assert!(!totals.has_failed() && totals.elements > 100_000, "{:?}", totals.first);
        assert_eq!(totals.further, [0; Further::ALL.len()]);
    }
}

#[test]
fn other_ways_to_break_a_tie_pass_as_a_named_deviation() {
    let to_even = Way { code: |x, largest| level(x, largest).round_ties_even(), ..PLAIN };
    let up_by_division = Way { code: |x, largest| (x / (largest / 127.0) + 0.5).floor(), ..PLAIN };
    for way in [to_even, up_by_division] {
        let totals = check(Op(&DENSE), way);
        assert!(!totals.has_failed(), "{:?}", totals.first);
        assert!(totals.further[Further::Tie as usize] > 0);
    }
}

#[test]
fn truncation_a_bias_and_a_wrong_scale_fail() {
    let faults = [
        Way { code: |x, largest| level(x, largest).trunc(), ..PLAIN },
        Way { code: |x, largest| (level(x, largest) + 0.499).floor(), ..PLAIN },
        Way { code: |x, largest| (x / f16::from_f32(largest / 127.0).to_f32()).round(), ..PLAIN },
        Way {
            scale: |largest| f16::from_f32(largest * (127.0 / largest) / 127.0 * largest / 127.0),
            ..PLAIN
        },
        Way { scale: |largest| f16::from_f32(largest.max(1e-5) / 127.0), ..PLAIN },
        Way {
            scale: |largest| {
                f16::from_f32_const(f32::from_bits((largest / 127.0).to_bits() & !0x1fff))
            },
            ..PLAIN
        },
    ];
    for (turn, way) in faults.into_iter().enumerate() {
        assert!(check(Op(&DENSE), way).mismatches > 0, "{turn}");
    }
}

#[test]
fn ignored_indices_and_cleared_rows_fail() {
    for way in [Way { row: |row, _| row, ..PLAIN }, Way { clears: true, ..PLAIN }] {
        assert!(check(Op(&INDEXED), way).mismatches > 0);
    }
}

#[test]
fn a_diagnosis_names_the_rounding_the_scale_and_the_rows() {
    let by_128 = Way {
        code: |x, largest| level(x, largest / 128.0 * 127.0).round(),
        scale: |largest| f16::from_f32(largest / 128.0),
        ..PLAIN
    };
    let faults = [
        (
            Way { code: |x, largest| level(x, largest).trunc(), ..PLAIN },
            "a level is cut off towards zero",
        ),
        (by_128, "the scale is the largest magnitude / 128, not / 127"),
        (Way { row: |row, _| row, ..PLAIN }, "ids is ignored"),
    ];
    for (way, claim) in faults {
        says(
            &diagnosed(&closure(Op(&INDEXED), way, &Clock::new(&drop))).1,
            &[&format!("cause: behaves as if {claim}")],
        );
    }
}

#[test]
fn a_fault_that_no_catalogue_has_is_shown_by_the_values_that_it_spoils() {
    let faults = [
        (
            Way { scale: |largest| f16::from_f32(3.0 * largest / 127.0), ..PLAIN },
            &["where: in d of a block", "times the right value in", "and the codes are right"][..],
        ),
        (
            Way { code: |x, largest| level(x, largest).round().abs(), ..PLAIN },
            &["studied have the wrong sign, and belong to negative numbers"],
        ),
        (
            Way { code: |x, largest| level(x, largest).round().min(126.0), ..PLAIN },
            &["studied are 0x7e, and belong to positive numbers", "stored as 0x7e for 0x7f"],
        ),
    ];
    for (way, pieces) in faults {
        says(&diagnosed(&closure(Op(&DENSE), way, &Clock::new(&drop))).1, pieces);
    }
}
