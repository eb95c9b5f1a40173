//! Object-like macros and their expansion.

use std::cell::Cell;
use std::collections::HashMap;

use super::MAX_BYTES;
use super::lex::{self, Dialect, Kind};

const MAX_NESTING: usize = 128;
/// How many macros may be replaced on behalf of one that the source names.
const MAX_REPLACEMENTS: usize = 100_000;

/// The macros in force.
pub(super) struct Macros {
    bodies: HashMap<String, String>,
    /// Bytes of macro bodies gone through so far. Output is no measure: it can stay empty while
    /// the work doubles with each macro.
    spent: Cell<usize>,
}

impl Macros {
    /// From `NAME` and `NAME=VALUE`, as a C compiler's `-D` reads them.
    pub fn new(defines: &[String]) -> Self {
        let pairs = defines.iter().map(|define| define.split_once('=').unwrap_or((define, "1")));
        let bodies = pairs.map(|(name, body)| (name.to_owned(), body.to_owned())).collect();
        Self { bodies, spent: Cell::new(0) }
    }

    pub fn define(&mut self, name: &str, body: &str) {
        self.bodies.insert(name.to_owned(), body.to_owned());
    }

    pub fn undefine(&mut self, name: &str) {
        self.bodies.remove(name);
    }

    pub fn body(&self, name: &str) -> Option<&str> {
        self.bodies.get(name).map(String::as_str)
    }

    pub fn expand(&self, text: &str) -> Result<String, String> {
        let mut expansion = Expansion::new(self, false);
        expansion.scan(text).map(|()| expansion.out)
    }

    /// As [`Self::expand`], but the operand of `defined` stays as it is.
    pub fn expand_condition(&self, text: &str) -> Result<String, String> {
        let mut expansion = Expansion::new(self, true);
        expansion.scan(text).map(|()| expansion.out)
    }

    /// Refuses text that a compiler would spend minutes and gigabytes expanding.
    ///
    /// Parameters are not substituted, so this is an estimate, and the other limits are not the
    /// compiler's. It stops looking while half of the bytes are left for [`Self::expand`].
    pub fn refuse_runaway(&self, text: &str) -> Result<(), String> {
        if self.spent.get() > MAX_BYTES / 2 {
            return Ok(());
        }
        let mut expansion = Expansion::new(self, true);
        let outcome = expansion.scan(text);
        if expansion.replacements > MAX_REPLACEMENTS { outcome } else { Ok(()) }
    }
}

struct Expansion<'a> {
    macros: &'a Macros,
    is_condition: bool,
    /// The macros being expanded. As in C, none is expanded inside itself.
    active: Vec<&'a str>,
    /// Since the outermost of them began.
    replacements: usize,
    after_defined: bool,
    /// A macro's body began or ended since the last token.
    at_seam: bool,
    out: String,
}

impl<'a> Expansion<'a> {
    fn new(macros: &'a Macros, is_condition: bool) -> Self {
        let (active, replacements, out) = (Vec::new(), 0, String::new());
        Self {
            macros,
            is_condition,
            active,
            replacements,
            after_defined: false,
            at_seam: false,
            out,
        }
    }

    fn scan(&mut self, text: &'a str) -> Result<(), String> {
        for (kind, token) in lex::tokens(text, Dialect::Wgsl) {
            if kind != Kind::Name {
                self.emit(if kind == Kind::Continuation { "\n" } else { token });
                continue;
            }
            let is_defined = self.is_condition && token == "defined";
            let protected = std::mem::replace(&mut self.after_defined, is_defined);
            match self.macros.body(token) {
                Some(body) if !protected && !self.active.contains(&token) => {
                    self.replace(token, body)?;
                }
                _ => self.emit(token),
            }
        }
        Ok(())
    }

    fn replace(&mut self, name: &'a str, body: &'a str) -> Result<(), String> {
        self.replacements = if self.active.is_empty() { 0 } else { self.replacements + 1 };
        self.active.push(name);
        self.macros.spent.update(|spent| spent + body.len());
        let outermost = self.active[0];
        if self.macros.spent.get() > MAX_BYTES {
            return Err(format!("macros expand to over {} MiB at `{outermost}`", MAX_BYTES >> 20));
        }
        if self.replacements > MAX_REPLACEMENTS {
            return Err(format!("macro `{outermost}` expands to over {MAX_REPLACEMENTS} others"));
        }
        if self.active.len() > MAX_NESTING {
            return Err(format!("macro `{outermost}` nests more than {MAX_NESTING} deep"));
        }
        self.at_seam = true;
        self.scan(body)?;
        self.at_seam = true;
        self.active.pop();
        Ok(())
    }

    /// Keeps tokens apart where a macro brings them together: `1-N` must not become `1--1`.
    fn emit(&mut self, token: &str) {
        let is_operator = |c: char| "+-*/%&|^<>=!".contains(c);
        if std::mem::take(&mut self.at_seam)
            && self.out.ends_with(is_operator)
            && token.starts_with(is_operator)
        {
            self.out.push(' ');
        }
        self.out.push_str(token);
    }
}
