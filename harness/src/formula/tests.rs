//! Formulas: worked examples, refusals, and agreement with a direct evaluation of random trees.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::case::SRC;

fn value(text: &str) -> Result<i64, FormulaError> {
    Formula::parse(text)?.eval(&|var| match var {
        Var::Cols => Some(96),
        Var::Stride(SRC, 1) => Some(54),
        _ => None,
    })
}

#[test]
fn formulas_follow_the_rules_of_arithmetic() {
    for (text, expected) in [
        ("2 + 3 * 4", 14),
        ("(2 + 3) * 4", 20),
        ("10 - 3 - 2", 5),
        ("10-3", 7),
        ("cols / 4 / 3", 8),
        ("src.nb1 % 4", 2),
        ("ceil(cols, 64)", 2),
        ("ceil(cols, 32)", 3),
        ("floor(-7, 2)", -4),
        ("ceil(7, -2)", -3),
        ("min(9, cols, 4) + max(1, 2)", 6),
        ("-cols * -0xF0", 23_040),
        ("-9223372036854775808", i64::MIN),
    ] {
        assert_eq!(value(text), Ok(expected), "{text}");
    }
}

#[test]
fn a_bad_formula_is_refused_with_its_cause() {
    for (text, cause) in [
        ("cols / 64", "96 / 64 leaves a remainder of 32"),
        ("cols % 0", "96 is divided by zero"),
        ("ceil(1, 0)", "1 is divided by zero"),
        ("4611686018427387904 * 2", "9223372036854775808 overflows"),
        ("-9223372036854775808 / -1", "overflows"),
        ("99999999999999999999", "not an integer of 64 bits"),
        ("1.5", "`1.5` is not an integer"),
        ("rows", "`rows` has no value here"),
        ("ceil(cols)", "expected `,`, found `)`"),
        ("cols rows", "found `r`"),
        ("", "found the end of the formula"),
        (&"(".repeat(100), "nest at most 64"),
        (&"1+".repeat(3000), "at most 4096 bytes"),
    ] {
        let message = value(text).unwrap_err().message;
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn a_misspelt_variable_is_pointed_at() {
    let error = Formula::parse("4 * src.ofset").unwrap_err();
    assert_eq!(error.span, 4..13);
    assert_eq!(error.help.as_deref(), Some("did you mean `src.offset`?"));
}

/// A formula's text, and its value unless some step has none.
fn tree() -> impl Strategy<Value = (String, Option<i64>)> {
    let number = prop_oneof![4 => -9..10i64, 1 => any::<i64>()];
    let leaf = prop_oneof![
        number.prop_map(|n| (n.to_string(), Some(n))),
        Just(("cols".to_owned(), Some(96)))
    ];
    leaf.prop_recursive(5, 32, 2, |inner| {
        (inner.clone(), inner, 0..6usize).prop_map(|((left, a), (right, b), operator)| {
            let value = a.zip(b).and_then(|(a, b)| match operator {
                0 => a.checked_add(b),
                1 => a.checked_sub(b),
                2 => a.checked_mul(b),
                3 => a.checked_div(b).filter(|quotient| quotient * b == a),
                4 => (b != 0).then(|| a.wrapping_rem(b)),
                _ => Some(a.min(b)),
            });
            match ["+", "-", "*", "/", "%"].get(operator) {
                Some(sign) => (format!("({left}{sign}{right})"), value),
                None => (format!("min( {left} , {right} )"), value),
            }
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_random_formula_has_the_value_of_its_tree((text, expected) in tree()) {
        prop_assert_eq!(value(&text).ok(), expected);
        let formula = Formula::parse(&text).unwrap();
        let stored = serde_json::to_string(&formula).unwrap();
        prop_assert_eq!(serde_json::from_str::<Formula>(&stored).unwrap(), formula);
    }

    #[test]
    fn an_error_points_inside_the_text(text in "([-+*/%(), é.]|[0-9]{1,20}|cols|ceil|max|0x){0,12}") {
        if let Err(error) = value(&text) {
            prop_assert!(text.get(error.span).is_some());
        }
    }
}
