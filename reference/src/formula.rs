//! The notation that schemes are written in. An element is a product of stored values, to which
//! an affine scheme adds a second product.

use std::ops::{Add, Mul, Range, Sub};

use crate::tables::Table;
use crate::value::{Meaning, Reading};
use crate::{Field, Role, ScaleFormat, Value};

/// How one element follows from a block.
#[derive(Debug)]
pub(crate) struct Formula {
    /// The scale first, and the element's own code, entry or sign last.
    pub product: Vec<Factor>,
    pub minimum: Option<Minimum>,
}

/// The second term of an affine scheme.
#[derive(Debug)]
pub(crate) struct Minimum {
    /// 1 if the term is added, -1 if it is subtracted.
    pub sign: f64,
    /// The scale first.
    pub product: Vec<Factor>,
}

/// One stored value, as one element reads it.
#[derive(Debug)]
pub(crate) struct Factor {
    pub value: Value,
    lane: usize,
    /// Added to the value before it multiplies.
    shift: Option<Box<Value>>,
}

/// The f16 scale that fills `field`, named after it.
pub(crate) fn half(field: Field) -> Factor {
    scale(field.name, ScaleFormat::F16, &[field.all()])
}

pub(crate) fn scale(name: &'static str, format: ScaleFormat, bits: &[Range<usize>]) -> Factor {
    stored(name, None, Role::Scale(format), bits)
}

pub(crate) fn sub_scale(j: usize, bits: &[Range<usize>]) -> Factor {
    stored("sub_scale", Some(j), Role::SubScale, bits)
}

pub(crate) fn sub_min(j: usize, bits: &[Range<usize>]) -> Factor {
    stored("sub_min", Some(j), Role::SubScale, bits)
}

pub(crate) fn code(i: usize, bits: &[Range<usize>]) -> Factor {
    stored("code", Some(i), Role::Code, bits)
}

/// Element `i`'s number in the grid entry that covers it.
pub(crate) fn entry(i: usize, grid: &'static Table, bits: &[Range<usize>]) -> Factor {
    stored("entry", Some(i / grid.width), Role::Entry, bits)
        .meaning(Meaning::Lookup(grid), i % grid.width)
}

/// Element `i`'s own sign bit, set for negative.
pub(crate) fn sign(i: usize, bit: Range<usize>) -> Factor {
    stored("sign", Some(i), Role::Sign, &[bit]).linear(-2.0, 1.0)
}

/// Element `i`'s sign under the 7-bit code of its group of eight.
pub(crate) fn sign7(i: usize, bits: Range<usize>) -> Factor {
    stored("sign_code", Some(i / 8), Role::Sign, &[bits]).meaning(Meaning::EvenSigns, i % 8)
}

/// Base-3 digit `place` of ternary byte `n`, less one.
pub(crate) fn ternary(n: usize, bits: Range<usize>, place: usize) -> Factor {
    stored("digits", Some(n), Role::Code, &[bits]).meaning(Meaning::Ternary, place)
}

pub(crate) fn stored(
    family: &'static str,
    index: Option<usize>,
    role: Role,
    bits: &[Range<usize>],
) -> Factor {
    Factor { value: Value::new(family, index, role, bits), lane: 0, shift: None }
}

impl Factor {
    /// Reads the bits as `times * raw + plus`.
    pub fn linear(self, times: f64, plus: f64) -> Self {
        self.meaning(Meaning::Linear { times, plus }, 0)
    }

    pub fn minus(self, offset: u8) -> Self {
        self.linear(1.0, -f64::from(offset))
    }

    pub fn signed(self) -> Self {
        let width = self.value.width() as u32;
        self.meaning(Meaning::Signed(width), 0)
    }

    /// Reads an undefined scale as NaN, whatever its format makes of it.
    pub fn nan_if_undefined(self) -> Self {
        let format = self.value.scale_format().expect("only a scale can be undefined");
        self.meaning(Meaning::FloatOrNan(format), 0)
    }

    pub fn look_up(self, table: &'static Table) -> Self {
        self.meaning(Meaning::Lookup(table), 0)
    }

    /// Adds IQ1's shift number `n`: 1/8, or -1/8 if `bit` is set.
    pub fn shifted(self, n: usize, bit: Range<usize>) -> Self {
        let shift = stored("shift", Some(n), Role::Sign, &[bit]).linear(-0.25, 0.125);
        Self { shift: Some(Box::new(shift.value)), ..self }
    }

    fn meaning(mut self, meaning: Meaning, lane: usize) -> Self {
        self.value.meaning = meaning;
        Self { lane, ..self }
    }

    #[inline(always)]
    pub fn number(&self, block: impl Reading) -> f64 {
        let number = self.value.lane(block.raw(&self.value), self.lane);
        match &self.shift {
            Some(shift) => number + shift.number(block.raw(shift)),
            None => number,
        }
    }

    /// Every number that the factor can be. It must not be a scale.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        let shifts =
            self.shift.as_ref().map_or([0.0; 2], |shift| [0, 1].map(|raw| shift.number(raw)));
        let numbers = (0..1 << self.value.width()).map(|raw| self.value.lane(raw, self.lane));
        numbers.flat_map(move |number| shifts.map(|shift| number + shift))
    }

    /// The factor in terms of its value's stored bits.
    pub fn notation(&self) -> String {
        let text = self.value.notation(self.lane);
        match &self.shift {
            Some(shift) => format!("({text} + {})", shift.notation(0)),
            None => text,
        }
    }

    /// The factor with its number in `block`.
    pub fn explain(&self, block: &[u8]) -> String {
        let (value, lane) = (&self.value, self.lane);
        let raw = value.get(block);
        let number = value.lane(raw, lane);
        let text = match (value.role, value.meaning) {
            (Role::Scale(_), _) => format!("{} {:?}", value.name, number as f32),
            (Role::Entry, Meaning::Lookup(grid)) => {
                format!("{}[{raw}][{lane}] {number}", grid.name)
            }
            (Role::Code, Meaning::Lookup(table)) => format!("{}[{raw}] {number}", table.name),
            (Role::Code, Meaning::Ternary) => format!("digit {number}"),
            (Role::Code, _) => format!("{} {number}", value.family),
            (Role::Sign, _) => format!("sign {number}"),
            _ => format!("{} {number}", value.name),
        };
        match &self.shift {
            Some(shift) => format!("({text} + {} {})", shift.name, shift.number(shift.get(block))),
            None => text,
        }
    }
}

/// The product of `factors`. It is exact, and its sign, even a zero's, is that of any order.
#[inline(always)]
pub(crate) fn multiply(factors: &[Factor], block: impl Reading) -> f64 {
    let mut product = 1.0;
    for factor in factors {
        product *= factor.number(block);
    }
    product
}

impl Formula {
    /// The element before it is rounded to f32. No scheme needs more bits than an f64 has.
    #[inline]
    pub fn exact(&self, block: &[u8]) -> f64 {
        let product = multiply(&self.product, block);
        match &self.minimum {
            Some(minimum) => product + minimum.sign * multiply(&minimum.product, block),
            None => product,
        }
    }

    /// The values read, in the formula's order.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        let factors =
            self.product.iter().chain(self.minimum.iter().flat_map(|minimum| &minimum.product));
        factors.flat_map(|factor| [&factor.value].into_iter().chain(factor.shift.as_deref()))
    }

    /// The formula as text, with each factor as `write` gives it.
    pub fn text(&self, write: impl Fn(&Factor) -> String) -> String {
        let product =
            |factors: &[Factor]| factors.iter().map(&write).collect::<Vec<_>>().join(" * ");
        let first = product(&self.product);
        match &self.minimum {
            Some(minimum) if minimum.sign < 0.0 => {
                format!("{first} - {}", product(&minimum.product))
            }
            Some(minimum) => format!("{first} + {}", product(&minimum.product)),
            None => first,
        }
    }
}

impl From<Factor> for Formula {
    fn from(factor: Factor) -> Self {
        Self { product: vec![factor], minimum: None }
    }
}

impl Mul for Factor {
    type Output = Formula;

    fn mul(self, other: Factor) -> Formula {
        Formula::from(self) * other
    }
}

impl Mul<Factor> for Formula {
    type Output = Formula;

    fn mul(mut self, factor: Factor) -> Formula {
        self.product.push(factor);
        self
    }
}

impl Add<Factor> for Formula {
    type Output = Formula;

    fn add(self, minimum: Factor) -> Formula {
        Self { minimum: Some(Minimum { sign: 1.0, product: vec![minimum] }), ..self }
    }
}

impl Sub for Formula {
    type Output = Formula;

    fn sub(self, minimum: Formula) -> Formula {
        Self { minimum: Some(Minimum { sign: -1.0, product: minimum.product }), ..self }
    }
}
