//! Finds the small changes that can be made to a kernel's text, in any of the three languages.

use std::ops::Range;

/// Operators, where they stand between spaces, and what each can become.
const OPERATORS: &[(&str, &[&str])] = &[
    ("+", &["-"]),
    ("-", &["+"]),
    ("*", &["+", "/"]),
    ("/", &["*", "%"]),
    ("%", &["/"]),
    ("<<", &[">>"]),
    (">>", &["<<"]),
    ("&", &["|"]),
    ("|", &["&"]),
    ("<", &["<=", ">"]),
    (">", &[">=", "<"]),
    (">=", &[">", "=="]),
    ("==", &["!="]),
    ("!=", &["=="]),
    ("+=", &["-="]),
    ("-=", &["+="]),
    ("|=", &["="]),
];

/// Mistaken casts, widths, roundings and components. The first of a pair is a whole name.
const NAMES: &[(&str, &str)] = &[
    ("vec4i", "vec4u"),
    ("ivec4", "uvec4"),
    ("as_char4", "as_uchar4"),
    ("char", "uchar"),
    ("i32", "u32"),
    ("int", "uint"),
    ("as_int", "as_uint"),
    ("bitcast<f32>", "f32"),
    ("uintBitsToFloat", "float"),
    ("as_float", "convert_float"),
    ("load_u16", "load_u8"),
    ("load_u32", "load_u16"),
    ("even_signs", "signs"),
    ("round", "floor"),
    ("roundEven", "floor"),
    ("vstore_half_rte", "vstore_half_rtz"),
    ("min", "max"),
    (".x", ".y"),
    (".y", ".z"),
    (".z", ".w"),
    (".w", ".x"),
];

/// Declarations outside functions whose numbers are part of what a kernel computes.
const CONSTANTS: [&str; 5] =
    ["#define BLOCK_", "#define CODE_BIAS", "#define SLICE_LEN", "const ", "constant "];

/// One piece of one line, and what replaces it.
#[derive(Debug, Clone)]
pub(super) struct Change {
    /// The function around it, or `-` outside any.
    pub function: String,
    /// The line's code with the change marked as `{{old => new}}`.
    pub marked: String,
    range: Range<usize>,
    new: String,
}

impl Change {
    pub fn apply(&self, text: &str) -> String {
        [&text[..self.range.start], &self.new, &text[self.range.end..]].concat()
    }
}

/// Every change, in the order of the text. Relies on the kernels' formatting: a function's first
/// and last lines are not indented, and its signature ends in `{`.
pub(super) fn changes(text: &str) -> Vec<Change> {
    let mut found = Vec::new();
    let (mut function, mut in_body, mut next_line) = ("-", false, 0);
    for line in text.split_inclusive('\n') {
        let indent = line.len() - line.trim_start().len();
        let start = next_line + indent;
        next_line += line.len();
        let code = line.split("//").next().unwrap_or_default().trim();

        let mut edits = Vec::new();
        if in_body && indent > 0 {
            edits = pieces(code, text);
            edits.extend(statement(code));
        } else if CONSTANTS.iter().any(|opening| code.starts_with(opening)) {
            let value = code.find(['=', '{']).unwrap_or(0);
            edits = pieces(code, text);
            edits.retain(|(range, _)| range.start > value);
            edits.retain(|(range, _)| code.as_bytes()[range.start].is_ascii_digit());
        } else if indent == 0 && code == "}" {
            (function, in_body) = ("-", false);
        } else if !in_body {
            function = function_name(code).filter(|_| indent == 0).unwrap_or(function);
            in_body = function != "-" && code.ends_with('{');
        }
        found.extend(edits.into_iter().map(|(at, new)| Change {
            function: function.to_owned(),
            marked: format!(
                "{}{{{{{} => {new}}}}}{}",
                &code[..at.start],
                &code[at.clone()],
                &code[at.end..]
            ),
            range: start + at.start..start + at.end,
            new,
        }));
    }
    found
}

/// The name in a line that opens a function: some words, then a bracket.
fn function_name(code: &str) -> Option<&str> {
    let (head, _) = code.split_once('(')?;
    let is_words = head.chars().all(|c| is_word(c) || c == ' ');
    head.rsplit_once(' ').filter(|_| is_words).map(|(_, name)| name)
}

pub(crate) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Changes to single numbers, operators and names. `file` tells which names exist.
pub(crate) fn pieces(code: &str, file: &str) -> Vec<(Range<usize>, String)> {
    let mut edits = Vec::new();
    for (start, first) in code.char_indices() {
        let (before, rest) = code.split_at(start);
        let mut edit = |len: usize, new: String| edits.push((start..start + len, new));
        let starts_word = !before.ends_with(is_word);
        let word = rest.split(|c| !is_word(c)).next().unwrap_or_default();

        if first.is_ascii_digit() && starts_word && !before.ends_with('.') {
            if !before.ends_with("e-") {
                let len = number_len(rest);
                numbers_near(&rest[..len]).into_iter().for_each(|new| edit(len, new));
            }
        } else if first.is_ascii_alphabetic()
            && starts_word
            && !rest[word.len()..].starts_with(" =")
        {
            next_dimension(word, file).into_iter().for_each(|new| edit(word.len(), new));
        }
        for (old, new) in NAMES {
            let whole = rest.strip_prefix(old).is_some_and(|after| !after.starts_with(is_word));
            if whole && (starts_word || first == '.') {
                edit(old.len(), (*new).to_owned());
            }
        }
        if before.ends_with(' ') {
            let operator = rest.split(' ').next().unwrap_or_default();
            let known = OPERATORS.iter().filter(|(old, _)| *old == operator);
            known.flat_map(|(_, new)| *new).for_each(|new| edit(operator.len(), (*new).to_owned()));
            if matches!(first, '-' | '~') && rest[1..].starts_with(is_word) {
                edit(1, String::new());
            }
        }
    }
    edits
}

/// The length of the literal that `code` starts with, less its suffix.
fn number_len(code: &str) -> usize {
    if let Some(digits) = code.strip_prefix("0x") {
        return 2 + digits.chars().take_while(char::is_ascii_hexdigit).count();
    }
    let digits = |text: &str| text.chars().take_while(|c| c.is_ascii_digit() || *c == '.').count();
    let mantissa = digits(code);
    mantissa + code[mantissa..].strip_prefix("e-").map_or(0, |exponent| 2 + digits(exponent))
}

/// An integer's neighbours, or twice a float.
fn numbers_near(literal: &str) -> Vec<String> {
    let near = |n: u32| n.checked_add(1).into_iter().chain(n.checked_sub(1));
    if let Some(Ok(n)) = literal.strip_prefix("0x").map(|hex| u32::from_str_radix(hex, 16)) {
        near(n).map(|n| format!("{n:#x}")).collect()
    } else if let Ok(n) = literal.parse() {
        near(n).map(|n| n.to_string()).collect()
    } else {
        let doubled = |x: f64| format!("{:?}", if x == 0.0 { 1.0 } else { 2.0 * x });
        literal.parse().into_iter().map(doubled).collect()
    }
}

/// For an index, extent or stride such as `i2`, the same of a neighbouring dimension.
fn next_dimension(name: &str, file: &str) -> Option<String> {
    let (stem, digit) = name.split_at(name.len() - 1);
    let dimension: u8 = digit.parse().ok()?;
    if !(stem == "i" || stem.ends_with("ne") || stem.ends_with("stride")) {
        return None;
    }
    let others = [dimension + 1, dimension.wrapping_sub(1)].map(|other| format!("{stem}{other}"));
    others.into_iter().find(|other| file.split(|c| !is_word(c)).any(|word| word == other))
}

/// A condition made constant, or a call, barrier or assignment left out.
fn statement(code: &str) -> Vec<(Range<usize>, String)> {
    if let (Some(at), true) = (code.find("if ("), code.ends_with(") {")) {
        let condition = at + "if (".len()..code.len() - ") {".len();
        return ["false", "true"].map(|new| (condition.clone(), new.to_owned())).into();
    }
    // A declaration or a `return` with a value starts with two words, and cannot be left out.
    let rest = code.trim_start_matches(is_word);
    let declares = rest.strip_prefix(' ').is_some_and(|rest| rest.starts_with(is_word));
    let droppable = code.ends_with(';') && !declares && !code.starts_with("return");
    Vec::from_iter(droppable.then(|| (0..code.len(), String::new())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(line: &str, expected: &[&str]) {
        let text =
            format!("// 1 + 2\nvoid f(uint i1, uint i2,\n       int n) {{\n    {line}\n}}\n");
        let found = changes(&text);
        assert!(found.iter().all(|change| change.function == "f"));
        let lines: Vec<String> = found
            .iter()
            .map(|change| change.apply(&text).lines().nth(3).unwrap().trim().to_owned())
            .collect();
        assert_eq!(lines, expected);
    }

    #[test]
    fn numbers_move_by_one_and_keep_their_suffix() {
        check("return 0xffu;", &["return 0x100u;", "return 0xfeu;"]);
        check("return vec4(0);", &["return vec4(1);"]);
        check("return 2.5e-8f; // 7", &["return 5e-8f; // 7"]);
    }

    #[test]
    fn operators_casts_and_indices_are_swapped() {
        check(
            "uint a = int(i1) >> -v.x;",
            &[
                "uint a = uint(i1) >> -v.x;",
                "uint a = int(i2) >> -v.x;",
                "uint a = int(i1) << -v.x;",
                "uint a = int(i1) >> v.x;",
                "uint a = int(i1) >> -v.y;",
            ],
        );
    }

    #[test]
    fn guards_and_barriers_are_dropped() {
        check("if (ok) {", &["if (false) {", "if (true) {"]);
        check("barrier();", &[""]);
    }

    #[test]
    fn declarations_outside_functions_are_left_alone() {
        let text =
            "layout(binding = 1) buffer D {\n    uint ne2, ne3;\n};\n#define BLOCK_BYTES 18\n";
        let marked: Vec<String> = changes(text).into_iter().map(|change| change.marked).collect();
        assert_eq!(
            marked,
            ["#define BLOCK_BYTES {{18 => 19}}", "#define BLOCK_BYTES {{18 => 17}}"]
        );
    }
}
