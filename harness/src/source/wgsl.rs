//! The part of C's preprocessor that engines put in front of WGSL, which has none of its own.

use std::collections::HashSet;

use super::includes::{Assembly, At, File, MAX_DEPTH};
use super::lex::{self, Dialect, Directive};
use super::macros::Macros;
use super::{SourceError, condition};

pub(super) fn preprocess(
    assembly: &mut Assembly<'_>,
    file: &File,
    defines: &[String],
) -> Result<(), SourceError> {
    let macros = Macros::new(defines);
    Preprocessor { assembly, macros, stack: Vec::new(), once: HashSet::new() }.file(file)
}

struct Preprocessor<'a, 'b> {
    assembly: &'a mut Assembly<'b>,
    macros: Macros,
    stack: Vec<usize>,
    /// Files that said `#pragma once`.
    once: HashSet<usize>,
}

/// An `#if` whose `#endif` is still to come.
struct Conditional {
    line: usize,
    active: bool,
    /// No later branch can be active: one has been, or the whole lies in an inactive branch.
    settled: bool,
    had_else: bool,
}

impl Preprocessor<'_, '_> {
    fn file(&mut self, file: &File) -> Result<(), SourceError> {
        self.stack.push(file.index);
        let mut open: Vec<Conditional> = Vec::new();
        for line in lex::lines(&file.text, Dialect::Wgsl) {
            let at = (file.index, line.number);
            let active = open.last().is_none_or(|conditional| conditional.active);
            let outcome = match line.directive() {
                Some(directive) if is_conditional(&directive) => {
                    self.branch(&directive, line.number, &mut open)
                }
                _ if !active => Ok(()),
                Some(directive) if directive.name == "include" => {
                    Ok(self.include(&directive.rest, at)?)
                }
                Some(directive) => self.obey(&directive, file.index),
                None => match self.macros.expand(line.text) {
                    Ok(text) => Ok(self.assembly.push(&text, at)?),
                    Err(cause) => Err(cause),
                },
            };
            outcome.map_err(|cause| self.assembly.error(at, cause))?;
        }
        if let Some(conditional) = open.last() {
            let cause = "this `#if` has no `#endif`".to_owned();
            return Err(self.assembly.error((file.index, conditional.line), cause));
        }
        self.stack.pop();
        Ok(())
    }

    fn branch(
        &self,
        directive: &Directive,
        line: usize,
        open: &mut Vec<Conditional>,
    ) -> Result<(), String> {
        let name = directive.name.as_str();
        if name.starts_with("if") {
            let settled = open.last().is_some_and(|outer| !outer.active);
            open.push(Conditional { line, active: false, settled, had_else: false });
        }
        let current = open.last_mut().ok_or_else(|| format!("`#{name}` without `#if`"))?;
        if name == "endif" {
            open.pop();
            return Ok(());
        }
        if std::mem::replace(&mut current.had_else, name == "else") {
            return Err(format!("`#{name}` after `#else`"));
        }
        current.active = !current.settled
            && match name {
                "else" => true,
                "if" | "elif" => condition::holds(&directive.rest, &self.macros)?,
                _ => self.macros.body(macro_name(directive)?.0).is_none() == name.ends_with("ndef"),
            };
        current.settled |= current.active;
        Ok(())
    }

    fn include(&mut self, operand: &str, at: At) -> Result<(), SourceError> {
        let is_literal = operand.starts_with(['"', '<']);
        let operand = if is_literal { Ok(operand.to_owned()) } else { self.macros.expand(operand) };
        let file = operand.and_then(|operand| self.assembly.find(operand.trim(), at.0));
        let file = file.map_err(|cause| self.assembly.error(at, cause))?;
        if self.once.contains(&file.index) {
            return Ok(());
        }
        if self.stack.len() == MAX_DEPTH {
            return Err(self.assembly.error(at, self.assembly.too_deep(&self.stack, file.index)));
        }
        self.assembly.enter(&file, at)?;
        self.file(&file)
    }

    fn obey(&mut self, directive: &Directive, file: usize) -> Result<(), String> {
        match directive.name.as_str() {
            "define" => {
                let (name, body) = macro_name(directive)?;
                if body.starts_with('(') {
                    return Err(format!("`{name}` has parameters, which macros in WGSL may not"));
                }
                self.macros.define(name, body.trim());
            }
            "undef" => self.macros.undefine(macro_name(directive)?.0),
            "pragma" if directive.rest == "once" => {
                self.once.insert(file);
            }
            "pragma" | "warning" | "line" | "" => {}
            "error" => return Err(format!("#error {}", directive.rest)),
            name => return Err(format!("unknown directive `#{name}`")),
        }
        Ok(())
    }
}

fn is_conditional(directive: &Directive) -> bool {
    ["if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif"]
        .contains(&directive.name.as_str())
}

fn macro_name(directive: &Directive) -> Result<(&str, &str), String> {
    match lex::split_name(&directive.rest) {
        ("", _) => Err(format!("`#{}` needs a macro's name", directive.name)),
        parts => Ok(parts),
    }
}
