//! Blocks worked out by hand, and the edges of what the judge accepts.

use super::*;
use crate::deviation::Further;
use crate::{Deviation, Finding};

fn quantiser(name: &str) -> Quantiser {
    Quantiser::of(Scheme::named(name).unwrap()).unwrap()
}

/// These numbers, and then zeros.
fn padded(quantiser: &Quantiser, first: &[f32]) -> Vec<f32> {
    let mut x = first.to_vec();
    x.resize(quantiser.scheme.block_len, 0.0);
    x
}

fn block(quantiser: &Quantiser, first: &[f32]) -> Vec<u8> {
    let mut block = vec![0; quantiser.scheme.block_bytes];
    quantiser.quantise(&padded(quantiser, first), &mut block);
    block
}

/// The different findings on the reference's block, once some of its values are replaced.
fn findings(name: &str, first: &[f32], changes: &[(&str, u32)]) -> Vec<Finding> {
    let quantiser = quantiser(name);
    let reference = block(&quantiser, first);
    let (mut actual, mut found) = (reference.clone(), Vec::new());
    for (name, raw) in changes {
        let value = quantiser.scheme.values().iter().find(|value| value.name == *name);
        value.unwrap().set(&mut actual, *raw);
    }
    quantiser.judge(&padded(&quantiser, first), &reference, &actual, |_, _, finding| {
        found.push(finding)
    });
    found.dedup();
    found
}

fn further(deviation: Further) -> [Finding; 1] {
    [Finding::Deviates(deviation.alone())]
}

#[test]
fn numbers_come_back_as_their_nearest_levels() {
    let cases: [(&str, [f32; 3], [f32; 3]); 9] = [
        ("q4_0", [4.0, -3.9, 0.7], [4.0, -3.5, 0.5]),
        ("q4_1", [-1.0, 6.5, 0.8], [-1.0, 6.5, 1.0]),
        ("q5_0", [-16.0, 15.9, 2.4], [-16.0, 15.0, 2.0]),
        ("q8_0", [-254.0, 5.0, -5.0], [-254.0, 6.0, -6.0]),
        ("q8_k", [254.0, 5.0, 7.0], [254.0, 4.0, 8.0]),
        ("q2_0", [2.0, -1.1, 0.9], [2.0, -2.0, 0.0]),
        ("q1_0", [64.0, -64.0, 0.0], [1.0, -1.0, 1.0]),
        ("iq4_nl", [-127.0, 113.0, 13.0], [-127.0, 113.0, 13.0]),
        ("mxfp4", [7.9, 2.5, -0.3], [6.0, 2.0, -0.5]),
    ];
    for (name, x, wanted) in cases {
        let quantiser = quantiser(name);
        let block = block(&quantiser, &x);
        assert_eq!([0, 1, 2].map(|i| quantiser.scheme.element(&block, i)), wanted, "{name}");
    }
}

#[test]
fn a_tie_may_go_either_way_and_its_neighbourhood_may_not() {
    assert_eq!(findings("q8_0", &[127.0, 2.5], &[("code[1]", 2)]), further(Further::Tie));
    assert_eq!(findings("q8_0", &[127.0, 2.501], &[("code[1]", 2)]), [Finding::Wrong]);
    assert_eq!(findings("q8_0", &[127.0, 2.5], &[("code[1]", 4)]), [Finding::Wrong]);
    assert_eq!(findings("q8_0", &[127.0, 2.0], &[("code[1]", 3)]), [Finding::Wrong]);
    assert_eq!(findings("q1_0", &[1.0, -1e-20], &[("code[1]", 1)]), [Finding::Wrong]);
}

#[test]
fn the_scale_takes_its_sign_from_either_extreme_only_if_there_are_two() {
    let negated = [("d", 0x3c00), ("code[0]", 15), ("code[1]", 0)];
    assert_eq!(findings("q4_0", &[8.0, -8.0], &negated), further(Further::ScaleChoice));
    assert_eq!(findings("q4_0", &[8.0, -7.99], &negated), [Finding::Wrong]);
}

#[test]
fn a_scale_is_the_nearest_f16_and_never_nan() {
    let truncated = [Finding::Deviates(Deviation::OutputRounding.into())];
    assert_eq!(findings("q4_0", &[-8.006], &[("d", 0x3c00)]), truncated);
    assert_eq!(findings("q4_0", &[-8.002], &[("d", 0x3c01)]), [Finding::Wrong]);
    assert_eq!(findings("q4_0", &[], &[("d", 0x7e00)]), [Finding::Wrong]);
    assert_eq!(findings("q4_0", &[], &[("code[3]", 0)]), further(Further::ZeroBlock));
}

#[test]
fn the_sum_of_q8_1_is_that_of_its_codes_or_of_its_inputs() {
    let (x, sum) = ([127.0, -120.25], |number| [("s", Output::F16.nearest(number))]);
    assert_eq!(findings("q8_1", &x, &sum(7.0)), []);
    let [Finding::Deviates(set)] = findings("q8_1", &x, &sum(6.75))[..] else { panic!() };
    assert!(Further::InputSum.alone().is_subset(set));
    assert_eq!(findings("q8_1", &x, &sum(6.875)), [Finding::Wrong]);
}

#[test]
fn mxfp4_may_take_the_next_exponent_only_just_under_a_power_of_two() {
    let next = [("e", 128), ("code[0]", 6)];
    assert_eq!(findings("mxfp4", &[8.0_f32.next_down()], &next), further(Further::ScaleChoice));
    assert_eq!(findings("mxfp4", &[7.999], &next), [Finding::Wrong]);
}
