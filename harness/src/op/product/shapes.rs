//! The shapes of a product: both sides of what engines choose kernels by, real sizes, and views.

use super::Kind;
use crate::case::{Holds, Shape, Slack};
use crate::op::Contract;
use crate::op::plan::{LONGEST_ROW, MAX_ROWS};

/// Counts of columns: each that a mat-vec kernel is unrolled for, and both sides of each tile.
const COLUMNS: [usize; 25] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 127, 128, 129, 256, 257, 512,
];
const ROWS: [usize; 26] = [
    1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 96, 127, 128, 129, 256, 257,
    512, 513,
];
/// Row lengths in elements, besides every short one.
const LENGTHS: [usize; 11] = [480, 512, 768, 1024, 1280, 1792, 2048, 2304, 3840, 4096, 4352];
/// The row lengths of a plain type, which has no blocks to round them to.
pub(super) const PLAIN_LENGTHS: [usize; 10] = [15, 16, 17, 31, 32, 33, 63, 64, 65, 127];
/// Counts of columns that take different kernels in some engine. Every kind of value is sent in each.
const PATH_COLUMNS: [usize; 6] = [2, 4, 8, 9, 33, 128];
/// Experts, and how many of them a token uses, as in published mixtures.
const MIXTURES: [(usize, usize); 8] =
    [(1, 1), (2, 1), (8, 2), (32, 4), (33, 6), (128, 8), (256, 8), (512, 10)];
/// A row length that 16 bits do not hold.
pub(super) const PAST_16_BITS: usize = 65_536 + 256;
/// A gap of this many items keeps every stride as aligned as a real view's.
const GAP: usize = 8;
/// Any layout of repacked weights takes a multiple of this many rows.
pub(super) const TILE_ROWS: usize = 32;

/// A product of one matrix with `n` columns, or with `n` tokens that each use both of two experts.
pub(super) fn shape(kind: Kind, contract: &Contract, cols: usize, rows: usize, n: usize) -> Shape {
    let matrix = Shape::matrix(cols.div_ceil(contract.scheme.block_len), rows);
    match kind {
        Kind::Experts => Shape { ne2: 2, own: [n, 2, 1], ..matrix },
        _ => Shape { own: [n, 1, 1], ..matrix },
    }
}

/// The counts of columns that a plan goes through where it cannot try them all.
pub(super) fn paths(kind: Kind, is_quick: bool) -> Vec<usize> {
    let of_matrix = if is_quick { &[4, 33][..] } else { &PATH_COLUMNS };
    match kind {
        Kind::Vector => vec![1],
        Kind::Matrix => of_matrix.to_vec(),
        Kind::Experts if is_quick => vec![1, 33],
        Kind::Experts => vec![1, 4, 9, 128],
    }
}

/// The simplest first. An engine may take only whole tiles, so most counts come with such, too.
pub(super) fn small(kind: Kind, contract: &Contract, is_quick: bool) -> Vec<Shape> {
    let block_len = contract.scheme.block_len;
    let of = |cols, rows, n| shape(kind, contract, cols, rows, n);
    let (ns, step) = (paths(kind, is_quick), if is_quick { 5 } else { 1 });
    // Each count meets two of the paths, which take turns.
    let two = |turn: usize| [ns[turn % ns.len()], ns[(turn + ns.len() / 2) % ns.len()]];
    let mut shapes = Vec::new();
    for (turn, rows) in ROWS.into_iter().enumerate().step_by(step) {
        shapes.extend(two(turn).map(|n| of([256, 512, 96][turn % 3], rows, n)));
    }
    for n in COLUMNS.into_iter().step_by(step).filter(|_| kind != Kind::Vector) {
        shapes.extend([of(256, 19, n), of(512, 48, n)]);
    }
    let short = (1..=9).map(|blocks| blocks * block_len).chain(PLAIN_LENGTHS);
    for (turn, cols) in short.chain(LENGTHS).enumerate().step_by(step) {
        shapes.extend(two(turn).into_iter().zip([32, 11]).map(|(n, rows)| of(cols, rows, n)));
    }
    for (turn, (ne2, ne3, own)) in batches(kind).into_iter().enumerate() {
        let rows = if ne2 > 32 { 8 } else { [16, 21][turn % 2] };
        shapes.extend(two(turn).map(|n| Shape {
            ne2,
            ne3,
            own: [n, own[0], own[1]],
            ..of(256, rows, n)
        }));
    }
    shapes
}

/// The two extents of the matrices, and the last two of the operation's own.
pub(super) fn batches(kind: Kind) -> Vec<(usize, usize, [usize; 2])> {
    match kind {
        Kind::Experts => MIXTURES
            .into_iter()
            .flat_map(|(all, used)| [(all, 1, [used, 1]), (all, 1, [used, used])])
            .collect(),
        _ => vec![
            (3, 1, [1, 1]),
            (1, 2, [1, 1]),
            (3, 2, [1, 1]),
            (1, 1, [4, 1]),
            (3, 1, [2, 1]),
            (2, 3, [1, 2]),
            (2, 2, [3, 2]),
            (8, 1, [4, 1]),
        ],
    }
}

/// The sizes of real models.
pub(super) fn large(kind: Kind, contract: &Contract) -> Vec<Shape> {
    let of = |cols, rows, n| shape(kind, contract, cols, rows, n);
    // The vocabulary's rows are a whole number of tiles, which every engine takes.
    let vocabulary = MAX_ROWS / 64 * 64;
    match kind {
        Kind::Vector => vec![
            of(LONGEST_ROW, 64, 1),
            of(PAST_16_BITS, 32, 1),
            of(14_336, 64, 1),
            of(1, vocabulary, 1),
            of(1, MAX_ROWS, 1),
            of(4096, 4104, 1),
        ],
        Kind::Matrix => vec![
            of(LONGEST_ROW, 32, 9),
            of(14_336, 32, 5),
            of(1, vocabulary / 4 + 64, 9),
            of(4096, 4104, 2),
            of(4096, 256, 512),
            if contract.scheme.is_quantised() {
                of(PAST_16_BITS, 192, 64)
            } else {
                of(PAST_16_BITS, 32, 17)
            },
            // Enough of the largest tiles that an engine has no need to take smaller ones.
            of(256, 2048, 512),
        ],
        Kind::Experts => {
            let mixture = |cols, rows, tokens| Shape {
                ne2: 128,
                own: [tokens, 8, 1],
                ..of(cols, rows, tokens)
            };
            vec![
                of(14_336, 32, 9),
                mixture(2048, 72, 1),
                mixture(512, 32, 512),
                Shape { own: [4097, 1, 1], ..of(256, 16, 1) },
                // More experts at work than eight bits count, each of them tall.
                Shape {
                    ne2: 288,
                    own: [96, 8, 1],
                    ..of(32, (1 << 15) / contract.scheme.block_len.max(32), 1)
                },
            ]
        }
    }
}

/// More experts for a token than four bits count.
pub(super) fn crowded(kind: Kind, contract: &Contract) -> Vec<Shape> {
    let of = |own, rows| Shape { ne2: 24, own, ..shape(kind, contract, 32, rows, 1) };
    let shapes = [of([3, 22, 1], 32), of([3, 22, 22], 32), of([19, 22, 22], 8)];
    shapes.into_iter().filter(|_| kind == Kind::Experts).collect()
}

/// Each way in which an input is a view. Those that a model's graph has come first, so that an
/// engine which aborts on a rare one has been through the others.
pub(super) fn views(kind: Kind, contract: &Contract, is_quick: bool) -> Vec<Shape> {
    let gaps = |gaps| Slack { gaps, ..Slack::default() };
    let swap = |swap| Slack { swap, ..Slack::default() };
    let kinds = |[ne0, ne1, ..]: [usize; 4]| {
        let row = ne0 + GAP;
        [
            Slack { offset: 1, ..Slack::default() },
            // Parts of a larger tensor, whose gaps are whole rows and matrices.
            gaps([0, GAP, 0, 0]),
            gaps([0, 0, GAP * ne0, 0]),
            gaps([0, 0, 0, ne0 * ne1]),
            Slack { offset: 3, ..gaps([0, GAP, GAP * row, row * (ne1 + GAP)]) },
            swap(1),
            swap(1),
            swap(2),
            gaps([0, 0, GAP, 0]),
            gaps([0, 0, 0, GAP]),
        ]
    };
    let inputs = contract.op.facts().operands.iter().filter(|spec| spec.holds != Holds::Results);
    let mut shapes = Vec::new();
    for turn in 0..kinds([1; 4]).len() {
        for (spec, n) in inputs
            .clone()
            .flat_map(|spec| paths(kind, is_quick).into_iter().map(move |n| (spec, n)))
        {
            let matrix = shape(kind, contract, 256, 16, n);
            let mut view = contract.constraints.legal(match kind {
                Kind::Experts => Shape { ne2: 5, own: [n, 3, 3], ..matrix },
                _ => Shape {
                    ne2: 3,
                    ne3: 2 - usize::from(turn == 6),
                    own: [n, 1 + (turn + n) % 2, 1],
                    ..matrix
                },
            });
            *view.slack_mut(spec.operand) = kinds(contract.extents(spec.operand, &view))[turn];
            shapes.push(view);
        }
    }
    if kind == Kind::Matrix {
        // One matrix for batches along both dimensions.
        shapes.extend(
            paths(kind, is_quick)
                .into_iter()
                .map(|n| Shape { own: [n, 3, 2], ..shape(kind, contract, 256, TILE_ROWS, n) }),
        );
    }
    shapes
}
