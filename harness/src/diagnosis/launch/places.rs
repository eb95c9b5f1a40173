//! Where in a launch the wrong outputs lie, and whose results they are instead.

use std::collections::BTreeSet;
use std::iter;
use std::ops::Range;

use qconform_reports::terminal::grouped;

use super::pattern::Pattern;
use crate::case::{Case, DST, Holds, Shape};
use crate::diagnosis::block::{Mark, Spec};
use crate::diagnosis::models;
use crate::diagnosis::sample::Sample;
use crate::diagnosis::text::{self, counted};
use crate::diagnosis::verifier::{Proposal, Verifier};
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

/// One dimension of the output.
#[derive(Clone, Copy)]
struct Axis {
    /// The outputs from one place to the next.
    step: usize,
    extent: usize,
    noun: &'static str,
    /// What follows the noun.
    of: &'static str,
}

impl Axis {
    /// The place of an output along it.
    fn place(self, index: usize) -> usize {
        index / self.step % self.extent
    }
}

/// From the innermost outwards. For the results of groups they count the source's elements.
fn axes(subject: &BuiltSubject<'_>, shape: &Shape) -> Vec<Axis> {
    let batches = [("batch", " along ne2"), ("batch", " along ne3")];
    let (mut extents, mut step) = (subject.extents(DST, shape), 1);
    let nouns = match subject.yields() {
        Yields::Means => [("element", " of a head"), ("head", ""), ("query", ""), ("sequence", "")],
        Yields::Sums if subject.op.holding(Holds::Experts).is_some() => {
            [("row", ""), ("expert", " of a token"), ("token", ""), batches[1]]
        }
        Yields::Sums => [("row", ""), ("column", " of the output"), batches[0], batches[1]],
        yields => {
            let rows = if yields == Yields::Groups { shape.rows } else { extents[1] };
            (extents, step) = ([shape.row_blocks, rows, shape.ne2, shape.ne3], subject.positions());
            if subject.ignores_rows() {
                (extents[0], extents[1]) = (shape.row_blocks * rows, 1);
            }
            [
                (text::unit(subject.scheme), if subject.ignores_rows() { "" } else { " of a row" }),
                ("row", ""),
                batches[0],
                batches[1],
            ]
        }
    };
    let axis = |(extent, (noun, of))| {
        step *= extent;
        Axis { step: step / extent, extent, noun, of }
    };
    extents.into_iter().zip(nouns).map(axis).collect()
}

/// Two outputs, each by those of its places in which they differ: `row 1, column 0`.
pub(super) fn contrasted(
    subject: &BuiltSubject<'_>,
    shape: &Shape,
    outputs: [usize; 2],
) -> [String; 2] {
    let mut axes = axes(subject, shape);
    axes.retain(|axis| axis.place(outputs[0]) != axis.place(outputs[1]));
    outputs.map(|index| {
        Vec::from_iter(axes.iter().map(|axis| format!("{} {}", axis.noun, axis.place(index))))
            .join(", ")
    })
}

/// The places along an axis that have a wrong output, rising.
fn hit(subject: &BuiltSubject<'_>, axis: Axis, wrong: &[Difference]) -> Vec<usize> {
    let place = |one: &Difference| {
        axis.place(if subject.yields() == Yields::Groups { one.source } else { one.index })
    };
    Vec::from_iter(BTreeSet::from_iter(wrong.iter().map(place)))
}

/// `where`, unless the wrong outputs are all over.
pub(super) fn spread(
    subject: &BuiltSubject<'_>,
    spec: &Spec,
    case: &Case,
    wrong: &[Difference],
) -> Option<String> {
    let mut parts = Vec::new();
    for axis @ Axis { extent, noun, of, .. } in axes(subject, &case.shape) {
        let hit = hit(subject, axis, wrong);
        let (&first, count) = (hit.first()?, hit.len());
        parts.push(match count {
            _ if count == extent => continue,
            1 if first == 0 => format!("the first {noun}{of} only"),
            1 if first + 1 == extent => format!("the last {noun}{of} only"),
            _ if first == 1 && count + 1 == extent => format!("every {noun}{of} but the first"),
            _ if first + count == extent => {
                format!("each {noun}{of} from number {} on", grouped(first as u64))
            }
            // Each query gets keys and elements of its own, so scattered ones are hit by chance.
            _ if noun == "query" && !text::is_folded(&hit, extent) => continue,
            _ => format!("{}{of}", text::numbered(noun, &hit, extent)),
        });
    }
    // A position can be right by chance in a few blocks, so only a clear minority is named.
    let positions = Vec::from_iter(BTreeSet::from_iter(
        wrong.iter().map(|one| one.source % subject.positions()),
    ));
    if subject.op.decodes()
        && !matches!(subject.yields(), Yields::Sums | Yields::Groups)
        && 2 * positions.len() <= spec.len()
    {
        parts.push(spec.name_in_block(&positions));
    }
    (!parts.is_empty())
        .then(|| format!("in {} (with {})", parts.join(", and in "), shape_words(subject, case)))
}

/// The faults that leave out the places along one axis that are wrong here, such as the edge of a tile.
pub(super) fn left_out<'m>(
    subject: &'m BuiltSubject<'_>,
    verifier: &Verifier<'_, '_>,
    case: &Case,
    wrong: &[Difference],
) -> Vec<Proposal<'m>> {
    let mut proposals = Vec::new();
    for (number, axis) in axes(subject, &case.shape)
        .into_iter()
        .enumerate()
        .filter(|_| subject.yields() != Yields::Groups)
    {
        let longest = verifier.longest(|shape| axes(subject, shape)[number].extent);
        let patterns = Pattern::all(&hit(subject, axis, wrong), axis.extent, longest);
        // That all are left out needs saying only once.
        for pattern in
            patterns.into_iter().filter(|pattern| number == 0 || *pattern != Pattern::From(0))
        {
            for (is_zero, fate) in [(false, "never written"), (true, "set to zero")]
                .into_iter()
                .skip(usize::from(subject.storage.zeroed))
            {
                let (claim, pattern) =
                    (format!("{} {fate}", pattern.words(axis.noun, axis.of)), pattern.clone());
                let model = move |sample: &Sample| {
                    let (axis, kept) = (
                        axes(subject, &sample.case.shape)[number],
                        subject.op.kept_rows(&sample.case),
                    );
                    let is_kept = |index: usize| {
                        kept.as_ref().is_some_and(|kept| kept[index / (sample.count / kept.len())])
                    };
                    let content = (!is_zero).then_some(&sample.untouched[..]);
                    models::left_as(subject, sample, content, |index| {
                        pattern.holds(axis.place(index), axis.extent) && !is_kept(index)
                    })
                };
                proposals.push(Proposal { claim, model: Box::new(model) });
            }
        }
    }
    proposals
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
    iter::once(("all", 0..size)).chain(fields).find_map(|(what, taken)| {
        let blocks =
            wrong.chunk_by(|a, b| block_of(subject, a) == block_of(subject, b)).take(TRACED);
        let traced: Vec<_> =
            blocks.map(|outputs| origin(outputs, taken.clone())).collect::<Option<_>>()?;
        let with = shape_words(subject, case);
        (!traced.is_empty()).then(|| {
            format!(
                "the first wrong blocks come out as with {what} of another block: {} (with {with})",
                traced.join(", ")
            )
        })
    })
}

/// `how`, if the wrong outputs are those of the grid's further dimensions.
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
            "the wrong outputs begin where the first {} groups end: look for an unused second dimension of the grid",
            grouped(groups[0])
        )
    })
}
