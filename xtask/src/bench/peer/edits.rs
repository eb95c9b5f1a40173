//! The small changes that can be made to one expression of ggml's code.

use std::ops::Range;

use crate::mutants::change::{is_word, pieces};

/// A piece of an expression, and what replaces it.
type Edit = (Range<usize>, String);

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
/// Mistaken roundings, functions and constants, and the head size of K for that of V. Each is a whole name.
const NAMES: [(&str, &str); 14] = [
    ("fabsf", ""),
    ("roundf", "truncf"),
    ("nearest_int", "(int)"),
    ("floorf", "ceilf"),
    ("_MM_ROUND_NEAREST", "_MM_FROUND_TO_ZERO"),
    ("expf", "exp2f"),
    ("fmaxf", "fminf"),
    ("MIN", "MAX"),
    ("MAX", "MIN"),
    ("INFINITY", "0.0f"),
    ("true", "false"),
    ("false", "true"),
    ("DK", "DV"),
    ("DV", "DK"),
];

/// The changes that our own kernels get, and those that suit ggml's code.
pub(super) fn general(code: &str) -> Vec<Edit> {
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

/// Slips in rounding and in addresses, and steps left out. `before` is the line up to the expression.
pub(super) fn further(before: &str, code: &str) -> Vec<Edit> {
    let mut edits = Vec::new();
    match before.trim() {
        "if (" => edits.push((0..code.len(), "0".to_owned())),
        // In place of a call there must be something of its type.
        "" if code.starts_with("mem") => edits.push((0..code.len(), "NULL".to_owned())),
        "" => edits.push((0..code.len(), "(void) 0".to_owned())),
        _ => {}
    }
    for (old, new) in [(".5f", ".0f"), ("_max_p", "_min_p")] {
        edits.extend(code.match_indices(old).map(|(at, _)| (at..at + old.len(), new.to_owned())));
    }
    for (start, _) in code.match_indices(is_word).filter(|(at, _)| !code[..*at].ends_with(is_word))
    {
        let end =
            code[start..].find(|letter| !is_word(letter)).map_or(code.len(), |len| start + len);
        let word = &code[start..end];
        let named = NAMES.iter().filter(|(old, _)| *old == word).map(|(_, new)| (*new).to_owned());
        edits.extend(named.chain(neighbours(word)).map(|new| (start..end, new)));
        // A factor, a divisor or a modulus is forgotten.
        if let Some(rest) = code[..start].trim_end().strip_suffix(['*', '/', '%'])
            && !code[end..].starts_with(['(', '[', '-', '.'])
        {
            edits.push((rest.trim_end().len()..end, String::new()));
        }
    }
    edits
}

/// For an index, extent, stride or ratio such as `nbk2`: that of a neighbouring dimension, and that of V for K.
fn neighbours(word: &str) -> Vec<String> {
    let (stem, dimension) = word.split_at(word.len() - 1);
    let kind = stem.trim_end_matches(['q', 'k', 'v']);
    let is_indexed = ["i", "i0", "i1", "ne", "nb", "r"].contains(&kind);
    if !is_indexed || !["1", "2", "3"].contains(&dimension) {
        return Vec::new();
    }
    let other_operand = match &stem[kind.len()..] {
        "k" => Some(format!("{kind}v{dimension}")),
        "v" => Some(format!("{kind}k{dimension}")),
        _ => None,
    };
    let other_dimension = format!("{stem}{}", if dimension == "2" { 3 } else { 2 });
    [other_dimension].into_iter().chain(other_operand).collect()
}
