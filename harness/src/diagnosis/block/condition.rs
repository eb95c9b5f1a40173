//! Conditions on a stored value, and the simplest one that parts failing values from passing ones.

use std::ops::RangeInclusive;

use qconform_reference::{Role, ScaleClass, Value};

use super::spec::Spec;
use crate::diagnosis::text;

/// The most values that are listed one by one.
const LISTED: usize = 4;

/// A test of the member of a family that an output depends on.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Condition {
    pub family: &'static str,
    pub test: Test,
}

/// A test of a value's bits.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Test {
    OneOf(Vec<u32>),
    Class(ScaleClass),
    Negative,
    Positive,
    Bit(usize, bool),
    /// The number of set bits is odd, or even.
    Parity(bool),
    Magnitude(RangeInclusive<f64>),
    Stored(RangeInclusive<u32>),
    /// One of this many lowest bits is set.
    LowBits(usize),
}

impl Condition {
    /// Whether it holds for output `i` of `block`.
    pub fn holds(&self, spec: &Spec, block: &[u8], i: usize) -> bool {
        let member = spec.member(self.family, i).map(|v| &spec.values[v]);
        member.is_some_and(|value| self.test.accepts(value, value.get(block)))
    }

    /// `d is subnormal`.
    pub fn words(&self, spec: &Spec) -> String {
        let family = self.family;
        let value = &spec.values[spec.family(family).next().unwrap_or(0)];
        let subject = match value.index {
            None => family.to_owned(),
            Some(_) if spec.yields_bytes() => format!("the byte of {family}"),
            Some(_) if family.ends_with('s') => format!("the value of {family}"),
            Some(_) => format!("the {family}"),
        };
        match &self.test {
            Test::OneOf(raws) => {
                let raws: Vec<_> = raws.iter().map(|&raw| stored(value, raw)).collect();
                format!("{subject} is {}", raws.join(" or "))
            }
            Test::Class(ScaleClass::Zero) => format!("{subject} is zero"),
            Test::Class(_) => format!("{subject} is subnormal"),
            Test::Negative => format!("{subject} is negative"),
            Test::Positive if spec.yields_bytes() => format!("{subject} is not zero"),
            Test::Positive => format!("{subject} is positive"),
            Test::Bit(bit, true) if value.role == Role::Entry && bit + 1 == value.width() => {
                format!("{subject} is from {} to {}", 1 << bit, (2 << bit) - 1)
            }
            Test::Bit(bit, set) => {
                format!("bit {bit} of {subject} is {}", if *set { "set" } else { "clear" })
            }
            Test::Parity(odd) => {
                format!("{subject} has an {} number of bits set", if *odd { "odd" } else { "even" })
            }
            Test::Magnitude(range) => {
                let (low, high) = (text::number(*range.start()), text::number(*range.end()));
                format!("the magnitude of {subject} is from {low} to {high}")
            }
            Test::Stored(range) => {
                format!(
                    "{subject} is from {} to {}",
                    stored(value, *range.start()),
                    stored(value, *range.end())
                )
            }
            Test::LowBits(count) => {
                format!("{subject} has any of {} set", text::bit_span(0..*count))
            }
        }
    }
}

/// A value's number, with its bits where those read differently.
pub(super) fn stored(value: &Value, raw: u32) -> String {
    match value.number(raw) {
        number if number == f64::from(raw) && value.scale_format().is_none() => raw.to_string(),
        number => format!("{} (stored as {raw:#x})", text::number(number)),
    }
}

impl Test {
    pub fn accepts(&self, value: &Value, raw: u32) -> bool {
        match self {
            Self::OneOf(raws) => raws.contains(&raw),
            Self::Class(class) => {
                value.scale_format().is_some_and(|format| format.class(raw) == *class)
            }
            Self::Negative => value.number(raw) < 0.0,
            Self::Positive => value.number(raw) > 0.0,
            Self::Bit(bit, set) => (raw >> bit & 1 == 1) == *set,
            Self::Parity(odd) => (raw.count_ones() % 2 == 1) == *odd,
            Self::Magnitude(range) => range.contains(&value.number(raw).abs()),
            Self::Stored(range) => range.contains(&raw),
            Self::LowBits(count) => raw & ((1 << count) - 1) != 0,
        }
    }

    /// The plainest test that takes in all of `failing` and the fewest of `passing`. Both rise.
    pub fn fit(value: &Value, failing: &[u32], passing: &[u32]) -> Option<Self> {
        let (&first, &last) = (failing.first()?, failing.last()?);
        let magnitudes = || failing.iter().map(|&raw| value.number(raw).abs());
        let few =
            (failing.len() <= LISTED.min(passing.len())).then(|| Self::OneOf(failing.to_vec()));

        let mut tests = Vec::from_iter((first == last).then(|| Self::OneOf(vec![first])));
        tests.extend([ScaleClass::Zero, ScaleClass::Subnormal].map(Self::Class));
        tests.extend([Self::Negative, Self::Positive]);
        tests.extend(
            (0..value.width()).flat_map(|bit| [Self::Bit(bit, true), Self::Bit(bit, false)]),
        );
        tests.extend(few);
        tests.extend([Self::Parity(true), Self::Parity(false)]);
        if value.scale_format().is_some() {
            tests.push(Self::Magnitude(
                magnitudes().fold(f64::MAX, f64::min)..=magnitudes().fold(0.0, f64::max),
            ));
        }
        tests.push(Self::Stored(first..=last));
        // With more bits than this, the test would take in nearly every value.
        tests.extend((2..=value.width() * 2 / 3).map(Self::LowBits));

        let taken = |test: &Self, raws: &[u32]| {
            raws.iter().filter(|&&raw| test.accepts(value, raw)).count()
        };
        let covering = tests.into_iter().filter(|test| taken(test, failing) == failing.len());
        let best = covering.min_by_key(|test| taken(test, passing))?;
        let surplus = taken(&best, passing);
        (2 * surplus < passing.len() && 4 * surplus <= failing.len()).then_some(best)
    }
}
