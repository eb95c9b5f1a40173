//! Both sides of the boundary of each deviation and each unjudged class.

use super::{Part, element, element_within, expected, group};
use crate::Deviation::{F16Flush, F32Flush, OutputFlush, OutputRounding, Rounding, ZeroSign};
use crate::Finding::{Exact, Unjudged, Wrong};
use crate::Output::{Bf16, F16, F32, I32};
use crate::scale::power_of_two;
use crate::testing::{Noise, block, scheme};
use crate::{Deviation, Deviations, Finding, Output, schemes};

const ONE: u32 = 0x3c00;
const NEGATIVE: u32 = 1 << 31;

fn by<const N: usize>(deviations: [Deviation; N]) -> Finding {
    Finding::Deviates(deviations.into_iter().collect())
}

fn bits(number: f64) -> u32 {
    assert_eq!(f64::from(number as f32), number, "not an f32");
    (number as f32).to_bits()
}

/// Judges each result as element 0 of a block that holds `values`.
#[track_caller]
fn check(name: &str, values: &[(&str, u32)], output: Output, results: &[(u32, Finding)]) {
    let scheme = scheme(name);
    let block = block(scheme, values);
    for &(actual, finding) in results {
        assert_eq!(element(scheme, &block, 0, output, actual), finding, "{actual:#x}");
    }
}

#[test]
fn an_exact_product_has_one_right_value() {
    let three = bits(3.0);
    let wrong = [three + 1, three - 1, three | NEGATIVE, 0, 0x7f80_0000, 0x7fc0_0000];
    check("q4_0", &[("d", ONE), ("code[0]", 11)], F32, &[(three, Exact)]);
    check("q4_0", &[("d", ONE), ("code[0]", 11)], F32, &wrong.map(|actual| (actual, Wrong)));
}

#[test]
fn only_the_other_zero_is_a_zero_sign() {
    let values = [("d", 0xbc00), ("code[0]", 8)];
    check(
        "q4_0",
        &values,
        F32,
        &[(NEGATIVE, Exact), (0, by([ZeroSign])), (1, Wrong), (NEGATIVE | 1, Wrong)],
    );
    check(
        "q4_0",
        &values,
        F16,
        &[(0x8000, Exact), (0, by([ZeroSign])), (1, Wrong), (0x8001, Wrong)],
    );
    check("q4_0", &values, I32, &[(0, Exact), (NEGATIVE, Wrong)]);
}

#[test]
fn only_a_subnormal_f16_scale_may_be_flushed_and_to_either_zero() {
    let flushed = by([F16Flush]);
    check(
        "q8_0",
        &[("d", 0x83ff), ("code[0]", 100)],
        F32,
        &[(0, flushed), (NEGATIVE, flushed), (1, Wrong)],
    );
    check("q8_0", &[("d", 0x0400), ("code[0]", 1)], F32, &[(0, Wrong)]);
    check("q8_0", &[("d", 0x8001), ("code[0]", 0)], F32, &[(0, by([ZeroSign]))]);
    check("f16", &[("x", 0x03ff)], F32, &[(0, flushed)]);
    check("f16", &[("x", 0x03ff)], Bf16, &[(0, flushed)]);
    check("f16", &[("x", 0x0400)], F32, &[(0, Wrong)]);
    check("nvfp4", &[("scale[0]", 1), ("code[0]", 1)], F32, &[(0, Wrong)]);
}

#[test]
fn each_scale_of_a_pair_is_flushed_on_its_own() {
    let (unit, flushed) = (power_of_two(-24), by([F16Flush]));
    let pair = |d, dmin| {
        [("d", d), ("dmin", dmin), ("sub_scale[0]", 2), ("sub_min[0]", 1), ("code[0]", 5)]
    };
    let result = |units: f64| bits(units * unit);
    check(
        "q4_k",
        &pair(1, 3),
        F32,
        &[
            (result(7.0), Exact),
            (result(10.0), flushed),
            (result(-3.0), flushed),
            (0, flushed),
            (result(3.0), Wrong),
        ],
    );
    check(
        "q4_k",
        &pair(1, 0x400),
        F32,
        &[(result(-1024.0), flushed), (result(10.0), Wrong), (0, Wrong)],
    );
    check(
        "q4_k",
        &pair(0x400, 3),
        F32,
        &[(result(10240.0), flushed), (result(-3.0), Wrong), (0, Wrong)],
    );
}

#[test]
fn a_subnormal_f32_scale_may_be_flushed_even_if_the_result_is_normal() {
    let flushed = by([F32Flush]);
    check("q8_k", &[("d", 0x7f_ffff), ("code[0]", 64)], F32, &[(0, flushed), (NEGATIVE, flushed)]);
    check("q8_k", &[("d", 0x80_0000), ("code[0]", 1)], F32, &[(0, Wrong)]);
    check("q8_k", &[("d", 5), ("code[0]", 3)], F32, &[(15, Exact), (0, flushed), (14, Wrong)]);
    check("mxfp4", &[("e", 1), ("code[0]", 7)], F32, &[(0, flushed)]);
    check("mxfp4", &[("e", 2), ("code[0]", 1)], F32, &[(0, Wrong)]);
    check("bf16", &[("x", 0x807f)], F32, &[(0, flushed)]);
    check("bf16", &[("x", 0x0080)], F32, &[(0, Wrong)]);
    check("f32", &[("x", 0x7f_0000)], Bf16, &[(0x7f, Exact), (0, flushed)]);
}

#[test]
fn a_copy_changes_nothing_but_the_sign_of_zero() {
    check("f32", &[("x", 1)], F32, &[(1, Exact), (0, Wrong), (2, Wrong)]);
    check("f16", &[("x", 1)], F16, &[(1, Exact), (0, Wrong), (2, Wrong)]);
    check("bf16", &[("x", 1)], Bf16, &[(1, Exact), (0, Wrong), (2, Wrong)]);
    check("f32", &[("x", NEGATIVE)], F32, &[(0, by([ZeroSign]))]);
    check("i32", &[("x", 0x100_0001)], I32, &[(0x100_0001, Exact), (0x100_0000, Wrong)]);
    check("i32", &[("x", NEGATIVE)], I32, &[(NEGATIVE, Exact), (0, Wrong)]);
}

#[test]
fn an_inexact_product_may_be_the_other_neighbour_and_no_more() {
    // 3 * (1 + 2^-23) is a step and a half above 3.
    let (three, rounded) = (bits(3.0), by([Rounding]));
    check(
        "q8_k",
        &[("d", bits(1.0) + 1), ("code[0]", 3)],
        F32,
        &[(three, Wrong), (three + 1, rounded), (three + 2, Exact), (three + 3, Wrong)],
    );
    check(
        "q8_k",
        &[("d", bits(1.0) + 2), ("code[0]", 3)],
        F32,
        &[(three + 2, Wrong), (three + 3, Exact), (three + 4, Wrong)],
    );
    let edge = bits(16_777_216.0);
    check(
        "i32",
        &[("x", 0x100_0001)],
        F32,
        &[(edge - 1, Wrong), (edge, Exact), (edge + 1, rounded), (edge + 2, Wrong)],
    );
    check("i32", &[("x", 0x100_0000)], F32, &[(edge - 1, Wrong), (edge + 1, Wrong)]);
}

#[test]
fn an_affine_sum_may_round_only_outside_the_window() {
    for scheme in schemes() {
        let Some(window) = scheme.window() else { continue };
        for gap in [window.start() - 1, *window.start(), *window.end(), window.end() + 1] {
            let mut block = vec![0xff; scheme.block_bytes];
            scheme.values()[0].set(&mut block, ONE);
            scheme.values()[1].set(&mut block, ((15 + gap) as u32) << 10);
            let finding = element(scheme, &block, 0, F32, expected(scheme, &block, 0, F32) + 1);
            assert_eq!(
                finding,
                if window.contains(&gap) { Wrong } else { by([Rounding]) },
                "{scheme} {gap}"
            );
        }
    }
    // A subnormal scale has the exponent of the smallest normal one.
    let near = |m: f64| bits(m + power_of_two(-15)) + 1;
    check("q4_1", &[("d", 0x200), ("m", 13 << 10), ("code[0]", 1)], F32, &[(near(0.25), Wrong)]);
    check(
        "q4_1",
        &[("d", 0x200), ("m", 14 << 10), ("code[0]", 1)],
        F32,
        &[(near(0.5), by([Rounding]))],
    );
}

#[test]
fn rounding_ends_at_a_share_of_the_terms_magnitudes() {
    // 2^-21 of 8200 is just over eight of the steps between the floats below 8192.
    let (sum, rounded) = (bits(-8184.0), by([Rounding]));
    let results = [
        (sum - 9, Wrong),
        (sum - 8, rounded),
        (sum, Exact),
        (sum + 8, rounded),
        (sum + 9, Wrong),
        (0x7fc0_0000, Wrong),
    ];
    check("q4_1", &[("d", ONE), ("m", 0xf000), ("code[0]", 8)], F32, &results);
    // A small code counts as the middle one: 2^-21 of 8 is 2^-18.
    let (m, bound) = (power_of_two(-10), power_of_two(-18));
    let results = [(bits(m + bound), rounded), (bits(m + 1.125 * bound), Wrong)];
    check("q4_1", &[("d", ONE), ("m", 5 << 10), ("code[0]", 0)], F32, &results);
}

#[test]
fn a_sum_of_one_term_does_not_round() {
    check("q4_1", &[("d", ONE), ("m", 0), ("code[0]", 3)], F32, &[(bits(3.0) + 1, Wrong)]);
    check("q4_1", &[("d", 0), ("m", ONE), ("code[0]", 3)], F32, &[(bits(1.0) + 1, Wrong)]);
}

#[test]
fn fused_and_recentred_affine_kernels_are_never_wrong() {
    let mut noise = Noise::new();
    for scheme in schemes().iter().filter(|scheme| scheme.window().is_some()) {
        let blocks = noise.blocks(scheme, (1 << 18) / scheme.block_len);
        let mut rounded = 0;
        for block in blocks.chunks_exact(scheme.block_bytes).filter(|block| scheme.is_judged(block))
        {
            for i in 0..scheme.block_len {
                let part = |part| f32::from_bits(group(scheme, block, i, part, F32, 0).0);
                let (scale, min) = (part(Part::Scale), part(Part::Min));
                let code = &scheme.formula(i).product.last().unwrap().value;
                let (q, middle) = (code.get(block) as f32, (1 << (code.width() - 1)) as f32);
                assert_eq!(element(scheme, block, i, F32, scale.mul_add(q, -min).to_bits()), Exact);
                match element(
                    scheme,
                    block,
                    i,
                    F32,
                    (scale * (q - middle) + (middle * scale - min)).to_bits(),
                ) {
                    Exact => {}
                    finding if finding == by([ZeroSign]) => {}
                    finding if finding == by([Rounding]) => rounded += 1,
                    finding => panic!("{scheme}: {finding:?} for {}", scheme.explain(block, i)),
                }
            }
        }
        assert!(rounded > 0, "{scheme}");
    }
}

#[test]
fn a_narrow_result_may_be_the_other_neighbour_and_no_more() {
    let other = by([OutputRounding]);
    let x = |number| [("x", bits(number))];
    check(
        "f32",
        &x(2049.0),
        F16,
        &[(0x67ff, Wrong), (0x6800, Exact), (0x6801, other), (0x6802, Wrong), (0xe801, Wrong)],
    );
    check(
        "f32",
        &x(-2051.0),
        F16,
        &[(0xe800, Wrong), (0xe801, other), (0xe802, Exact), (0xe803, Wrong)],
    );
    check("f32", &x(2050.0), F16, &[(0x6800, Wrong), (0x6801, Exact), (0x6802, Wrong)]);
    check(
        "f32",
        &x(257.5),
        Bf16,
        &[(0x437f, Wrong), (0x4380, other), (0x4381, Exact), (0x4382, Wrong)],
    );
    check(
        "f32",
        &x(65503.0),
        F16,
        &[(0x7bfe, other), (0x7bff, Exact), (0x7c00, Wrong), (0x7e00, Wrong)],
    );
    let tiny = x(power_of_two(-30));
    check(
        "f32",
        &tiny,
        F16,
        &[(0, Exact), (0x8000, by([ZeroSign])), (1, other), (2, Wrong), (0x8001, Wrong)],
    );
    check("f32", &x(0.75 * power_of_two(-24)), F16, &[(1, Exact), (0, other)]);
}

#[test]
fn only_a_subnormal_narrow_result_may_be_flushed() {
    let (smallest, flushed) = (bits(power_of_two(-14)), by([OutputFlush]));
    check("f32", &[("x", smallest)], F16, &[(0x400, Exact), (0, Wrong)]);
    check("f32", &[("x", smallest - 1)], F16, &[(0x400, Exact), (0, flushed), (0x8000, flushed)]);
    check("f32", &[("x", NEGATIVE | smallest)], F16, &[(0x8000, Wrong)]);
    check("f32", &[("x", 0x80_0000)], Bf16, &[(0, Wrong)]);
}

#[test]
fn deviations_combine() {
    // Without m, this is 3 * 1025 * 2^-24, which lies between two halves.
    let values = [("d", 0x401), ("m", 0x3ff), ("code[0]", 3)];
    check(
        "q4_1",
        &values,
        F16,
        &[
            (0xa00, Wrong),
            (0xa01, by([OutputRounding, F16Flush])),
            (0xa02, by([F16Flush])),
            (0xa03, Wrong),
        ],
    );
}

#[test]
fn a_narrow_result_is_the_f32_narrowed_and_one_direct_rounding_is_named() {
    // 2^24 + 2^16 + 1 is just above a bf16 tie, and as an f32 is on it.
    check(
        "i32",
        &[("x", 0x101_0001)],
        Bf16,
        &[(0x4b80, Exact), (0x4b81, by([Rounding])), (0x4b82, Wrong)],
    );
    assert_eq!(Bf16.nearest(f64::from(0x101_0001)), 0x4b81);
    assert_eq!(F16.nearest(2049.0 + power_of_two(-30)), 0x6801);
}

#[test]
fn a_second_explanation_is_found_among_the_allowed() {
    let scheme = scheme("q8_0");
    let block = block(scheme, &[("d", 2), ("code[0]", 3)]);
    let within = |allowed| element_within(scheme, &block, 0, F16, 0, allowed);
    assert_eq!(within(Deviations::ALL), by([OutputFlush]));
    assert_eq!(within(F16Flush.into()), by([F16Flush]));
    assert_eq!(within(ZeroSign.into()), Wrong);
}

#[test]
fn integer_output_drops_the_fraction() {
    check(
        "q8_0",
        &[("d", 0xba00), ("code[0]", 5)],
        I32,
        &[(-3_i32 as u32, Exact), (-4_i32 as u32, Wrong)],
    );
}

#[test]
fn what_is_undefined_is_unjudged_whatever_the_result() {
    #[track_caller]
    fn last_judged(name: &str, value: &str, raw: u32, output: Output) {
        let scheme = scheme(name);
        let (judged, unjudged) =
            (block(scheme, &[(value, raw)]), block(scheme, &[(value, raw + 1)]));
        assert_eq!(element(scheme, &judged, 0, output, 0x1234), Wrong);
        for actual in [0x1234, expected(scheme, &unjudged, 0, output)] {
            assert_eq!(element(scheme, &unjudged, 0, output, actual), Unjudged);
        }
    }
    last_judged("q4_0", "d", 0x7bff, F32);
    last_judged("q4_k", "dmin", 0xfbff, F32);
    last_judged("f16", "x", 0x7bff, F16);
    last_judged("f32", "x", 0x7f7f_ffff, F32);
    last_judged("q8_k", "d", bits(power_of_two(120)) - 1, F32);
    last_judged("mxfp4", "e", 251, F32);
    last_judged("nvfp4", "scale[0]", 0x7e, F32);
    last_judged("f32", "x", bits(-65504.0), F16);
    last_judged("i32", "x", 65504, F16);
    last_judged("f32", "x", 0x7f7f_0000, Bf16);
    last_judged("f32", "x", bits(power_of_two(31)) - 1, I32);
}

#[test]
fn an_undefined_scale_excuses_only_its_own_elements() {
    check("nvfp4", &[("scale[1]", 0x7f)], F32, &[(0, Exact), (1, Wrong)]);
}

#[test]
fn groups_give_scale_and_minimum_for_the_stored_code() {
    #[track_caller]
    fn check(name: &str, values: &[(&str, u32)], i: usize, parts: [f64; 2]) {
        let scheme = scheme(name);
        let block = block(scheme, &[&[("d", 0x3800)], values].concat());
        for (part, number) in [Part::Scale, Part::Min].into_iter().zip(parts) {
            let right = bits(number);
            assert_eq!(group(scheme, &block, i, part, F32, right), (right, Exact));
            assert_eq!(group(scheme, &block, i, part, F32, right + 1), (right, Wrong));
        }
    }
    check("q8_0", &[], 0, [0.5, 0.0]);
    check("q4_0", &[], 0, [0.5, 4.0]);
    check("q5_0", &[], 31, [0.5, 8.0]);
    check("q5_1", &[("m", 0x7000)], 0, [0.5, -8192.0]);
    check("q2_k", &[("dmin", ONE), ("sub_scale[1]", 3), ("sub_min[1]", 7)], 16, [1.5, 7.0]);
    check("q5_k", &[("dmin", ONE), ("sub_scale[7]", 63), ("sub_min[7]", 33)], 255, [31.5, 33.0]);
}

#[test]
fn a_groups_part_deviates_only_through_its_own_scale() {
    let scheme = scheme("q4_1");
    let finding =
        |values, part, output| group(scheme, &block(scheme, values), 0, part, output, 0).1;
    assert_eq!(finding(&[("d", 1), ("m", ONE)], Part::Scale, F32), by([F16Flush]));
    assert_eq!(finding(&[("d", 1), ("m", ONE)], Part::Min, F32), Wrong);
    assert_eq!(finding(&[("d", ONE), ("m", 0)], Part::Min, F16), by([ZeroSign]));
    assert_eq!(finding(&[("d", ONE), ("m", 0x7c00)], Part::Min, F32), Unjudged);
    assert_eq!(finding(&[("d", ONE), ("m", 0x7c00)], Part::Scale, F32), Wrong);
}
