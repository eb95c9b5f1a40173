//! Attention as a closure: each arithmetic must pass, and each fault must not.

use half::f16;
use qconform_reference::{Role, Scheme, fast};
use qconform_vectors::Profile;

use super::{PLAIN as ATTENTION, heads, value_cols};
use crate::case::Var;
use crate::check::{Settings, Totals, sweep};
use crate::clock::Clock;
use crate::op::Op;
use crate::op::tests::{diagnosed, says, told_everything, write_output};
use crate::subject::{self, BuiltSubject, Layout};

/// What a subject does differently from the plainest right one.
#[derive(Clone, Copy)]
struct Way {
    /// Follows every operation.
    round: fn(f32) -> f32,
    /// What becomes of a block of K and of V before it is decoded.
    misread: [fn(&'static Scheme, &mut [u8]); 2],
    /// Whether a key, of so many, is looked at.
    visits: fn(usize, usize) -> bool,
    /// The head of K for a head of Q, given the size of a group and the heads of K.
    head_of: fn(usize, usize, usize) -> usize,
    /// Keys are gone through in parts of this size.
    part: usize,
    /// The weight of a part whose largest score lies this far from the largest of all.
    joining: fn(f32) -> f32,
    /// What the sum of the weights is scaled by, where the values are scaled by this.
    fading: fn(f32) -> f32,
    /// The element of Q that an element of K meets.
    meets: fn(usize) -> usize,
}

const PLAIN: Way = Way {
    round: |number| number,
    misread: [|_, _| {}; 2],
    visits: |_, _| true,
    head_of: |head, group, _| head / group,
    part: usize::MAX,
    joining: f32::exp,
    fading: |old| old,
    meets: |at| at,
};
const IN_F16: Way = Way { round: |number| f16::from_f32(number).to_f32(), ..PLAIN };

fn scheme() -> &'static Scheme {
    Scheme::named("q8_0").unwrap()
}

/// An online softmax over keys that are a score and a row of V each.
fn mean(way: Way, keys: &[(usize, f32, &[f32])]) -> Vec<f32> {
    let (round, length) = (way.round, keys.first().map_or(0, |key| key.2.len()));
    let of_part = |part: &[(usize, f32, &[f32])]| {
        let (mut top, mut total, mut sums) = (f32::NEG_INFINITY, 0.0, vec![0.0; length]);
        for &(_, score, row) in part {
            let (old, weight) = ((top - score).min(0.0).exp(), (score - top).min(0.0).exp());
            (top, total) = (top.max(score), total * (way.fading)(old) + weight);
            for (sum, value) in sums.iter_mut().zip(row) {
                *sum = round(round(*sum * round(old)) + round(round(weight) * value));
            }
        }
        (top, total, sums)
    };
    let parts = Vec::from_iter(keys.chunk_by(|a, b| a.0 / way.part == b.0 / way.part).map(of_part));
    let top = parts.iter().fold(f32::NEG_INFINITY, |top, part| top.max(part.0));
    let weight = |part: &(f32, f32, Vec<f32>)| (way.joining)(part.0 - top);
    let total: f32 = parts.iter().map(|part| weight(part) * part.1).sum();
    (0..length)
        .map(|at| parts.iter().map(|part| weight(part) * part.2[at]).sum::<f32>() / total)
        .collect()
}

fn compute(way: Way, layout: &Layout, buffers: &[&mut [u8]]) -> Vec<f32> {
    let (shape, round) = (&layout.shape, way.round);
    let input = |at: usize| layout.regions[at].view.gather(buffers[at]).into_owned();
    let [k, v] = [(0, way.misread[0]), (3, way.misread[1])].map(|(at, misread)| {
        let mut blocks = input(at);
        blocks.chunks_mut(scheme().block_bytes).for_each(|block| misread(scheme(), block));
        let mut numbers = vec![0.0; blocks.len() / scheme().block_bytes * scheme().block_len];
        fast::decode(scheme(), &blocks, &mut numbers);
        numbers
    });
    let (q, mask): (Vec<f32>, Vec<u16>) =
        (bytemuck::pod_collect_to_vec(&input(2)), bytemuck::pod_collect_to_vec(&input(4)));
    let (cols, [queries, group, _]) = (shape.row_blocks * scheme().block_len, shape.own);
    let (length, scale, mut output) =
        (value_cols(shape, cols), (cols as f32).sqrt().recip(), Vec::new());
    for (query, mask) in mask.chunks(shape.rows).enumerate() {
        let (sequence, mask) = (
            query / queries,
            Vec::from_iter(mask.iter().map(|&bits| f16::from_bits(bits).to_f32())),
        );
        let live = Vec::from_iter(
            (0..shape.rows).filter(|&key| mask[key].is_finite() && (way.visits)(key, shape.rows)),
        );
        for head in 0..heads(shape) {
            let q =
                &q[((sequence * heads(shape) + head) * queries + query % queries) * cols..][..cols];
            let first = (sequence * shape.ne2 + (way.head_of)(head, group, shape.ne2)) * shape.rows;
            let key = |&key: &usize| {
                let terms = (0..cols)
                    .map(|at| &q[(way.meets)(at)])
                    .zip(&k[(first + key) * cols..])
                    .filter(|(q, _)| **q != 0.0);
                let score =
                    terms.fold(0.0, |sum, (q, k)| round(sum + round(round(q * scale) * round(*k))));
                (key, round(score + mask[key]), &v[(first + key) * length..][..length])
            };
            output.extend(mean(way, &Vec::from_iter(live.iter().map(key))));
            output.resize((query * heads(shape) + head + 1) * length, 0.0);
        }
    }
    output
}

fn closure<'a>(way: Way, claims_f16: bool, clock: &'a Clock<'a>) -> BuiltSubject<'a> {
    let op = Op(&ATTENTION);
    let mut contract = told_everything(op, scheme());
    contract.constraints.mentioned.remove(&Var::Scale);
    contract.constraints.broadcasts = true;
    contract.f16_precision = claims_f16;
    op.constrain(&mut contract);
    subject::of_closure(contract, clock, move |layout, buffers| {
        let output = compute(way, layout, buffers);
        write_output(layout, buffers, bytemuck::cast_slice(&output));
    })
}

fn check(way: Way, claims_f16: bool, profile: Profile) -> Totals {
    let clock = Clock::new(&drop);
    let subject = closure(way, claims_f16, &clock);
    let settings = Settings { profile, fail_fast: true, ..Settings::quick() };
    let (plan, swept) = sweep::generated("attention", &subject, &settings, &drop).unwrap();
    assert!(swept.stop.is_none() && !plan.lacks_values);
    swept.totals
}

#[test]
fn right_arithmetic_passes_whole_and_in_parts() {
    let ways = [
        (PLAIN, false),
        (Way { part: 48, ..PLAIN }, false),
        (IN_F16, true),
        (Way { part: 32, ..IN_F16 }, true),
    ];
    for (turn, (way, claims_f16)) in ways.into_iter().enumerate() {
        let totals = check(way, claims_f16, Profile::Quick);
        assert!(!totals.has_failed() && totals.elements > 100_000, "{turn}: {:?}", totals.first);
        assert_eq!(totals.unjudged, 0);
    }
}

#[test]
fn f16_arithmetic_fails_unless_it_is_declared() {
    assert!(check(IN_F16, false, Profile::Quick).mismatches > 0);
}

#[test]
fn one_code_at_one_position_that_is_off_by_one_is_caught_even_in_f16() {
    fn misread(scheme: &'static Scheme, block: &mut [u8]) {
        let code = scheme.values().iter().filter(|value| value.role == Role::Code).nth(21).unwrap();
        if code.get(block) == 126 {
            code.set(block, 127);
        }
    }
    for operand in 0..2 {
        let mut way = IN_F16;
        way.misread[operand] = misread;
        assert!(check(way, true, Profile::Default).mismatches > 0, "{operand}");
    }
}

#[test]
fn lost_keys_wrong_heads_and_badly_joined_parts_are_caught_even_in_f16() {
    let faults = [
        Way { visits: |key, keys| key < keys / 32 * 32 || keys < 32, ..IN_F16 },
        Way { visits: |key, _| key != 128, ..IN_F16 },
        Way { head_of: |head, _, heads| head % heads, ..IN_F16 },
        Way { part: 128, joining: |_| 1.0, ..IN_F16 },
        Way { part: 128, joining: f32::exp2, ..IN_F16 },
    ];
    for (turn, way) in faults.into_iter().enumerate() {
        assert!(check(way, true, Profile::Quick).mismatches > 0, "{turn}");
    }
}

#[test]
fn a_diagnosis_tells_k_from_v_from_the_keys_from_the_joining_of_parts() {
    let unsigned: fn(&'static Scheme, &mut [u8]) =
        |_, block| block[2..].iter_mut().for_each(|code| *code &= 0x7f);
    let faults = [
        (Way { misread: [unsigned, |_, _| {}], ..PLAIN }, "bit 7 of the code of k is lost"),
        (Way { misread: [|_, _| {}, unsigned], ..PLAIN }, "bit 7 of the code of v is lost"),
        (Way { visits: |key, _| key < 128, ..PLAIN }, "the keys from number 128 on are left out"),
        (
            Way { head_of: |head, _, heads| head % heads, ..PLAIN },
            "head h of q takes head h % ne2 of k and v",
        ),
        (
            Way { part: 64, joining: |_| 1.0, ..PLAIN },
            "the parts of 64 keys are joined without being scaled to one largest score",
        ),
    ];
    for (way, claim) in faults {
        says(
            &diagnosed(&closure(way, false, &Clock::new(&drop))).1,
            &[&format!("cause: behaves as if {claim}")],
        );
    }
}

#[test]
fn a_fault_that_no_catalogue_has_is_put_down_to_the_first_stage_that_needs_it() {
    let faults = [
        (
            Way { fading: |_| 1.0, ..PLAIN },
            "look at what is rescaled when the largest score so far grows",
        ),
        (
            Way { meets: |at| if at % 8 == 5 { at - 1 } else { at }, ..PLAIN },
            "right while q is zero, but wrong if it is 2 at one of the elements 4, 5 of every 8, though not any other",
        ),
    ];
    for (way, words) in faults {
        let found = diagnosed(&closure(way, false, &Clock::new(&drop))).1;
        says(&found, &[words]);
        assert!(!found.contains("ne2") && !found.contains("cause: "), "{found}");
    }
}
