//! Splices includes into GLSL, OpenCL C and CUDA.
//!
//! Only the compiler knows which branches are active, since conditions may ask about the device. So
//! every include is spliced, and one that cannot be becomes an `#error` in its place. CUDA has
//! headers of its own, so there a file that is not found is left for the compiler.

use std::collections::{HashMap, HashSet};

use super::includes::{Assembly, At, File, MAX_DEPTH, may_be_compilers, not_found};
use super::lex::{self, Dialect, Directive};
use super::macros::Macros;
use super::{Kernel, Language, SourceError};

/// How often a file without a guard may be open at once. Some include themselves on purpose, under
/// a condition, to stamp out a function for a second type.
const MAX_REENTRIES: usize = 3;

pub(super) fn splice(
    assembly: &mut Assembly<'_>,
    file: &File,
    kernel: &Kernel,
) -> Result<(), SourceError> {
    let (defines, has_headers) = (&kernel.defines, kernel.language == Language::Cuda);
    let macros = Macros::new(defines);
    let given = defines.iter().map(|define| lex::split_name(define).0.to_owned()).collect();
    let (stack, doubtful, shut) = Default::default();
    Splicer { assembly, has_headers, macros, given, doubtful, stack, shut }.file(file, true)
}

struct Splicer<'a, 'b> {
    assembly: &'a mut Assembly<'b>,
    /// Whether the compiler has headers of its own.
    has_headers: bool,
    /// Serve only `#include MACRO`, and to notice those that expand without end.
    macros: Macros,
    /// Macros from `defines`. The source can only hold a default for these.
    given: HashSet<String>,
    /// Macros whose body depends on a condition.
    doubtful: HashSet<String>,
    stack: Vec<usize>,
    /// Files that are sure to add nothing if included now. Passing over them ends mutual includes,
    /// and keeps a web of guarded headers from growing exponentially.
    shut: HashMap<usize, Guard>,
}

/// What an include stands for.
enum Included {
    File(File),
    /// A header of the compiler, by its name.
    Compilers(String),
    /// A file that would add nothing.
    Nothing,
}

/// What keeps a file from being read twice.
#[derive(Clone, PartialEq, Eq)]
enum Guard {
    Pragma,
    Macro(String),
}

impl Splicer<'_, '_> {
    /// `certain` says that no condition lies between the kernel's top level and this file.
    fn file(&mut self, file: &File, certain: bool) -> Result<(), SourceError> {
        let guard = guard(&file.text);
        // Nothing may precede `#version`, and the kernel's own file stays shut to the end anyway.
        let wrap = guard == Some(Guard::Pragma) && !self.stack.is_empty();
        if wrap {
            for directive in ["ifndef", "define"] {
                let line = format!("#{directive} QCONFORM_ONCE_{}", file.index);
                self.assembly.push(&line, (file.index, 1))?;
            }
        }
        let may_be_skipped =
            matches!(&guard, Some(Guard::Macro(name)) if self.macros.body(name).is_some());
        let certain = certain && !may_be_skipped;
        let own_depth = usize::from(matches!(guard, Some(Guard::Macro(_))));
        self.shut.extend(guard.map(|guard| (file.index, guard)));
        self.stack.push(file.index);

        // For each open conditional: the files that were shut before it.
        let mut branches: Vec<HashSet<usize>> = Vec::new();
        let mut at = (file.index, 1);
        for line in lex::lines(&file.text, Dialect::C) {
            at.1 = line.number;
            let certain = certain && branches.len() <= own_depth;
            if let Some(Directive { name, rest }) = line.directive() {
                match name.as_str() {
                    "include" => {
                        self.include(&rest, at, certain)?;
                        continue;
                    }
                    // A `#line` would put the compiler's numbers out of step with the line map.
                    "line" => continue,
                    "pragma" if rest == "once" => continue,
                    "if" | "ifdef" | "ifndef" => branches.push(self.shut.keys().copied().collect()),
                    "elif" | "elifdef" | "elifndef" | "else" => self.reopen(branches.last()),
                    "endif" if branches.len() > own_depth => self.reopen(branches.pop().as_ref()),
                    "define" => self.define(&rest, certain),
                    "undef" => self.undefine(lex::split_name(&rest).0, certain),
                    _ => {}
                }
            } else if let Err(cause) = self.macros.refuse_runaway(line.text) {
                self.refuse(cause, at, certain)?;
                continue;
            }
            self.assembly.push(line.text, at)?;
        }

        self.stack.pop();
        if wrap { self.assembly.push("#endif", at) } else { Ok(()) }
    }

    /// Leaves a branch that may not have been active: only what was shut before it stays shut.
    fn reopen(&mut self, shut_before: Option<&HashSet<usize>>) {
        if let Some(before) = shut_before {
            self.shut.retain(|file, _| before.contains(file));
        }
    }

    fn include(&mut self, operand: &str, at: At, certain: bool) -> Result<(), SourceError> {
        match self.resolve(operand, at.0) {
            Ok(Included::Nothing) => Ok(()),
            Ok(Included::Compilers(name)) => self.assembly.push(&format!("#include <{name}>"), at),
            Ok(Included::File(file)) => {
                self.assembly.enter(&file, at)?;
                self.file(&file, certain)
            }
            Err(cause) => self.refuse(cause, at, certain),
        }
    }

    /// Fails now if the line is sure to be compiled, and otherwise has the compiler fail if it is.
    fn refuse(&mut self, cause: String, at: At, certain: bool) -> Result<(), SourceError> {
        if certain {
            return Err(self.assembly.error(at, cause));
        }
        let cause = cause.replace(|c: char| c.is_control() || c == '"' || c == '\\', " ");
        self.assembly.push(&format!("#error \"{cause}\""), at)
    }

    fn resolve(&mut self, operand: &str, from: usize) -> Result<Included, String> {
        let mut operand = operand.to_owned();
        if !operand.starts_with(['"', '<']) {
            let mut name = operand.as_str();
            for _ in 0..MAX_DEPTH {
                if self.doubtful.contains(name) {
                    return Err(format!(
                        "the file that {name} names depends on a condition; give it in defines"
                    ));
                }
                name = self.macros.body(name).unwrap_or_default();
            }
            operand = self.macros.expand(&operand)?;
        }
        let file = match self.assembly.locate(operand.trim(), from)? {
            (_, Some(path)) => self.assembly.open(&path)?,
            (name, None) if self.has_headers && may_be_compilers(name) => {
                return Ok(Included::Compilers(name.to_owned()));
            }
            (name, None) => return Err(not_found(name)),
        };
        if self.shut.contains_key(&file.index) {
            return Ok(Included::Nothing);
        }
        let entries = self.stack.iter().filter(|&&open| open == file.index).count();
        if entries == MAX_REENTRIES || self.stack.len() == MAX_DEPTH {
            return Err(self.assembly.too_deep(&self.stack, file.index));
        }
        Ok(Included::File(file))
    }

    fn define(&mut self, definition: &str, certain: bool) {
        let (name, body) = lex::split_name(definition);
        if self.given.contains(name) {
            return;
        }
        if !certain && self.macros.body(name).is_some_and(|old| old != body.trim()) {
            self.doubtful.insert(name.to_owned());
        }
        self.macros.define(name, body.trim());
    }

    fn undefine(&mut self, name: &str, certain: bool) {
        self.given.remove(name);
        self.shut.retain(|_, guard| !matches!(guard, Guard::Macro(own) if own == name));
        if certain {
            self.macros.undefine(name);
            self.doubtful.remove(name);
        }
    }
}

/// Recognises `#pragma once`, and a whole file inside `#ifndef NAME`, `#define NAME`, `#endif`.
fn guard(text: &str) -> Option<Guard> {
    let code = lex::lines(text, Dialect::C).filter(|line| !line.is_blank());
    let lines: Vec<_> = code.map(|line| line.directive()).collect();
    if lines.iter().flatten().any(|line| line.name == "pragma" && line.rest == "once") {
        return Some(Guard::Pragma);
    }
    let [Some(first), Some(second), inner @ .., Some(last)] = &lines[..] else { return None };
    let name = lex::split_name(&second.rest).0;
    let test = first.rest.replace([' ', '(', ')'], "");
    let tests_name = match first.name.as_str() {
        "ifndef" => test == name,
        "if" => test.strip_prefix("!defined") == Some(name),
        _ => false,
    };
    let mut depth = 0;
    for directive in inner.iter().flatten() {
        match directive.name.as_str() {
            "if" | "ifdef" | "ifndef" => depth += 1,
            "endif" | "else" | "elif" | "elifdef" | "elifndef" if depth == 0 => return None,
            "endif" => depth -= 1,
            _ => {}
        }
    }
    (tests_name && second.name == "define" && last.name == "endif")
        .then(|| Guard::Macro(name.to_owned()))
}
