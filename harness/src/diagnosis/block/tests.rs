//! Faulty decoders as closures: each is the reference with one fault.

use qconform_reference::{Deviation, Output, Scheme};

use super::*;
use crate::op::Allowance;

/// Gives output `i` of a block.
struct Closure<F>(F);

impl<F: Fn(&[u8], usize) -> u32> Decoder for Closure<F> {
    fn decode(&mut self, blocks: &[Vec<u8>], positions: &[usize]) -> Result<Vec<u32>, Stop> {
        let outputs = |block: &Vec<u8>| Vec::from_iter(positions.iter().map(|&i| self.0(block, i)));
        Ok(blocks.iter().flat_map(outputs).collect())
    }
}

fn scheme(name: &str) -> &'static Scheme {
    Scheme::named(name).unwrap()
}

fn find(
    scheme: &'static Scheme,
    outputs: Outputs,
    suspects: &[Vec<u8>],
    decoder: impl Fn(&[u8], usize) -> u32,
) -> Option<Findings> {
    find_as(scheme, outputs, Output::F32, suspects, decoder)
}

fn find_as(
    scheme: &'static Scheme,
    outputs: Outputs,
    output: Output,
    suspects: &[Vec<u8>],
    decoder: impl Fn(&[u8], usize) -> u32,
) -> Option<Findings> {
    let always =
        [Deviation::ZeroSign, Deviation::F32Flush, Deviation::Rounding].into_iter().collect();
    let spec = Spec::new(scheme, outputs, output, Allowance { always, truncates: false }, false);
    let mut decoder = Closure(decoder);
    let mut bench = Bench::new(&spec, &mut decoder);
    let survey = Survey::of(&mut bench, suspects).unwrap();
    examine(&mut bench, &survey.trials, &[]).unwrap()
}

/// The diagnosis of a decoder, which is given the scheme, a block and a position.
fn diagnose_with(
    name: &str,
    suspects: &[Vec<u8>],
    decoder: impl Fn(&Scheme, &[u8], usize) -> f32,
) -> String {
    let scheme = scheme(name);
    let found =
        find(scheme, Outputs::Elements, suspects, |block, i| decoder(scheme, block, i).to_bits())
            .unwrap();
    [found.scope, found.causes].concat().join("\n")
}

fn diagnose(name: &str, decoder: impl Fn(&Scheme, &[u8], usize) -> f32) -> String {
    diagnose_with(name, &[], decoder)
}

fn get(scheme: &Scheme, block: &[u8], name: &str) -> u32 {
    scheme.values().iter().find(|value| value.name == name).unwrap().get(block)
}

fn with(scheme: &Scheme, block: &[u8], name: &str, raw: u32) -> Vec<u8> {
    let mut block = block.to_vec();
    scheme.values().iter().find(|value| value.name == name).unwrap().set(&mut block, raw);
    block
}

/// Element `i`, with the bits of its own member of `family` replaced.
fn misread(
    scheme: &Scheme,
    block: &[u8],
    i: usize,
    family: &str,
    raw: impl Fn(usize, u32) -> u32,
) -> f32 {
    let value = scheme
        .depends(i)
        .iter()
        .map(|&v| &scheme.values()[v])
        .find(|value| value.family == family)
        .unwrap();
    let mut changed = block.to_vec();
    value.set(&mut changed, raw(value.index.unwrap_or(0), value.get(block)));
    scheme.element(&changed, i)
}

/// An ordinary block but for one value.
fn suspect(name: &str, value: &str, raw: u32) -> [Vec<u8>; 1] {
    [with(scheme(name), &vec![0x3d; scheme(name).block_bytes], value, raw)]
}

#[track_caller]
fn says(diagnosis: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(diagnosis.contains(piece), "no {piece:?} in:\n{diagnosis}");
    }
}

#[test]
fn a_right_decoder_has_no_findings() {
    for name in ["q4_1", "iq2_xs", "f16"] {
        let scheme = scheme(name);
        assert!(
            find(scheme, Outputs::Elements, &[], |block, i| scheme.element(block, i).to_bits())
                .is_none()
        );
    }
}

#[test]
fn noise_is_given_no_condition_and_no_cause() {
    let found = diagnose("q4_0", |_, block, i| {
        xxhash_rust::xxh3::xxh3_64_with_seed(block, i as u64) as u16 as f32
    });
    assert!(
        !found.contains("when: ") && !found.contains("cause: ") && !found.contains("how: "),
        "{found}"
    );
}

#[test]
fn a_clamped_index_names_the_value_that_is_used() {
    let found = diagnose("q6_k", |s, b, i| {
        misread(s, b, i, "sub_scale", |j, _| get(s, b, &format!("sub_scale[{}]", j.min(11))))
    });
    says(
        &found,
        &[
            "where: elements 192..=255 of a block",
            "sub_scale[12..=15] (in scales) are never read; sub_scale[11] is used instead",
        ],
    );
}

#[test]
fn a_fault_that_repeats_is_said_once() {
    let found = diagnose("iq2_xs", |s, b, i| {
        misread(s, b, i, "entry", |g, _| get(s, b, &format!("entry[{}]", g & !1)))
    });
    says(
        &found,
        &[
            "elements 8..=15 of every 16",
            "entry[0] is used in place of entry[1]; likewise in each group of 16 elements",
        ],
    );
}

#[test]
fn a_permutation_is_shown() {
    says(
        &diagnose("q4_0", |s, b, i| s.element(b, i ^ 16)),
        &["the elements are permuted: places 0..=7 hold elements 16, 17,"],
    );
}

#[test]
fn swapped_scales_are_both_named() {
    let found = diagnose("q4_1", |s, b, i| s.element(&[&b[2..4], &b[..2], &b[4..]].concat(), i));
    says(&found, &["m is used in place of d", "d is used in place of m"]);
}

#[test]
fn a_lost_high_bit_is_named_with_its_field() {
    let found = diagnose("q5_0", |s, b, i| misread(s, b, i, "code", |_, raw| raw & 15));
    says(&found, &["when: only where", "bit 4 of code[0..=31] (in qh) is never read"]);
}

#[test]
fn a_wrong_offset_is_measured() {
    let found = diagnose("q4_0", |s, b, i| {
        s.element(b, i) + half::f16::from_le_bytes([b[0], b[1]]).to_f32()
    });
    says(&found, &["cause: the code is taken as 1 too large"]);
}

#[test]
fn a_minimum_that_is_added_is_named() {
    let found =
        diagnose("q2_k", |s, b, i| 2.0 * misread(s, b, i, "dmin", |_, _| 0) - s.element(b, i));
    says(&found, &["cause: dmin counts with the wrong sign"]);
}

#[test]
fn simple_functions_of_the_result_are_recognised() {
    says(
        &diagnose("mxfp4", |s, b, i| 2.0 * s.element(b, i)),
        &["how: each is 2 times what it should be"],
    );
    says(&diagnose("q8_0", |s, b, i| -s.element(b, i)), &["how: the sign is flipped"]);
    says(
        &diagnose("q8_0", |s, b, i| half::f16::from_f32(s.element(b, i)).to_f32()),
        &["rounded through f16"],
    );
    says(
        &diagnose("q8_0", |s, b, i| s.element(b, i) / 127.0 * 127.0),
        &["off by at most 1 ULP; division"],
    );
}

#[test]
fn tiny_results_that_are_lost_are_not_called_rounded() {
    let found = diagnose_with("mxfp4", &suspect("mxfp4", "e", 5), |s, b, i| {
        if b[0] < 9 { 0.0 } else { s.element(b, i) }
    });
    says(&found, &["zero"]);
    assert!(!found.contains("rounded"), "{found}");
}

#[test]
fn one_scale_among_all_is_singled_out() {
    let found = diagnose_with("q8_0", &suspect("q8_0", "d", 0x1234), |s, b, i| {
        misread(s, b, i, "d", |_, raw| raw + u32::from(raw == 0x1234))
    });
    says(&found, &["when: only where d is 0.00075", "(stored as 0x1234)"]);
}

#[test]
fn one_code_at_one_position_is_singled_out() {
    let found = diagnose_with("q8_0", &suspect("q8_0", "code[3]", 0x80), |s, b, i| {
        misread(s, b, i, "code", |j, raw| raw + u32::from((j, raw) == (3, 0x80)))
    });
    says(
        &found,
        &["where: element 3 of a block", "when: only where the code is -128", "is taken for -127"],
    );
}

#[test]
fn one_codebook_entry_is_singled_out() {
    let found = diagnose_with("iq3_xxs", &suspect("iq3_xxs", "entry[5]", 77), |s, b, i| {
        misread(s, b, i, "entry", |_, raw| raw + u32::from(raw == 77))
    });
    says(
        &found,
        &["when: only where the entry is 77", "entry 77 of iq3xxs_grid is decoded as entry 78"],
    );
}

#[test]
fn a_flushed_scale_of_an_affine_pair_needs_one_condition() {
    let block = with(scheme("q4_1"), &suspect("q4_1", "d", 0x0123)[0], "m", 0x0523);
    let found = diagnose_with("q4_1", &[block], |s, b, i| {
        misread(s, b, i, "d", |_, raw| if raw & 0x7c00 == 0 { 0 } else { raw })
    });
    says(&found, &["when: only where d is subnormal\n", "cause: d is read as zero"]);
}

#[test]
fn a_missing_parity_sign_is_placed_and_conditioned() {
    let found = diagnose("iq2_xxs", |s, b, i| {
        if i % 8 == 7 {
            s.element(&with(s, b, &format!("sign_code[{}]", i / 8), 0), i)
        } else {
            s.element(b, i)
        }
    });
    says(
        &found,
        &[
            "elements 7 of every 8",
            "the sign_code has an odd number of bits set",
            "the sign is flipped",
        ],
    );
}

#[test]
fn a_repack_is_traced_byte_by_byte() {
    let scheme = scheme("q4_0");
    let swapped =
        |block: &[u8], i: usize| u32::from(if i < 2 { block[i] } else { block[i].rotate_left(4) });
    let found = find(scheme, Outputs::Bytes(vec![true; 18]), &[], swapped).unwrap();
    says(
        &[found.scope, found.causes].concat().join("\n"),
        &["where: qs[0..=15]", "bits 0..=3 of qs[0..=15] are read 4 bits too late"],
    );
}

#[test]
fn the_shrunk_block_keeps_only_what_the_fault_needs() {
    let scheme = scheme("q8_0");
    let unsigned = |block: &[u8], i: usize| {
        if i == 9 { scheme.element(block, i).abs() } else { scheme.element(block, i) }.to_bits()
    };
    let found = find(scheme, Outputs::Elements, &[], unsigned).unwrap();
    assert_eq!(Vec::from_iter(found.shrunk.wrong()), [9]);
    let others =
        found.shrunk.block[2..].iter().enumerate().filter(|(i, code)| *i != 9 && **code != 0);
    assert_eq!(others.count(), 0);
}

/// The diagnosis of a decoder that writes f16.
fn diagnose_half(name: &str, decoder: impl Fn(&Scheme, &[u8], usize) -> f32) -> String {
    let scheme = scheme(name);
    let bits = |block: &[u8], i| half::f16::from_f32(decoder(scheme, block, i)).to_bits().into();
    let found = find_as(scheme, Outputs::Elements, Output::F16, &[], bits).unwrap();
    [found.scope, found.causes].concat().join("\n")
}

#[test]
fn bits_that_other_elements_use_are_not_called_unread() {
    let found = diagnose("tq1_0", |s, b, i| match i {
        128..160 => misread(s, b, i, "digits", |_, raw| raw & 15),
        _ => s.element(b, i),
    });
    says(
        &found,
        &["how: the wrong elements come out as if bits 4..=7 of digits[0..=31] (in qs) were zero"],
    );
    assert!(!found.contains("never read") && !found.contains("the digits is"), "{found}");
}

#[test]
fn a_product_that_is_rounded_early_is_named() {
    let found = diagnose_half("q4_1", |s, b, i| {
        let product = half::f16::from_f32(misread(s, b, i, "m", |_, _| 0));
        product.to_f32() + misread(s, b, i, "d", |_, _| 0)
    });
    says(&found, &["cause: the product is rounded to f16 before the minimum is applied"]);
}

#[test]
fn an_error_in_a_sum_is_measured_against_its_terms() {
    let found = diagnose("q4_1", |s, b, i| {
        misread(s, b, i, "m", |_, _| 0).next_up() + misread(s, b, i, "d", |_, _| 0)
    });
    says(&found, &["how: in the blocks tried, off by at most", "of the two terms' size"]);
}

#[test]
fn an_offset_is_measured_through_a_narrow_output() {
    let found = diagnose_half("q4_1", |s, b, i| {
        s.element(b, i) - 8.0 * half::f16::from_le_bytes([b[0], b[1]]).to_f32()
    });
    says(&found, &["cause: the code is taken as 8 too small"]);
}

#[test]
fn entries_that_mostly_give_zero_are_counted() {
    let found = diagnose("iq3_xxs", |s, b, i| match get(s, b, &format!("entry[{}]", i / 4)) {
        ..128 => s.element(b, i),
        entry if entry % 11 == 0 => entry as f32,
        _ => 0.0,
    });
    says(&found, &["only where the entry is from 128 to 255", "% of the wrong elements are zero"]);
}

#[test]
fn an_order_inside_entries_is_told_from_the_signs() {
    let found = diagnose("iq2_xxs", |s, b, i| s.element(b, i ^ 1).copysign(s.element(b, i)));
    says(
        &found,
        &[
            "inside an entry of iq2xxs_grid",
            "elements 0..=7 hold its numbers 1, 0, 3, 2, 5, 4, 7, 6",
        ],
    );
}

#[test]
fn claims_about_a_repacked_scale_hold_for_scales_of_any_size() {
    let converted = |block: &[u8], i: usize| {
        let whole = half::f16::from_le_bytes([block[0], block[1]]).to_f32().abs() as u16;
        u32::from(if i < 2 { whole.to_le_bytes()[i] } else { block[i] })
    };
    let found = find(scheme("q8_0"), Outputs::Bytes(vec![true; 34]), &[], converted).unwrap();
    let found = [found.scope, found.causes].concat().join("\n");
    says(&found, &["where: d[0, 1]", "d[1] moves d[0"]);
    assert!(!found.contains("when: only") && !found.contains("moves nothing"), "{found}");
}
