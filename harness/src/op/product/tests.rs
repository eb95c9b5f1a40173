//! Each arithmetic that a GPU has, as a closure: it must be found and pass, and its faults must not.

use half::f16;
use qconform_reference::{Deviations, Output, Role, Scheme, fast};
use qconform_reports::Probes;

use super::MAT_MUL;
use crate::check::{Settings, Totals, sweep};
use crate::clock::Clock;
use crate::op::{Allowance, Contract, Op, Paths};
use crate::subject;

/// The product of one row, given the scale of each 32 weights, its weights, and one column.
type Dot = fn(&[f32], &[f32], &[f32]) -> f32;
/// What a faulty subject makes of a block before it decodes it.
type Misreading = fn(&'static Scheme, &mut [u8]);

fn half(number: f32) -> f32 {
    f16::from_f32(number).to_f32()
}

fn plain(_: &[f32], weights: &[f32], x: &[f32]) -> f32 {
    weights.iter().zip(x).map(|(weight, x)| weight * x).sum()
}

fn in_f16(_: &[f32], weights: &[f32], x: &[f32]) -> f32 {
    weights.iter().zip(x).fold(0.0, |sum, (weight, x)| half(sum + half(*weight) * half(*x)))
}

/// Each of 32 threads keeps its part in f16, and the parts are added in f32.
fn in_f16_at_first(_: &[f32], weights: &[f32], x: &[f32]) -> f32 {
    let part = |thread| {
        (thread..x.len()).step_by(32).fold(0.0, |sum, at| half(sum + weights[at] * half(x[at])))
    };
    (0..32).map(part).sum()
}

fn tf32(_: &[f32], weights: &[f32], x: &[f32]) -> f32 {
    let narrow = |number: &f32| f32::from_bits((number.to_bits() + 0x1000) & !0x1fff);
    weights.iter().zip(x).map(|(weight, x)| narrow(weight) * narrow(x)).sum()
}

/// Tensor cores take f8 only in rows of whole 16s.
fn f8_x(_: &[f32], weights: &[f32], x: &[f32]) -> f32 {
    if !x.len().is_multiple_of(16) {
        return plain(&[], weights, x);
    }
    let step = x.iter().fold(f32::MIN_POSITIVE, |most, x| x.abs().max(most)) / 448.0;
    let narrow = |x: &f32| f32::from_bits(((x / step).to_bits() + 0x7_ffff) & !0xf_ffff);
    step * weights.iter().zip(x).map(|(weight, x)| weight * narrow(x)).sum::<f32>()
}

/// Each 32 activations go to 8 bits by `round`. `group` gets the scale, the weights and the codes.
fn by_groups(
    scales: &[f32],
    weights: &[f32],
    x: &[f32],
    round: fn(f32) -> f32,
    group: fn(f32, &[f32], &[f32]) -> f32,
) -> f32 {
    let of_group = |(at, (weights, x)): (usize, (&[f32], &[f32]))| {
        let step = x.iter().fold(0.0_f32, |most, x| x.abs().max(most)) / 127.0;
        let codes: Vec<_> =
            x.iter().map(|x| if step > 0.0 { round(x / step) } else { 0.0 }).collect();
        half(step) * group(scales[at], weights, &codes)
    };
    weights.chunks(32).zip(x.chunks(32)).enumerate().map(of_group).sum()
}

fn eight_bit(scales: &[f32], weights: &[f32], x: &[f32]) -> f32 {
    by_groups(scales, weights, x, f32::round, |_, weights, codes| plain(&[], weights, codes))
}

fn cut_sums(scales: &[f32], weights: &[f32], x: &[f32]) -> f32 {
    by_groups(scales, weights, x, f32::round, |d, weights, codes| {
        let sum: f64 = weights
            .iter()
            .zip(codes)
            .map(|(weight, code)| f64::from(*weight) * f64::from(*code))
            .sum();
        if d == 0.0 { 0.0 } else { d * (sum / f64::from(d)).trunc() as f32 }
    })
}

/// The totals of the quick profile, and the arithmetic in words.
fn check(name: &str, dot: Dot, misread: Misreading, strict: bool) -> (Totals, String) {
    let (scheme, clock) = (Scheme::named(name).unwrap(), Clock::new(&drop));
    let mut contract = Contract::new(
        Op(&MAT_MUL),
        scheme,
        Allowance::new(Deviations::NONE, Output::F32, &Probes::default(), strict),
    );
    contract.paths = Some(Paths::default());
    let subject = subject::of_closure(contract, &clock, move |layout, buffers| {
        let (shape, cols) = (layout.shape, layout.shape.row_blocks * scheme.block_len);
        let mut blocks = buffers[0][..shape.blocks() * scheme.block_bytes].to_vec();
        blocks.chunks_mut(scheme.block_bytes).for_each(|block| misread(scheme, block));
        let mut weights = vec![0.0; cols * shape.rows];
        fast::decode(scheme, &blocks, &mut weights);
        let scale = |at: usize| {
            scheme.values()[0].number(
                scheme.values()[0].get(&blocks[at / scheme.block_len * scheme.block_bytes..]),
            ) as f32
        };
        let scales: Vec<Vec<_>> = (0..shape.rows)
            .map(|row| (0..cols).step_by(32).map(|at| scale(row * cols + at)).collect())
            .collect();
        let x: Vec<f32> = bytemuck::pod_collect_to_vec(&buffers[2][..4 * cols * shape.own[0]]);
        let sums = x.chunks(cols).flat_map(|x| {
            weights.chunks(cols).zip(&scales).map(move |(weights, scales)| dot(scales, weights, x))
        });
        bytemuck::cast_slice_mut(buffers[1])
            .iter_mut()
            .zip(sums)
            .for_each(|(place, sum): (&mut f32, f32)| *place = sum);
    });
    let (_, swept) = sweep::generated(name, &subject, &Settings::quick(), &drop).unwrap();
    assert!(swept.stop.is_none());
    (swept.totals, subject.paths.as_ref().and_then(Paths::words).unwrap())
}

#[test]
fn each_arithmetic_is_found_and_passes() {
    let paths: [(&str, Dot, &str); 8] = [
        ("q4_k", plain, "f32 sum"),
        ("q5_1", eight_bit, "8-bit x, f32 sum"),
        ("iq2_xs", cut_sums, "8-bit x, f32 sum"),
        ("q4_1", in_f16, "f16 x, f16 weights, f16 sum"),
        ("q6_k", in_f16, "f16 x, f16 weights, f16 sum"),
        ("f16", in_f16_at_first, "f16 x, f16 weights, f16 sum"),
        ("f32", tf32, "f16 x, f16 weights, f32 sum"),
        ("f8_e4m3", f8_x, "f8 x, f32 sum"),
    ];
    for (name, dot, expected) in paths {
        let (totals, words) = check(name, dot, |_, _| {}, false);
        assert!(!totals.has_failed(), "{name}: {:?}", totals.first.first());
        assert_eq!(words.split(';').next().unwrap(), expected, "{name}");
        assert_eq!(
            totals.further[qconform_reference::internal::Further::CutSums as usize] > 0,
            name == "iq2_xs"
        );
    }
}

#[test]
fn a_strict_run_allows_no_cut_sums() {
    assert!(check("iq2_xs", cut_sums, |_, _| {}, true).0.has_failed());
}

#[test]
fn small_misreadings_fail_on_the_narrowest_paths() {
    fn change(scheme: &'static Scheme, block: &mut [u8], role: Role, change: fn(u32) -> u32) {
        let value = scheme.values().iter().rfind(|value| value.role == role).unwrap();
        value.set(block, change(value.get(block)));
    }
    const SCALE: Role = Role::Scale(qconform_reference::ScaleFormat::F16);
    let faults: [(&str, Misreading); 4] = [
        ("the scale's last bit", |scheme, block| change(scheme, block, SCALE, |d| d & !1)),
        ("subnormal scales", |scheme, block| {
            change(scheme, block, SCALE, |d| if d & 0x7c00 == 0 { 0 } else { d })
        }),
        ("one code in one place", |scheme, block| {
            change(scheme, block, Role::Code, |code| if code == 13 { 12 } else { code })
        }),
        ("one sub-scale", |scheme, block| {
            change(scheme, block, Role::SubScale, |raw| if raw == 37 { 36 } else { raw })
        }),
    ];
    for (dot, (what, fault)) in
        [eight_bit as Dot, in_f16].into_iter().flat_map(|dot| faults.map(|fault| (dot, fault)))
    {
        assert!(check("iq4_xs", dot, fault, false).0.has_failed(), "{what}");
    }
}

#[test]
fn activations_that_are_cut_and_not_rounded_to_8_bits_fail() {
    let truncating: Dot = |scales, weights, x| {
        by_groups(
            scales,
            weights,
            x,
            |code| (code * 1.00001).trunc(),
            |_, weights, codes| plain(&[], weights, codes),
        )
    };
    assert!(check("q8_0", truncating, |_, _| {}, false).0.has_failed());
}
