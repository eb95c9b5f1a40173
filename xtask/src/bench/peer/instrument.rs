//! Plants many mutants in one copy of ggml's source, each behind a switch, so that one build serves all.
//!
//! An expression `a + b` becomes `(MUTANT(7) ? (a - b) : (a + b))`. The variable `MUTANT_ACTIVE`
//! chooses one mutant for a process, and the file `MUTANTS_REACHED` gets a byte for each that is met.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::mutants::change::{is_word, pieces};

/// It is included in every file of the build. ggml's reference mode turns all mutants off, which
/// gives the peer a right back end to compare with.
pub(super) const HEADER: &str = include_str!("mutant.h");
/// Mistakes with x86's intrinsics, and with conditions.
const SWAPS: [(&str, &str); 12] = [
    ("_add_", "_sub_"),
    ("_sub_", "_add_"),
    ("_srli_", "_srai_"),
    ("_slli_", "_srli_"),
    ("_and_", "_or_"),
    ("_or_", "_xor_"),
    ("unpacklo", "unpackhi"),
    ("unpackhi", "unpacklo"),
    ("cvtepi8", "cvtepu8"),
    ("cvtepu8", "cvtepi8"),
    ("_fmadd_", "_fmsub_"),
    (" && ", " || "),
];

/// One change to one line.
#[derive(Clone)]
pub(super) struct Mutant {
    /// The file, the line's number, and the expression with the change marked as `{{old => new}}`.
    pub key: String,
    pub function: String,
    /// Counted from 0.
    pub line: usize,
    expression: Range<usize>,
    changed: String,
}

/// A mutant for each line that is a simple statement, a condition or a loop, in an order of chance.
pub(super) fn mutants(file: &str, text: &str) -> Vec<Mutant> {
    let (mut found, mut function, mut starts_statement) = (Vec::new(), "", true);
    for (line, whole) in text.lines().enumerate() {
        let code = whole.split("//").next().unwrap_or_default().trim_end();
        if code.is_empty() || code.trim_start().starts_with('#') {
            continue;
        }
        function = opened_function(code).unwrap_or(function);
        let is_plain = starts_statement
            && code.starts_with(' ')
            && !["static", "constexpr", "ASSERT", "assert", "UNUSED", "/*"]
                .iter()
                .any(|word| code.contains(word));
        starts_statement = code.ends_with([';', '{', '}']) && !code.ends_with("= {");
        let Some(expression) = expression(code).filter(|_| is_plain) else { continue };
        let old = &code[expression.clone()];
        let edits = edits(old);
        let Some(choice) = (xxh3_64(whole.as_bytes()) as usize).checked_rem(edits.len()) else {
            continue;
        };
        let (at, new) = &edits[choice];
        let (before, after) = (&old[..at.start], &old[at.end..]);
        let key =
            format!("{file}:{} {before}{{{{{} => {new}}}}}{after}", line + 1, &old[at.clone()]);
        found.push(Mutant {
            key,
            function: function.to_owned(),
            line,
            expression,
            changed: format!("{before}{new}{after}"),
        });
    }
    found.sort_by_key(|mutant| xxh3_64(mutant.key.as_bytes()));
    found
}

/// The text with each of these mutants behind the switch of its number.
pub(super) fn plant<'a>(text: &str, mutants: impl Iterator<Item = (usize, &'a Mutant)>) -> String {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    for (number, Mutant { line, expression, changed, .. }) in mutants {
        let switch =
            format!("(MUTANT({number}) ? ({changed}) : ({}))", &lines[*line][expression.clone()]);
        lines[*line].replace_range(expression.clone(), &switch);
    }
    lines.join("\n") + "\n"
}

/// The name in a line that opens a function, or a method of a class.
fn opened_function(code: &str) -> Option<&str> {
    let head = code
        .strip_prefix("    ")
        .filter(|rest| rest.starts_with("void ") || rest.starts_with("bool "))
        .unwrap_or(code);
    let name = head.split_once('(')?.0.rsplit(' ').next()?;
    (head.starts_with(char::is_alphabetic) && !head.ends_with(';')).then_some(name)
}

/// The part of a line that can be put behind a switch.
fn expression(code: &str) -> Option<Range<usize>> {
    let start = code.len() - code.trim_start().len();
    let range = match &code[start..] {
        rest if rest.starts_with("for (") => code.find("; ")? + 2..code.rfind(';')?,
        rest if rest.starts_with("if (") || rest.starts_with("while (") => {
            code.find('(')? + 1..code.strip_suffix(") {")?.len()
        }
        rest if rest.starts_with("return ") => start + "return ".len()..code.find(';')?,
        _ => match code.find("= ") {
            Some(at) => at + 2..code.find(';')?,
            // A call, and not a declaration.
            None => {
                code[start..]
                    .split_once('(')
                    .filter(|(name, _)| name.chars().all(is_word))
                    .map(|_| start)?..code.find(';')?
            }
        },
    };
    let mut depth = 0;
    for letter in code.get(range.clone())?.chars() {
        depth += i32::from(matches!(letter, '(' | '[')) - i32::from(matches!(letter, ')' | ']'));
        if depth < 0 || matches!(letter, '{' | '}' | '"') || (letter == ',' && depth == 0) {
            return None;
        }
    }
    (depth == 0).then_some(range)
}

/// The changes that our own kernels get, and those that suit ggml's code.
fn edits(code: &str) -> Vec<(Range<usize>, String)> {
    let mut edits = pieces(code, "");
    for (old, new) in SWAPS {
        edits.extend(code.match_indices(old).map(|(at, _)| (at..at + old.len(), new.to_owned())));
    }
    // An extent or a stride such as `nb12` becomes that of a neighbouring dimension.
    for (at, _) in code.match_indices('n').filter(|(at, _)| !code[..*at].ends_with(is_word)) {
        let word = code[at..].split(|letter| !is_word(letter)).next().unwrap_or_default();
        if let [b'n', b'e' | b'b', b'0' | b'1', dimension @ b'1'..=b'3'] = word.as_bytes() {
            edits.push((at + 3..at + 4, if *dimension == b'2' { "3" } else { "2" }.to_owned()));
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_conditions_and_loops_get_a_switch_and_other_lines_do_not() {
        let text = "void f(int n) {\n    for (int i = 0; i < n; ++i) {\n        x = a + b;\n        g(a - b,\n          c = 1);\n        assert(n > 1);\n    }\n}\n";
        let mut found = mutants("f.c", text);
        found.sort_by_key(|mutant| mutant.line);
        assert_eq!(
            Vec::from_iter(found.iter().map(|mutant| (mutant.line, &mutant.function[..]))),
            [(1, "f"), (2, "f")]
        );
        assert_eq!(found[1].key, "f.c:3 a {{+ => -}} b");
        assert!(
            plant(text, found.iter().enumerate())
                .contains("\n        x = (MUTANT(1) ? (a - b) : (a + b));\n")
        );
    }
}
