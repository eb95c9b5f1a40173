//! The integer formulas of manifests: their variables, and how they are evaluated.

mod parse;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::case::Var;
use crate::op::{self, Op};

/// A parsed formula. It is stored as its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Formula {
    text: String,
    /// In postfix order, so that evaluation needs no recursion.
    steps: Vec<Step>,
}

/// The value of a scalar or a specialisation constant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Setting {
    Formula(Formula),
    Float(f64),
}

/// Why a formula cannot be read, or has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct FormulaError {
    pub message: String,
    /// The stretch of the formula's text that is at fault.
    pub span: Range<usize>,
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Number(i64),
    Var(Var),
    Apply(Operator),
    /// The logarithm to base two, rounded down.
    Log2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Ceil,
    Floor,
    Min,
    Max,
    ShiftLeft,
    ShiftRight,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self, FormulaError> {
        Ok(Self { steps: parse::steps(text)?, text: text.to_owned() })
    }

    pub fn number(value: i64) -> Self {
        Self { text: value.to_string(), steps: vec![Step::Number(value)] }
    }

    /// Every mention of a variable, from left to right.
    pub fn variables(&self) -> impl Iterator<Item = Var> + '_ {
        self.steps.iter().filter_map(|step| match step {
            Step::Var(var) => Some(*var),
            _ => None,
        })
    }

    /// The formula's value. `value_of` answers `None` for a variable that means nothing here.
    pub fn eval(&self, value_of: &dyn Fn(Var) -> Option<i64>) -> Result<i64, FormulaError> {
        let error = |cause: String| FormulaError {
            message: format!("in `{}`, {cause}", self.text),
            span: 0..self.text.len(),
            help: None,
        };
        let mut stack = Vec::new();
        let pop = |stack: &mut Vec<i64>| stack.pop().expect("the parser balances the steps");
        for step in &self.steps {
            let value = match *step {
                Step::Number(value) => value,
                Step::Var(var) => {
                    value_of(var).ok_or_else(|| error(format!("`{var}` has no value here")))?
                }
                Step::Apply(operator) => {
                    let (right, left) = (pop(&mut stack), pop(&mut stack));
                    operator.apply(left, right).map_err(error)?
                }
                Step::Log2 => {
                    let of = pop(&mut stack);
                    of.checked_ilog2()
                        .ok_or_else(|| error(format!("{of} has no logarithm")))?
                        .into()
                }
            };
            stack.push(value);
        }
        Ok(pop(&mut stack))
    }
}

impl Setting {
    pub fn formula(&self) -> Option<&Formula> {
        if let Self::Formula(formula) = self { Some(formula) } else { None }
    }
}

impl Operator {
    fn apply(self, left: i64, right: i64) -> Result<i64, String> {
        // No operator overflows 128 bits, so one check at the end serves them all.
        let (a, b) = (i128::from(left), i128::from(right));
        let floor = |a: i128| (a * b.signum()).div_euclid(b.abs());
        let wide = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::ShiftLeft | Self::ShiftRight if !(0..64).contains(&b) => {
                return Err(format!("{a} is shifted by {b}; expected 0 to 63"));
            }
            Self::ShiftLeft => a << b,
            Self::ShiftRight => a >> b,
            _ if b == 0 => return Err(format!("{a} is divided by zero")),
            Self::Divide if a % b != 0 => {
                let rest = a % b;
                return Err(format!(
                    "{a} / {b} leaves a remainder of {rest}: check the units, round with \
                     `ceil(a, b)`, or rule the case out with `multiple`"
                ));
            }
            Self::Divide => a / b,
            Self::Remainder => a % b,
            Self::Floor => floor(a),
            Self::Ceil => -floor(-a),
        };
        i64::try_from(wide).map_err(|_| format!("the value {wide} overflows 64 bits"))
    }
}

/// The variables of every operation. A manifest refuses those that its own operation lacks.
pub(crate) fn variables() -> impl Iterator<Item = Var> {
    use Var::*;
    let extents = Op::ALL.iter().filter_map(|op| op.facts().own_extents);
    let extents = BTreeSet::from_iter(extents.flat_map(|own| own.variables));
    let places = |operand| {
        std::iter::once(Offset(operand)).chain((0..4).map(move |axis| Stride(operand, axis)))
    };
    [BlockLen, BlockBytes, Blocks, Elements, Cols, Rows, Ne2, Ne3, Tag, Subgroup, Scale]
        .into_iter()
        .chain(extents)
        .chain(op::operands().flat_map(places))
}

/// The variable that formulas call `name`.
pub(crate) fn variable(name: &str) -> Option<Var> {
    variables().find(|var| var.to_string() == name)
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<Var> for Formula {
    fn from(var: Var) -> Self {
        Self { text: var.to_string(), steps: vec![Step::Var(var)] }
    }
}

impl From<Formula> for String {
    fn from(formula: Formula) -> Self {
        formula.text
    }
}

impl TryFrom<String> for Formula {
    type Error = FormulaError;

    fn try_from(text: String) -> Result<Self, FormulaError> {
        Self::parse(&text)
    }
}
