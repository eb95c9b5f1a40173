use super::*;

fn terms(scheme: &str, precision: Precision) -> Terms {
    Terms::of(Scheme::named(scheme).unwrap(), precision)
}

/// A Q8_0 block whose scale has these bits and whose codes are all `code`.
fn q8_0(scale: u16, code: i8) -> Vec<u8> {
    [&scale.to_le_bytes()[..], &[code as u8; 32]].concat()
}

#[test]
fn budgets_leave_room_for_a_byte_and_its_correction() {
    let budgets = ["q4_0", "q8_0", "q6_k", "q4_k", "iq1_s", "iq2_xs"]
        .map(|scheme| terms(scheme, Precision::F32).budget());
    assert_eq!(budgets, [32_768, 32_768, 256, 519, 273, 1057]);
    assert_eq!(terms("q8_0", Precision::F16).budget(), 5);
}

#[test]
fn the_terms_hold_all_that_a_scheme_calls_its_largest_weight() {
    for scheme in crate::schemes().iter().filter(|scheme| scheme.is_quantised()) {
        for precision in [Precision::F32, Precision::F16] {
            let units = Terms::of(scheme, precision).units();
            assert!(units >= scheme.max_weight().into(), "{scheme} in {precision:?}");
        }
    }
}

/// The worked example of `docs/rounding.md`.
#[test]
fn the_bound_is_the_documented_one() {
    let x = [0.5; 32];
    let mut dot = BoundedDot::new(terms("q8_0", Precision::F32), &x, Output::F32);
    let row = q8_0(0x1400, 100);
    let Bounded { exact, error, .. } = dot.judge(&row, 0);
    assert_eq!(exact, 1.5625);
    assert!((1.2969e-4..1.2971e-4).contains(&error), "{error}");
    let findings =
        [1.5625, 1.5626, 1.5627, f32::NAN].map(|sum| dot.judge(&row, sum.to_bits()).finding);
    assert_eq!(findings, [Finding::Exact, Finding::Exact, Finding::Wrong, Finding::Wrong]);
}

#[test]
fn a_flushed_scale_is_named_and_an_undefined_one_is_not_judged() {
    let x = [0.5; 32];
    let mut dot = BoundedDot::new(terms("q8_0", Precision::F32), &x, Output::F32);
    assert_eq!(
        dot.judge(&q8_0(0x0155, 100), 0).finding,
        Finding::Deviates(Deviation::F16Flush.into())
    );
    assert_eq!(dot.judge(&q8_0(0x7c00, 100), 0).finding, Finding::Unjudged);
}

#[test]
fn a_narrow_output_may_be_either_neighbour_and_no_other() {
    // Between 2,048 and 4,096, f16 numbers are 2 apart.
    let accepted = [0x6800, 0x6801, 0x6802].map(|bits| is_within(2049.0, 0.1, Output::F16, bits));
    assert_eq!(accepted, [true, true, false]);
}
