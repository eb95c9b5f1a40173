//! Ways in which a subject can get one operation wrong, each as a model that a diagnosis can test.

use qconform_reference::{Role, Scheme, Value};

use super::Contract;
use crate::case::Case;

/// What a subject does wrong, and what then becomes of its outputs.
pub(crate) struct Fault {
    /// A clause that follows "behaves as if".
    pub claim: String,
    pub effect: Effect,
}

/// Changes a case. `None` if the fault leads outside it.
type Change = dyn Fn(&Contract, &mut Case) -> Option<()>;
/// The places of those outputs that a subject with the fault would not give.
type Judge = dyn Fn(&Contract, &Case, &[u8]) -> Vec<usize>;

/// How a fault's outputs follow from a case.
pub(crate) enum Effect {
    /// They are right for other inputs.
    Inputs(Box<Change>),
    /// They are right, but for these rows, which are never written.
    SkippedRows(fn(&Case) -> Vec<bool>),
    /// They pass another judge.
    Judged(Box<Judge>),
}

impl Fault {
    pub(super) fn inputs(
        claim: impl Into<String>,
        change: impl Fn(&Contract, &mut Case) + 'static,
    ) -> Self {
        Self::inputs_if(claim, move |contract, case| {
            change(contract, case);
            Some(())
        })
    }

    pub(super) fn inputs_if(
        claim: impl Into<String>,
        change: impl Fn(&Contract, &mut Case) -> Option<()> + 'static,
    ) -> Self {
        Self { claim: claim.into(), effect: Effect::Inputs(Box::new(change)) }
    }

    pub(super) fn judged(
        claim: String,
        judge: impl Fn(&Contract, &Case, &[u8]) -> Vec<usize> + 'static,
    ) -> Self {
        Self { claim, effect: Effect::Judged(Box::new(judge)) }
    }
}

/// A change to an index, and the words for it after "an index" or "an expert's number".
pub(super) type IndexChange = (fn(i32) -> i32, &'static str);

pub(super) const INDEX_CHANGES: [IndexChange; 5] = [
    (|id| id & 0xff, "is cut to 8 bits"),
    (|id| id & 0xffff, "is cut to 16 bits"),
    (|id| id + 1, "is taken as 1 too large"),
    (|id| id - 1, "is taken as 1 too small"),
    (|id| id & !1, "loses its lowest bit"),
];

/// Which of so many places is read for one.
pub(super) type Order = fn(usize, usize) -> usize;
/// Gives a value's bits, given the row as it was, the start of its block, its family's members, and its place among them.
type Read = dyn Fn(&[u8], usize, &[&Value], usize) -> u32;
/// Rewrites a row of blocks.
pub(super) type Rewrite = Box<dyn Fn(&mut [u8])>;

/// Misreadings of the stored values of an operand, for an operation that cannot show them one by one.
pub(super) fn rewrites(scheme: &'static Scheme, operand: &str) -> Vec<(String, Rewrite)> {
    let (mut all, size) = (Vec::<(String, Rewrite)>::new(), scheme.block_bytes);
    let stored = Vec::from_iter(scheme.values().iter().filter(|value| value.role != Role::Derived));
    for members in stored.chunk_by(|a, b| a.family == b.family) {
        let (first, count) = (members[0], members.len());
        let what = format!("{}{} of {operand}", if count > 1 { "the " } else { "" }, first.family);
        let mut add = |claim: String, read: Box<Read>| {
            let members = members.to_vec();
            let rewrite = move |row: &mut [u8]| {
                let before = row.to_vec();
                for (start, block) in (0..).step_by(size).zip(row.chunks_mut(size)) {
                    members
                        .iter()
                        .enumerate()
                        .for_each(|(j, value)| value.set(block, read(&before, start, &members, j)));
                }
            };
            all.push((claim, Box::new(rewrite)));
        };
        let mut change = |claim, change: Box<dyn Fn(u32) -> u32>| {
            add(
                claim,
                Box::new(move |row, start, members, j| change(members[j].get(&row[start..]))),
            );
        };
        let top = first.width() - 1;
        let bits = if first.scale_format().is_some() { top..=top } else { 0..=top };
        for bit in bits {
            change(format!("bit {bit} of {what} is lost"), Box::new(move |raw| raw & !(1 << bit)));
            change(
                format!("bit {bit} of {what} is inverted"),
                Box::new(move |raw| raw ^ (1 << bit)),
            );
        }
        if first.role == Role::Code && top < 8 {
            for (own, other) in
                [(0, 1), ((2 << top) - 1, (2 << top) - 2), (1 << top, (1 << top) + 1)]
            {
                let claim = format!(
                    "{what} is taken for {} where it is {}",
                    first.number(other),
                    first.number(own)
                );
                change(claim, Box::new(move |raw| if raw == own { other } else { raw }));
            }
        }
        let orders: [(&str, Order); 4] = [
            ("has its neighbours swapped", |j, _| j ^ 1),
            ("has the halves of a block swapped", |j, count| (j + count / 2) % count),
            ("is read with the halves of a block interleaved", |j, count| {
                j / 2 + j % 2 * (count / 2)
            }),
            ("is read from the first half of a block for the second too", |j, count| {
                j % (count / 2)
            }),
        ];
        for (words, order) in orders.into_iter().filter(|_| count.is_multiple_of(2)) {
            add(
                format!("{what} {words}"),
                Box::new(move |row, start, members, j| members[order(j, count)].get(&row[start..])),
            );
        }
    }
    all
}
