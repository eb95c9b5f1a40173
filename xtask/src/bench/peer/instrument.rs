//! Plants many mutants in one copy of ggml's source, each behind a switch, so that one build serves all.
//!
//! An expression `a + b` becomes `(MUTANT(7) ? (a - b) : (a + b))`. The variable `MUTANT_ACTIVE`
//! chooses one mutant for a process, and the file `MUTANTS_REACHED` gets a byte for each that is met.

use std::collections::BTreeMap;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::edits;
use crate::mutants::change::is_word;

/// It is included in every file of the build. ggml's reference mode turns all mutants off, which
/// gives the peer a right back end to compare with.
pub(super) const HEADER: &str = include_str!("mutant.h");
/// Each mutant has a line number of its own, from this one on, so that a compiler's error names it.
const FIRST_MUTANT_LINE: usize = 100_000;

/// What a file's mutants are drawn from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pool {
    /// For long code, in which many lines are alike.
    OneForEachLine,
    /// For short code. It has more kinds of change, and reaches conditions and loops of one line.
    EveryChange,
}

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

/// The mutants of the lines that are a simple statement, a condition or a loop, in an order of chance.
pub(super) fn mutants(file: &str, text: &str, pool: Pool) -> Vec<Mutant> {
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
        let half = || half_of_line(code).filter(|_| pool == Pool::EveryChange);
        let Some(expression) = expression(code).or_else(half).filter(|_| is_plain) else {
            continue;
        };
        let old = &code[expression.clone()];
        let mut edits = edits::general(old);
        match pool {
            Pool::OneForEachLine => {
                let choice = (xxh3_64(whole.as_bytes()) as usize).checked_rem(edits.len());
                edits = Vec::from_iter(choice.map(|choice| edits.swap_remove(choice)));
            }
            Pool::EveryChange => edits.extend(edits::further(&code[..expression.start], old)),
        }
        for (at, new) in edits {
            let (before, after) = (&old[..at.start], &old[at.end..]);
            found.push(Mutant {
                key: format!("{file}:{} {before}{{{{{} => {new}}}}}{after}", line + 1, &old[at]),
                function: function.to_owned(),
                line,
                expression: expression.clone(),
                changed: format!("{before}{new}{after}"),
            });
        }
    }
    found.sort_by_key(|mutant| xxh3_64(mutant.key.as_bytes()));
    found
}

/// The text with each of these mutants behind the switch of its number.
pub(super) fn plant<'a>(text: &str, mutants: impl Iterator<Item = (usize, &'a Mutant)>) -> String {
    let mut switches = BTreeMap::<_, (_, String)>::new();
    for (number, Mutant { line, expression, changed, .. }) in mutants {
        switches.entry(*line).or_insert((expression.clone(), String::new())).1 +=
            &format!("\n#line {}\nMUTANT({number}) ? ({changed}) :", FIRST_MUTANT_LINE + number);
    }
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    for (line, (expression, switches)) in switches {
        let all =
            format!("({switches}\n#line {}\n({}))", line + 1, &lines[line][expression.clone()]);
        lines[line].replace_range(expression, &all);
    }
    lines.join("\n") + "\n"
}

/// Whether a compiler's messages speak of a mutant.
pub(super) fn is_blamed(number: usize, messages: &str) -> bool {
    messages.contains(&format!(":{}:", FIRST_MUTANT_LINE + number))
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

/// The condition or the body of a line that holds both, as in `if (v < min) min = v;`.
fn half_of_line(code: &str) -> Option<Range<usize>> {
    let (open, mut depth) = (code.find('(')?, 0);
    let close = code.find(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ')' && depth == 0
    })?;
    match code[..open].trim() {
        "if" => Some(open + 1..close),
        "for" => expression(&code[close + 1..]).map(|at| close + 1 + at.start..close + 1 + at.end),
        _ => None,
    }
}

/// The text with each call that spans lines on its first, and empty lines in place of the others.
pub(super) fn join_calls(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    for first in 0..lines.len() {
        let name = lines[first].trim_start().split_once('(').map(|(name, _)| name);
        if !lines[first].starts_with(' ') || !name.is_some_and(|name| name.chars().all(is_word)) {
            continue;
        }
        let goes_on = |line: &&String| line.ends_with(['(', ',']) && !line.contains("//");
        let last = first + lines[first..].iter().take_while(goes_on).count();
        if lines.get(last).is_some_and(|line| line.ends_with(");")) {
            for next in first + 1..=last {
                let words = std::mem::take(&mut lines[next]);
                let space = if lines[first].ends_with(',') { " " } else { "" };
                lines[first] += space;
                lines[first] += &Vec::from_iter(words.split_whitespace()).join(" ");
            }
        }
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_conditions_and_loops_get_a_switch_and_other_lines_do_not() {
        let text = "void f(int n) {\n    for (int i = 0; i < n; ++i) {\n        x = a + b;\n        g(a - b,\n          c = 1);\n        assert(n > 1);\n    }\n}\n";
        let mut found = mutants("f.c", text, Pool::OneForEachLine);
        found.sort_by_key(|mutant| mutant.line);
        assert_eq!(
            Vec::from_iter(found.iter().map(|mutant| (mutant.line, &mutant.function[..]))),
            [(1, "f"), (2, "f")]
        );
        assert_eq!(found[1].key, "f.c:3 a {{+ => -}} b");
        assert!(
            plant(text, found.iter().enumerate())
                .contains(" x = (\n#line 100001\nMUTANT(1) ? (a - b) :\n#line 3\n(a + b));\n")
        );
    }

    #[test]
    fn every_change_reaches_short_conditions_and_calls_that_span_lines() {
        let text = join_calls(
            "void f() {\n    if (a == b) c = d;\n    g(\n        x,\n        i*nbk1);\n    h = true;\n}\n",
        );
        let mut keys = Vec::from_iter(
            mutants("f.c", &text, Pool::EveryChange).into_iter().map(|mutant| mutant.key),
        );
        keys.sort();
        assert_eq!(
            keys,
            [
                "f.c:2 a {{== => !=}} b",
                "f.c:2 {{a == b => 0}}",
                "f.c:3 g(x, i*{{nbk1 => nbk2}})",
                "f.c:3 g(x, i*{{nbk1 => nbv1}})",
                "f.c:3 g(x, i{{*nbk1 => }})",
                "f.c:3 {{g(x, i*nbk1) => (void) 0}}",
                "f.c:6 {{true => false}}",
            ]
        );
    }
}
