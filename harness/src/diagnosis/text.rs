//! Sets of indices, lists and numbers, as they stand in a sentence.

use std::ops::Range;

use qconform_reference::Scheme;
pub(super) use qconform_reports::internal::terminal::counted;
use qconform_reports::internal::terminal::plural;

/// How many items a list shows before it counts the rest.
const LISTED: usize = 6;

/// Rising indices as ranges: `3, 8..=15`.
pub(super) fn ranges(indices: &[usize]) -> String {
    let runs = indices.chunk_by(|a, b| a + 1 == *b).flat_map(|run| match *run {
        [first, _, .., last] => vec![format!("{first}..={last}")],
        _ => run.iter().map(usize::to_string).collect(),
    });
    abridged(runs.collect(), LISTED, ", ")
}

/// Rising indices below `total`, folded if they repeat: `0..=15 of every 32`.
pub(super) fn pattern(indices: &[usize], total: usize) -> String {
    match folding(indices, total) {
        Some(period) => {
            let first = &indices[..indices.partition_point(|&i| i < period)];
            format!("{} of every {period}", ranges(first))
        }
        None => ranges(indices),
    }
}

/// Whether [`pattern`] folds them.
pub(super) fn is_folded(indices: &[usize], total: usize) -> bool {
    folding(indices, total).is_some()
}

fn folding(indices: &[usize], total: usize) -> Option<usize> {
    let is_one_run = indices.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    period(total, |i| indices.binary_search(&i).is_ok()).filter(|_| !is_one_run)
}

/// The shortest step with which `at` repeats over `0..total`, at least twice.
pub(super) fn period<T: PartialEq>(total: usize, at: impl Fn(usize) -> T) -> Option<usize> {
    (2..=total / 2)
        .find(|&step| total.is_multiple_of(step) && (step..total).all(|i| at(i) == at(i - step)))
}

/// `element 3` or `elements 0..=15 of every 32`.
pub(super) fn numbered(noun: &str, indices: &[usize], total: usize) -> String {
    format!("{} {}", plural(indices.len(), noun), pattern(indices, total))
}

/// What a scheme's blocks are called. A plain type has only elements.
pub(super) fn unit(scheme: &Scheme) -> &'static str {
    if scheme.is_quantised() { "block" } else { "element" }
}

/// The first `most` items, and how many more there are.
pub(super) fn abridged(mut items: Vec<String>, most: usize, separator: &str) -> String {
    if items.len() > most {
        let rest = items.drain(most..).count();
        items.push(format!("and {rest} more"));
    }
    items.join(separator)
}

/// The shortest form that gives the same f32.
pub(super) fn number(value: f64) -> String {
    let text = format!("{:?}", value as f32);
    text.strip_suffix(".0").unwrap_or(&text).to_owned()
}

/// `bit 4` or `bits 4..=7`.
pub(super) fn bit_span(bits: Range<usize>) -> String {
    match bits.len() {
        1 => format!("bit {}", bits.start),
        _ => format!("bits {}..={}", bits.start, bits.end - 1),
    }
}

/// The name of the field that holds a byte of a block, and the byte's place in it.
pub(super) fn field_of(scheme: &Scheme, byte: usize) -> (&'static str, usize) {
    let field = &scheme.fields[scheme.fields.partition_point(|field| field.offset <= byte) - 1];
    (field.name, byte - field.offset)
}

/// The fields that hold some bits of a block: `scales_l, scales_h`.
pub(super) fn fields_of(scheme: &Scheme, bits: impl IntoIterator<Item = usize>) -> String {
    let bytes: Vec<_> = bits.into_iter().map(|bit| bit / 8).collect();
    let used = scheme.fields.iter().filter(|f| bytes.iter().any(|byte| f.bytes().contains(byte)));
    used.map(|field| field.name).collect::<Vec<_>>().join(", ")
}

/// Where bits of a block lie: `qs[3]`, `qs[0..=1]` or `bits 4..=7 of qs[3]`.
pub(super) fn place(scheme: &Scheme, bits: Range<usize>) -> String {
    let (field, byte) = field_of(scheme, bits.start / 8);
    match (bits.start % 8, bits.len()) {
        (0, 8) => format!("{field}[{byte}]"),
        (0, len) if len % 8 == 0 => format!("{field}[{byte}..={}]", byte + len / 8 - 1),
        (first, len) => format!("{} of {field}[{byte}]", bit_span(first..first + len)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_are_folded_only_where_they_repeat_to_the_end() {
        let where_ =
            |keep: fn(usize) -> bool| pattern(&Vec::from_iter((0..64).filter(|&i| keep(i))), 64);
        assert_eq!(where_(|i| i >= 32), "32..=63");
        assert_eq!(where_(|i| i % 8 == 7), "7 of every 8");
        assert_eq!(where_(|i| i % 32 < 16), "0..=15 of every 32");
        assert_eq!(where_(|i| i % 8 == 7 && i < 60), "7, 15, 23, 31, 39, 47, and 1 more");
    }
}
