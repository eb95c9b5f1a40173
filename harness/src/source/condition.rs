//! Evaluates the expression of an `#if`, by the rules of C.

use super::lex;
use super::macros::Macros;

const MAX_NESTING: usize = 128;

/// Infix operators and their precedence. Each comes before those that are a prefix of it.
#[rustfmt::skip]
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1), ("&&", 2), ("==", 6), ("!=", 6), ("<=", 7), (">=", 7), ("<<", 8), (">>", 8),
    ("|", 3), ("^", 4), ("&", 5), ("<", 7), (">", 7), ("+", 9), ("-", 9),
    ("*", 10), ("/", 10), ("%", 10),
];

pub(super) fn holds(expression: &str, macros: &Macros) -> Result<bool, String> {
    let text = macros.expand_condition(expression)?;
    let mut parser = Parser { rest: &text, macros, nesting: 0 };
    let value = parser.choice(true)?;
    if !parser.rest.trim().is_empty() {
        return Err(parser.expected("an operator"));
    }
    Ok(value.bits != 0)
}

/// One of C's widest integers.
#[derive(Clone, Copy)]
struct Integer {
    bits: i64,
    unsigned: bool,
}

/// Methods take `live`, which is false in an operand that short-circuiting skips. Dividing by zero
/// is no error there.
struct Parser<'a> {
    rest: &'a str,
    macros: &'a Macros,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn choice(&mut self, live: bool) -> Result<Integer, String> {
        let test = self.infix(1, live)?;
        if !self.eat("?") {
            return Ok(test);
        }
        let first = test.bits != 0;
        let yes = self.nested(|parser| parser.choice(live && first))?;
        self.require(":")?;
        let no = self.nested(|parser| parser.choice(live && !first))?;
        let bits = if first { yes.bits } else { no.bits };
        Ok(Integer { bits, unsigned: yes.unsigned || no.unsigned })
    }

    fn infix(&mut self, loosest: u8, live: bool) -> Result<Integer, String> {
        let mut left = self.operand(live)?;
        loop {
            let rest = self.rest.trim_start();
            let next = OPERATORS.iter().find(|(sign, _)| rest.starts_with(sign));
            let Some(&(sign, precedence)) = next.filter(|(_, level)| *level >= loosest) else {
                return Ok(left);
            };
            self.eat(sign);
            let settled = (sign == "&&" && left.bits == 0) || (sign == "||" && left.bits != 0);
            let right = self.infix(precedence + 1, live && !settled)?;
            if live && right.bits == 0 && matches!(sign, "/" | "%") {
                return Err("division by zero in the condition".to_owned());
            }
            left = left.apply(sign, right);
        }
    }

    fn operand(&mut self, live: bool) -> Result<Integer, String> {
        if let Some(sign) = ["!", "~", "-", "+"].into_iter().find(|sign| self.eat(sign)) {
            let value = self.nested(|parser| parser.operand(live))?;
            return Ok(match sign {
                "!" => Integer::truth(value.bits == 0),
                "~" => Integer { bits: !value.bits, ..value },
                "-" => Integer { bits: value.bits.wrapping_neg(), ..value },
                _ => value,
            });
        }
        if self.eat("(") {
            let value = self.nested(|parser| parser.choice(live))?;
            return self.require(")").map(|()| value);
        }
        match self.word()? {
            "defined" => {
                let bracketed = self.eat("(");
                let name = self.word()?;
                if bracketed {
                    self.require(")")?;
                }
                Ok(Integer::truth(self.macros.body(name).is_some()))
            }
            word if word.starts_with(|c: char| c.is_ascii_digit()) => Integer::literal(word),
            // A name that is no macro is 0. As in C23, `true` is 1: it is WGSL's word too.
            word => Ok(Integer::truth(word == "true")),
        }
    }

    fn nested(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<Integer, String>,
    ) -> Result<Integer, String> {
        if self.nesting == MAX_NESTING {
            return Err(format!("the condition nests more than {MAX_NESTING} deep"));
        }
        self.nesting += 1;
        let value = parse(self);
        self.nesting -= 1;
        value
    }

    fn word(&mut self) -> Result<&'a str, String> {
        let rest = self.rest.trim_start();
        let (word, after) = rest.split_at(rest.find(|c| !lex::is_word(c)).unwrap_or(rest.len()));
        self.rest = after;
        if word.is_empty() { Err(self.expected("a number or a name")) } else { Ok(word) }
    }

    fn eat(&mut self, sign: &str) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, sign: &str) -> Result<(), String> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim_start().chars().next() {
            Some(found) => format!("expected {what} in the condition, found `{found}`"),
            None => format!("expected {what} at the end of the condition"),
        }
    }
}

impl Integer {
    fn truth(value: bool) -> Self {
        Self { bits: value.into(), unsigned: false }
    }

    /// With C's suffixes, and WGSL's `i`.
    fn literal(word: &str) -> Result<Self, String> {
        let lower = word.to_ascii_lowercase();
        let digits = lower.trim_end_matches(['u', 'l', 'i']);
        let value = match digits.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
        };
        let bits = value.map_err(|_| format!("`{word}` is not an integer"))?.cast_signed();
        Ok(Self { bits, unsigned: lower.contains('u') || bits < 0 })
    }

    fn apply(self, sign: &str, right: Self) -> Self {
        let is_shift = matches!(sign, "<<" | ">>");
        let unsigned = self.unsigned || (right.unsigned && !is_shift);
        let widen = |bits: i64| if unsigned { bits.cast_unsigned().into() } else { bits.into() };
        let (a, b): (i128, i128) = (widen(self.bits), widen(right.bits));
        let wide = match sign {
            "||" => return Self::truth(a != 0 || b != 0),
            "&&" => return Self::truth(a != 0 && b != 0),
            "==" => return Self::truth(a == b),
            "!=" => return Self::truth(a != b),
            "<=" => return Self::truth(a <= b),
            ">=" => return Self::truth(a >= b),
            "<" => return Self::truth(a < b),
            ">" => return Self::truth(a > b),
            "<<" => a << b.clamp(0, 64),
            ">>" => a >> b.clamp(0, 64),
            "|" => a | b,
            "^" => a ^ b,
            "&" => a & b,
            "+" => a + b,
            "-" => a - b,
            "*" => a.wrapping_mul(b),
            "/" => a.checked_div(b).unwrap_or(0),
            _ => a.checked_rem(b).unwrap_or(0),
        };
        Self { bits: wide as i64, unsigned }
    }
}
