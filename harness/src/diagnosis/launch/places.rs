//! Where in a launch the wrong outputs lie, and whose results they are instead.

use std::collections::BTreeSet;
use std::iter;
use std::ops::Range;

use qconform_reports::terminal::grouped;

use crate::case::{Case, DST, Shape};
use crate::diagnosis::block::{Mark, Spec};
use crate::diagnosis::text::{self, counted};
use crate::op::{Difference, Yields};
use crate::subject::BuiltSubject;

/// How many wrong blocks are traced.
const TRACED: usize = 3;

/// A shape in few words.
pub(super) fn shape_words(subject: &BuiltSubject<'_>, case: &Case) -> String {
    let shape = case.shape;

    match subject.ignores_rows() && shape.is_tight() && shape.batches() == 1 {
        true => counted(shape.blocks(), text::unit(subject.scheme)),
        false => subject.constraints.words(&shape),
    }
}

/// The number of the output block that a difference lies in.
fn block_of(subject: &BuiltSubject<'_>, wrong: &Difference) -> usize {
    (if subject.yields() == Yields::Elements { wrong.index } else { wrong.source })
        / subject.positions()
}

/// `where`, unless the wrong outputs are all over.
pub(super) fn spread(
    subject: &BuiltSubject<'_>,
    spec: &Spec,
    case: &Case,
    wrong: &[Difference],
) -> Option<String> {
    let shape = case.shape;
    let rows = if subject.op.decodes() { subject.op.rows_worked(&shape) } else { shape.rows };
    // A product of many columns is placed by its output, and all else by the source's blocks.
    let is_mean = subject.yields() == Yields::Means;
    let by_output =
        is_mean || (subject.yields() == Yields::Sums && subject.constraints.own_extents.is_some());
    let [length, columns, ne2, ne3] = subject.extents(DST, &shape);
    let dimensions = match subject.ignores_rows() {
        _ if is_mean => vec![(length, "element", " of a head"), (columns, "head", "")],
        _ if by_output => vec![(rows, "row", ""), (columns, "column", " of the output")],
        true => vec![(shape.row_blocks * rows, "block", "")],
        false => vec![(shape.row_blocks, "block", " of a row"), (rows, "row", "")],
    };
    let batches = match is_mean {
        true => [(ne2, "query", ""), (ne3, "sequence", "")],
        false => [(ne2, "batch", " along ne2"), (ne3, "batch", " along ne3")],
    };
    let place = |one: &Difference| if by_output { one.index } else { block_of(subject, one) };
    let blocks = BTreeSet::from_iter(wrong.iter().map(place));
    let (mut parts, mut below) = (Vec::new(), 1);
    for (extent, noun, suffix) in dimensions.into_iter().chain(batches) {
        let hit =
            Vec::from_iter(BTreeSet::from_iter(blocks.iter().map(|block| block / below % extent)));
        let is_summed = subject.yields() == Yields::Sums && suffix == " of a row";
        below *= extent;
        let (&first, count) = (hit.first()?, hit.len());
        parts.push(match count {
            _ if count == extent || is_summed => continue,
            1 if first == 0 => format!("the first {noun}{suffix} only"),
            1 if first + 1 == extent => format!("the last {noun}{suffix} only"),
            _ if first == 1 && count + 1 == extent => format!("every {noun}{suffix} but the first"),
            _ if first + count == extent => {
                format!("each {noun}{suffix} from number {} on", grouped(first as u64))
            }
            _ => format!("{noun} {}{suffix}", text::pattern(&hit, extent)),
        });
    }
    // A position can be right by chance in a few blocks, so only a clear minority is named.
    let positions = Vec::from_iter(BTreeSet::from_iter(
        wrong.iter().map(|one| one.source % subject.positions()),
    ));
    if !matches!(subject.yields(), Yields::Sums | Yields::Groups | Yields::Means)
        && 2 * positions.len() <= spec.len()
    {
        parts.push(format!("{} of a block", spec.name(&positions)));
    }
    (!parts.is_empty()).then(|| {
        format!("where: in {} (with {})", parts.join(", and in "), shape_words(subject, case))
    })
}

/// `how`, if the first wrong blocks hold just what other blocks of the source, or one field of
/// those, would give.
pub(super) fn origins(
    subject: &BuiltSubject<'_>,
    spec: &Spec,
    case: &Case,
    wrong: &[Difference],
) -> Option<String> {
    if matches!(subject.yields(), Yields::Sums | Yields::Groups) || !subject.op.decodes() {
        return None;
    }
    let (scheme, size) = (subject.scheme, subject.scheme.block_bytes);
    let origin = |outputs: &[Difference], taken: Range<usize>| {
        let own = outputs[0].source / subject.positions();
        let mut block = case.blocks[own * size..][..size].to_vec();
        let gives = |other: &[u8]| {
            block[taken.clone()].copy_from_slice(&other[taken.clone()]);
            let is_right = |one: &Difference| {
                spec.mark(&block, one.source % subject.positions(), one.actual) == Mark::Right
            };
            outputs.iter().all(is_right)
        };
        let is_telling = outputs.iter().filter(|one| one.actual != 0).count() >= 4.min(spec.len());
        let origin = case.blocks.chunks(size).position(gives).filter(|_| is_telling)?;
        Some(format!("block {} takes block {}'s", grouped(own as u64), grouped(origin as u64)))
    };
    let fields = scheme.fields.iter().map(|field| (field.name, field.bytes()));
    iter::once(("everything", 0..size)).chain(fields).find_map(|(what, taken)| {
        let blocks =
            wrong.chunk_by(|a, b| block_of(subject, a) == block_of(subject, b)).take(TRACED);
        let traced: Vec<_> =
            blocks.map(|outputs| origin(outputs, taken.clone())).collect::<Option<_>>()?;
        let with = shape_words(subject, case);
        (!traced.is_empty()).then(|| {
            format!("how: {what} is read from the wrong block: {} (with {with})", traced.join(", "))
        })
    })
}

/// `cause`, if the outputs that were never written are those of the grid's further dimensions.
pub(super) fn unused_grid(
    subject: &BuiltSubject<'_>,
    case: &Case,
    wrong: &[Difference],
) -> Option<String> {
    let groups = subject
        .layout(&case.shape)
        .ok()
        .filter(|_| subject.yields() != Yields::Means)?
        .dispatch
        .groups();
    let first = block_of(subject, wrong.first()?) as u64;
    let all = (subject.decoded_elements(&case.shape) / subject.scheme.block_len) as u64;
    // With the grid rounded up, a whole number of blocks falls to each group along x.
    let is_first_line =
        groups[1] * groups[2] > 1 && first >= groups[0] && first.is_multiple_of(groups[0]);
    let smaller =
        |rows| subject.layout(&subject.constraints.legal(Shape { rows, ..case.shape })).ok();
    let fits_one_line = smaller(first as usize / case.shape.row_blocks)
        .is_some_and(|layout| layout.dispatch.groups() == [groups[0], 1, 1]);
    let reaches_end = block_of(subject, wrong.last()?) as u64 + case.shape.row_blocks as u64 >= all;
    (is_first_line && fits_one_line && reaches_end).then(|| {
        format!(
            "cause: only the grid's first dimension has any effect: what falls to the groups past the first {} is left undone",
            grouped(groups[0])
        )
    })
}
