//! Rows of two blocks, under one-hot and dense activations.

use super::Dot;
use crate::Deviation::{F16Flush, F32Flush, OutputRounding, Rounding};
use crate::Finding::{Exact, Unjudged, Wrong};
use crate::scale::power_of_two;
use crate::testing::{block, scheme};
use crate::{Deviation, Finding, Output};

const ONE: u32 = 0x3c00;

fn by(deviation: Deviation) -> Finding {
    Finding::Deviates(deviation.into())
}

/// `x` meets the first element of each block, and is zero elsewhere.
#[track_caller]
fn check(
    name: &str,
    blocks: [&[(&str, u32)]; 2],
    x: [f32; 2],
    output: Output,
    results: &[(f64, Finding)],
) {
    let scheme = scheme(name);
    let row = blocks.map(|values| block(scheme, values)).concat();
    let mut activations = vec![0.0; 2 * scheme.block_len];
    [activations[0], activations[scheme.block_len]] = x;
    for &(actual, finding) in results {
        assert_eq!(
            Dot::new(scheme, &activations, output).judge(&row, output.nearest(actual)).1,
            finding,
            "{actual}"
        );
    }
}

#[test]
fn a_dense_sum_has_one_right_value() {
    let blocks: [&[_]; 2] = [&[("d", ONE), ("code[0]", 3)], &[("d", 0x4000), ("code[0]", 0xff)]];
    check(
        "q8_0",
        blocks,
        [2049.0, 5.0],
        Output::F32,
        &[(6137.0, Exact), (6137.0005, Wrong), (6134.0, Wrong), (f64::NAN, Wrong)],
    );
    check(
        "q8_0",
        blocks,
        [2049.0, 5.0],
        Output::F16,
        &[(6136.0, Exact), (6140.0, by(OutputRounding)), (6132.0, Wrong)],
    );
    check("q8_0", blocks, [30000.0, 5.0], Output::F16, &[(0.0, Unjudged)]);
    for x in [[2.0, 3.0], [0.0, -0.0]] {
        check("q8_0", blocks, x, Output::F32, &[(0.0, Exact), (-0.0, Exact), (1e-45, Wrong)]);
    }
}

#[test]
fn one_hot_activations_give_one_element_with_its_deviations() {
    let subnormal: &[_] = &[("d", 1), ("m", 1), ("code[0]", 2)];
    let outside: &[_] = &[("d", ONE), ("m", 0xf000), ("code[0]", 8)];
    let (unit, step) = (power_of_two(-22), power_of_two(-9));
    let results = [(-3.0 * unit, Exact), (-unit, by(F16Flush)), (unit, Wrong)];
    check("q4_1", [outside, subnormal], [0.0, -4.0], Output::F32, &results);
    let results = [
        (32736.0, Exact),
        (32736.0 + 8.0 * step, by(Rounding)),
        (32736.0 + 9.0 * step, Wrong),
        (0.0, Wrong),
    ];
    check("q4_1", [outside, subnormal], [-4.0, 0.0], Output::F32, &results);
    check(
        "q4_0",
        [&[("d", 0xbc00), ("code[0]", 8)], &[]],
        [1.0, 0.0],
        Output::F32,
        &[(0.0, Exact)],
    );
    // The weight is normal, and the product is not.
    check(
        "mxfp4",
        [&[("e", 2), ("code[0]", 1)], &[]],
        [0.5, 0.0],
        Output::F32,
        &[(0.0, by(F32Flush))],
    );
}

#[test]
fn an_undefined_scale_anywhere_leaves_the_row_unjudged() {
    for x in [[1.0, 0.0], [1.0, 1.0]] {
        check("q8_0", [&[("d", ONE)], &[("d", 0x7c00)]], x, Output::F32, &[(0.0, Unjudged)]);
        check("mxfp4", [&[("e", 128)], &[("e", 252)]], x, Output::F32, &[(1.0, Unjudged)]);
    }
}

#[test]
fn a_dense_row_loses_all_its_subnormal_scales_or_minimums_or_none() {
    let blocks: [&[_]; 2] =
        [&[("d", 1), ("m", 16), ("code[0]", 1)], &[("d", 2), ("m", 0x400), ("code[0]", 1)]];
    let flushed = by(F16Flush);
    let results = [
        (1043, Exact),
        (1040, flushed),
        (1027, flushed),
        (1024, flushed),
        (1042, Wrong),
        (3, Wrong),
        (0, Wrong),
    ];
    let results = results.map(|(units, finding)| (f64::from(units) * power_of_two(-24), finding));
    check("q4_1", blocks, [1.0, 1.0], Output::F32, &results);
}

#[test]
fn a_dense_row_loses_no_more_than_lies_under_its_subnormal_f32_scales() {
    let row = |e| [("e", e), ("code[0]", 7)];
    let flushed = by(F32Flush);
    let results =
        [(108, Exact), (96, flushed), (104, flushed), (95, Wrong), (113, Wrong), (0, Wrong)];
    let results = results.map(|(units, finding)| (f64::from(units) * power_of_two(-128), finding));
    check("mxfp4", [&row(0), &row(3)], [1.0, 1.0], Output::F32, &results);
    check(
        "mxfp4",
        [&row(2), &row(3)],
        [1.0, 1.0],
        Output::F32,
        &[(96.0 * power_of_two(-128), Wrong)],
    );
}
