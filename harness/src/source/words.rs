//! The names in a source, by the part that each plays. It reads every branch, and expands nothing.

use super::Language;
use super::lex::{self, Dialect, Kind};

/// One occurrence of a name.
pub(crate) enum Word {
    /// As a macro, a macro's parameter, a constant or a type.
    Defined(String),
    /// In a condition of the preprocessor.
    Tested(String),
    Used(String),
}

/// Words after which a name is being declared.
const DECLARING: [&str; 5] = ["struct", "buffer", "uniform", "override", "fn"];

pub(crate) fn words(text: &str, language: Language) -> Vec<Word> {
    let dialect = if language == Language::Wgsl { Dialect::Wgsl } else { Dialect::C };
    let mut words = Vec::new();
    for line in lex::lines(text, dialect) {
        let directive = line.directive();
        let (name, code) = directive.as_ref().map_or(("", line.text), |it| (&*it.name, &*it.rest));
        let tokens: Vec<_> =
            lex::tokens(code, dialect).filter(|(kind, _)| *kind != Kind::Blank).collect();
        let token =
            |at: Option<usize>| at.and_then(|at| tokens.get(at)).map_or("", |(_, token)| token);
        // A macro's parameters follow its name without a space.
        let has_parameters = lex::split_name(code).1.starts_with('(');
        let head = tokens
            .iter()
            .position(|(_, token)| *token == ")")
            .filter(|_| has_parameters)
            .unwrap_or(0);
        for (at, (_, word)) in
            tokens.iter().enumerate().filter(|(_, (kind, _))| *kind == Kind::Name)
        {
            let (before, after) = (token(at.checked_sub(1)), token(Some(at + 1)));
            let is_assigned = after == "=" && token(Some(at + 2)) != "=";
            let is_member = before == "."
                || (after == ";" && at > 0 && tokens[at - 1].0 == Kind::Name && before != "return");
            let part = match name {
                "if" | "ifdef" | "ifndef" | "elif" => Word::Tested,
                "define" if at <= head => Word::Defined,
                "" | "define"
                    if is_assigned || is_member || after == ":" || DECLARING.contains(&before) =>
                {
                    Word::Defined
                }
                "" | "define" => Word::Used,
                _ => continue,
            };
            words.push(part((*word).to_owned()));
        }
    }
    words
}
