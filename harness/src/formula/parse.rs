//! Reads a formula's text into postfix steps.

use std::ops::Range;

use super::{FormulaError, Operator, Step, variable, variables};
use crate::input_error;

const MAX_BYTES: usize = 4096;
const MAX_NESTING: usize = 64;

const FUNCTIONS: [(&str, Operator); 4] = [
    ("ceil", Operator::Ceil),
    ("floor", Operator::Floor),
    ("min", Operator::Min),
    ("max", Operator::Max),
];

/// Infix operators, the loosest first.
const LEVELS: [&[(&str, Operator)]; 3] = [
    &[("<<", Operator::ShiftLeft), (">>", Operator::ShiftRight)],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)],
];
/// The one function of a single argument.
const LOG2: &str = "log2";

pub(super) fn steps(text: &str) -> Result<Vec<Step>, FormulaError> {
    if text.len() > MAX_BYTES {
        return Err(error(format!("a formula may have at most {MAX_BYTES} bytes"), 0..0));
    }
    let mut parser = Parser { text, at: 0, nesting: 0, steps: Vec::new() };
    parser.infix(0)?;
    if !parser.rest().is_empty() {
        return Err(parser.expected("one of `+ - * / % << >>`, or the end of the formula"));
    }
    Ok(parser.steps)
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    nesting: usize,
    steps: Vec<Step>,
}

impl<'a> Parser<'a> {
    fn infix(&mut self, level: usize) -> Result<(), FormulaError> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        self.infix(level + 1)?;
        while let Some(&(_, operator)) = operators.iter().find(|(sign, _)| self.eat(sign)) {
            self.infix(level + 1)?;
            self.steps.push(Step::Apply(operator));
        }
        Ok(())
    }

    fn operand(&mut self) -> Result<(), FormulaError> {
        if self.nesting == MAX_NESTING {
            let message = format!("a formula may nest at most {MAX_NESTING} deep");
            return Err(error(message, self.at..self.at));
        }
        self.nesting += 1;
        let digits_follow = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
        let rest = self.rest();
        if digits_follow(rest.strip_prefix('-').unwrap_or(rest)) {
            self.number()?;
        } else if self.eat("-") {
            self.steps.push(Step::Number(0));
            self.operand()?;
            self.steps.push(Step::Apply(Operator::Subtract));
        } else if self.eat("(") {
            self.infix(0)?;
            self.require(")")?;
        } else {
            self.name()?;
        }
        self.nesting -= 1;
        Ok(())
    }

    fn number(&mut self) -> Result<(), FormulaError> {
        let sign = if self.eat("-") { "-" } else { "" };
        let (word, span) = self.word();
        let plain = word.to_ascii_lowercase().replace('_', "");
        let (digits, radix) = plain.strip_prefix("0x").map_or((&*plain, 10), |hex| (hex, 16));
        let value = i64::from_str_radix(&format!("{sign}{digits}"), radix)
            .map_err(|_| error(format!("`{word}` is not an integer of 64 bits"), span))?;
        self.steps.push(Step::Number(value));
        Ok(())
    }

    fn name(&mut self) -> Result<(), FormulaError> {
        let (word, span) = self.word();
        if word.is_empty() {
            return Err(self.expected("a number, a variable or `(`"));
        }
        if let Some(&(_, operator)) = FUNCTIONS.iter().find(|(name, _)| *name == word) {
            return self.arguments(operator);
        }
        if word == LOG2 {
            self.require("(")?;
            self.infix(0)?;
            self.steps.push(Step::Log2);
            return self.require(")");
        }
        if let Some(var) = variable(word) {
            self.steps.push(Step::Var(var));
            return Ok(());
        }
        let (what, names): (_, Vec<_>) = if self.eat("(") {
            (
                "function",
                FUNCTIONS.iter().map(|(name, _)| *name).chain([LOG2]).map(str::to_owned).collect(),
            )
        } else {
            ("variable", variables().map(|var| var.to_string()).collect())
        };
        let help = Some(input_error::advice(word, names.iter().map(String::as_str)));
        Err(FormulaError { help, ..error(format!("unknown {what} `{word}`"), span) })
    }

    fn arguments(&mut self, operator: Operator) -> Result<(), FormulaError> {
        self.require("(")?;
        self.infix(0)?;
        self.require(",")?;
        loop {
            self.infix(0)?;
            self.steps.push(Step::Apply(operator));
            if !(matches!(operator, Operator::Min | Operator::Max) && self.eat(",")) {
                return self.require(")");
            }
        }
    }

    /// The text from the next character that is not a space.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn word(&mut self) -> (&'a str, Range<usize>) {
        let rest = self.rest();
        let len = rest.find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '.'));
        let span = self.at..self.at + len.unwrap_or(rest.len());
        self.at = span.end;
        (&self.text[span.clone()], span)
    }

    fn eat(&mut self, sign: &str) -> bool {
        let found = self.rest().starts_with(sign);
        self.at += if found { sign.len() } else { 0 };
        found
    }

    fn require(&mut self, sign: &str) -> Result<(), FormulaError> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    fn expected(&mut self, what: &str) -> FormulaError {
        let next = self.rest().chars().next();
        let found = next.map_or("the end of the formula".to_owned(), |c| format!("`{c}`"));
        let end = self.at + next.map_or(0, char::len_utf8);
        error(format!("expected {what}, found {found}"), self.at..end)
    }
}

fn error(message: String, span: Range<usize>) -> FormulaError {
    FormulaError { message, span, help: None }
}
