//! Faulty decoders as closures: each is the reference with one fault.

use qconform_reference::internal::Width;
use qconform_reference::{Output, Scheme};
use qconform_reports::internal::JobRecord;

use crate::check::{Settings, sweep};
use crate::clock::Clock;
use crate::op::tests::{diagnosis, named, says, write_output};
use crate::op::{Allowance, Contract, Plan};
use crate::subject;

fn scheme(name: &str) -> &'static Scheme {
    Scheme::named(name).unwrap()
}

/// `decoder` gives the bits of an output of a block. Any `suspects` are the only blocks of the run.
fn find(
    op: &str,
    scheme: &'static Scheme,
    output: Output,
    suspects: &[Vec<u8>],
    decoder: impl Fn(&[u8], usize) -> u32 + Sync,
) -> JobRecord {
    let allowance = Allowance::new(Default::default(), output, &Default::default(), false);
    let (mut contract, clock) = (Contract::new(named(op), scheme, allowance), Clock::new(&drop));
    contract.output = output;
    let (positions, width) =
        (contract.positions(), contract.output_type().map_or(1, Output::bytes));
    let subject = subject::of_closure(contract, &clock, |layout, buffers| {
        let mut output = Vec::new();
        for block in layout.regions[0].view.gather(buffers[0]).chunks(scheme.block_bytes) {
            (0..positions).for_each(|at| output.extend(&decoder(block, at).to_le_bytes()[..width]));
        }
        write_output(layout, buffers, &output);
    });
    let (plan, swept) = match suspects {
        [] => sweep::generated(op, &subject, &Settings::quick(), &drop).unwrap(),
        _ => {
            let plan = Plan::of_case(
                &subject,
                subject.case(subject.constraints.matrix(1, 1), suspects.concat()),
                1,
            )
            .unwrap();
            let swept = sweep::run(op, &subject, &plan, &Settings::quick(), &drop);
            (plan, swept)
        }
    };
    diagnosis(&subject, &plan, &swept.totals)
}

/// The diagnosis of a decoder, which is given the scheme, a block and a position.
fn diagnose_with(
    name: &str,
    suspects: &[Vec<u8>],
    decoder: impl Fn(&Scheme, &[u8], usize) -> f32 + Sync,
) -> String {
    let scheme = scheme(name);
    find("dequant", scheme, Output::F32, suspects, |block, i| decoder(scheme, block, i).to_bits())
        .diagnosis
        .join("\n")
}

fn diagnose(name: &str, decoder: impl Fn(&Scheme, &[u8], usize) -> f32 + Sync) -> String {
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

#[test]
fn a_right_decoder_has_no_findings() {
    for name in ["q4_1", "iq2_xs", "f16"] {
        assert_eq!(diagnose(name, Scheme::element), "");
    }
}

#[test]
fn noise_is_given_no_condition_and_no_cause() {
    let found = diagnose("q4_0", |_, block, i| {
        xxhash_rust::xxh3::xxh3_64_with_seed(block, i as u64) as u16 as f32
    });
    assert!(!found.contains("when: ") && !found.contains("cause: "), "{found}");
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
            "sub_scale[12..=15] (in scales) are never read, and sub_scale[11] is used instead",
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
            "entry[0] is used in place of entry[1] (likewise in each group of 16 elements",
        ],
    );
}

#[test]
fn a_permutation_is_shown() {
    says(
        &diagnose("q4_0", |s, b, i| s.element(b, i ^ 16)),
        &["the elements are permuted (places 0..=7 hold elements 16, 17,"],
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
    says(&found, &["when: only where", "bit 4 of code[0..=31] (in qh) is taken as zero"]);
}

#[test]
fn a_wrong_offset_is_measured() {
    let found = diagnose("q4_0", |s, b, i| {
        s.element(b, i) + half::f16::from_le_bytes([b[0], b[1]]).to_f32()
    });
    says(&found, &["as if the code is taken as 1 too large"]);
}

#[test]
fn a_minimum_that_is_added_is_named() {
    let found =
        diagnose("q2_k", |s, b, i| 2.0 * misread(s, b, i, "dmin", |_, _| 0) - s.element(b, i));
    says(&found, &["as if dmin counts with the wrong sign"]);
}

#[test]
fn simple_functions_of_the_result_are_recognised() {
    says(
        &diagnose("mxfp4", |s, b, i| 2.0 * s.element(b, i)),
        &["e counts 2 times", ", or as if each result is 2 times what it should be"],
    );
    says(&diagnose("q8_0", |s, b, i| -s.element(b, i)), &["each result is negated"]);
    says(
        &diagnose("q8_0", |s, b, i| half::f16::from_f32(s.element(b, i)).to_f32()),
        &["as if the results are rounded through f16, on all"],
    );
    says(
        &diagnose("q8_0", |s, b, i| s.element(b, i) / 127.0 * 127.0),
        &["off by at most 1 ULP; division"],
    );
}

#[test]
fn faults_that_no_input_tells_apart_are_both_named() {
    let found = diagnose("q4_1", |s, b, i| {
        2.0 * misread(s, b, i, "m", |_, _| 0) + misread(s, b, i, "d", |_, _| 0)
    });
    says(&found, &["d counts 2 times", ", or as if ", "the code counts 2 times"]);
}

#[test]
fn a_store_that_rounds_ties_away_is_not_called_arithmetic_in_f16() {
    let found = diagnose("q8_0", |s, b, i| Width::F16.nearest_away(s.element(b, i)));
    says(&found, &["as if the results are rounded with ties away from zero to f16, on all"]);
}

#[test]
fn a_clamped_sub_scale_is_not_laid_on_the_code() {
    let found = diagnose("q6_k", |s, b, i| {
        misread(s, b, i, "sub_scale", |_, raw| raw + u32::from(raw == 0x80))
    });
    says(&found, &["as if the sub_scale -128 (stored as 0x80) is taken for -127"]);
    assert!(!found.contains("the code"), "{found}");
}

#[test]
fn blocks_that_are_decoded_as_another_scheme_of_their_size_are_named() {
    says(
        &diagnose("q4_0", |_, b, i| scheme("iq4_nl").element(b, i)),
        &["the blocks are decoded as iq4_nl, not as q4_0"],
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
    says(&found, &["when: only where d is subnormal\n", "cause: behaves as if d is read as zero"]);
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
            "each result is negated",
        ],
    );
}

#[test]
fn a_repack_is_traced_byte_by_byte() {
    let scheme = scheme("q4_0");
    let swapped =
        |block: &[u8], i: usize| u32::from(if i < 2 { block[i] } else { block[i].rotate_left(4) });
    says(
        &find("repack", scheme, Output::F32, &[], swapped).diagnosis.join("\n"),
        &["where: qs[0..=15]", "bits 0..=3 of qs[0..=15] are read 4 bits too late"],
    );
}

#[test]
fn the_shrunk_block_keeps_only_what_the_fault_needs() {
    let scheme = scheme("q8_0");
    let unsigned = |block: &[u8], i: usize| {
        if i == 9 { scheme.element(block, i).abs() } else { scheme.element(block, i) }.to_bits()
    };
    let shrunk =
        find("dequant", scheme, Output::F32, &[], unsigned).triage.clone().unwrap().block.unwrap();
    assert_eq!(Vec::from_iter((0..32).filter(|&at| shrunk.elements[at].wrong)), [9]);
    let others = shrunk.bytes[2..].iter().enumerate().filter(|(i, code)| *i != 9 && **code != 0);
    assert_eq!(others.count(), 0);
}

/// The diagnosis of a decoder that writes f16.
fn diagnose_half(name: &str, decoder: impl Fn(&Scheme, &[u8], usize) -> f32 + Sync) -> String {
    let scheme = scheme(name);
    let bits = |block: &[u8], i| half::f16::from_f32(decoder(scheme, block, i)).to_bits().into();
    find("dequant", scheme, Output::F16, &[], bits).diagnosis.join("\n")
}

#[test]
fn bits_that_other_elements_use_are_not_called_unread() {
    let found = diagnose("tq1_0", |s, b, i| match i {
        128..160 => misread(s, b, i, "digits", |_, raw| raw & 15),
        _ => s.element(b, i),
    });
    says(
        &found,
        &["bits 4..=7 of digits[0..=31] (in qs) are taken as zero for the wrong elements"],
    );
    assert!(!found.contains("never read") && !found.contains("the digits is"), "{found}");
}

#[test]
fn a_product_that_is_rounded_early_is_named() {
    let found = diagnose_half("q4_1", |s, b, i| {
        let product = half::f16::from_f32(misread(s, b, i, "m", |_, _| 0));
        product.to_f32() + misread(s, b, i, "d", |_, _| 0)
    });
    says(&found, &["as if the product is rounded to f16 before the two are joined"]);
}

#[test]
fn an_error_in_a_sum_is_measured_against_its_terms() {
    let found = diagnose("q4_1", |s, b, i| {
        misread(s, b, i, "m", |_, _| 0).next_up() + misread(s, b, i, "d", |_, _| 0)
    });
    says(&found, &["wrong results studied are off by at most", "of the two terms' size"]);
}

#[test]
fn an_offset_is_measured_through_a_narrow_output() {
    let found = diagnose_half("q4_1", |s, b, i| {
        s.element(b, i) - 8.0 * half::f16::from_le_bytes([b[0], b[1]]).to_f32()
    });
    says(&found, &["as if the code is taken as 8 too small"]);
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
    let found = find("repack", scheme("q8_0"), Output::F32, &[], converted).diagnosis.join("\n");
    says(&found, &["where: d[0, 1]", "d[1] moves d[0"]);
    assert!(!found.contains("when: only") && !found.contains("moves nothing"), "{found}");
}
