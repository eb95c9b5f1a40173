//! The ways to pair a matrix with the wrong activations, or to add the wrong numbers to their sums.

use super::{BIAS, IDS, Kind, RESIDUAL, X, packed};
use crate::case::{Case, Shape};
use crate::op::fault::{INDEX_CHANGES, Order, rewrites};
use crate::op::{Contract, Fault};

pub(super) fn all(kind: Kind, contract: &Contract) -> Vec<Fault> {
    let mut faults = of_x();
    if contract.activations.is_quantised() {
        faults.extend(packed::faults(contract));
    }
    if kind == Kind::Experts {
        faults.extend(of_experts());
    } else {
        faults.extend([
            shared("the weights are broadcast by remainder (batch i takes matrix i % ne2, not i / (x.ne2 / ne2))", [true, true]),
            shared("the weights are broadcast by remainder along ne2 alone", [true, false]),
            shared("the weights are broadcast by remainder along ne3 alone", [false, true]),
        ]);
    }
    for addend in
        [BIAS, RESIDUAL].into_iter().filter(|addend| contract.optional_inputs.contains(addend))
    {
        for (times, words) in
            [(0.0, "is not added"), (2.0, "is added twice"), (-1.0, "is subtracted")]
        {
            faults.push(Fault::inputs(format!("{addend} {words}"), move |_, case| {
                case.get_mut::<f32>(addend).iter_mut().for_each(|number| *number *= times);
            }));
        }
    }
    faults.extend(rewrites(contract.scheme, "src").into_iter().map(|(claim, rewrite)| {
        Fault::inputs(claim, move |contract, case| {
            case.blocks
                .chunks_mut(case.shape.row_blocks * contract.scheme.block_bytes)
                .for_each(&rewrite);
        })
    }));
    faults
}

/// Those that any row of activations allows.
pub(in crate::op) fn of_x() -> Vec<Fault> {
    let reordered = |claim: &str, source: Order| {
        Fault::inputs(claim, move |contract, case| {
            let (cols, block_len) = (contract.cols(&case.shape), contract.scheme.block_len);
            for x in case.get_mut::<f32>(X).chunks_mut(cols) {
                let before = x.to_vec();
                x.iter_mut()
                    .enumerate()
                    .for_each(|(at, x)| *x = before[source(at, block_len).min(cols - 1)]);
            }
        })
    };
    vec![
        reordered(
            "x does not advance along the row (every block meets the first block's part of it)",
            |at, len| at % len,
        ),
        reordered("the second half of a block meets the first half's part of x", |at, len| {
            at / len * len + at % len.div_ceil(2)
        }),
    ]
}

/// Gives every batch a matrix of its own, chosen by remainder along the dimensions that are named.
fn shared(claim: &str, by_remainder: [bool; 2]) -> Fault {
    Fault::inputs(claim, move |_, case| {
        let Shape { ne2, ne3, own: [columns, r2, r3], .. } = case.shape;
        let bytes = case.blocks.len() / (ne2 * ne3);
        let pick = |index: usize, extent, share, at: usize| {
            if by_remainder[at] { index % extent } else { index / share }
        };
        let matrix = |batch: usize| {
            let number =
                pick(batch % (ne2 * r2), ne2, r2, 0) + ne2 * pick(batch / (ne2 * r2), ne3, r3, 1);
            &case.blocks[number * bytes..][..bytes]
        };
        case.blocks = Vec::from_iter((0..ne2 * r2 * ne3 * r3).map(matrix)).concat();
        case.shape = Shape { ne2: ne2 * r2, ne3: ne3 * r3, own: [columns, 1, 1], ..case.shape };
    })
}

fn of_experts() -> Vec<Fault> {
    /// `choose` gets the case, and the slot and the token of an output.
    fn routed(claim: String, choose: impl Fn(&Case, usize, usize) -> i32 + 'static) -> Fault {
        Fault::inputs_if(claim, move |_, case| {
            let Shape { ne2, own: [tokens, used, _], .. } = case.shape;
            let ids =
                Vec::from_iter((0..tokens * used).map(|at| choose(case, at % used, at / used)));
            ids.iter().all(|&id| (0..ne2 as i32).contains(&id)).then(|| case.set(IDS, ids))
        })
    }
    let id = |case: &Case, slot: usize, token: usize| {
        case.get::<i32>(IDS)[token * case.shape.own[1] + slot]
    };
    let mut faults = vec![
        routed("ids is ignored (a token's n-th output takes expert n)".to_owned(), |_, slot, _| {
            slot as i32
        }),
        routed(
            "every output of a token takes its first expert".to_owned(),
            move |case, _, token| id(case, 0, token),
        ),
        routed("ids is read transposed".to_owned(), |case, slot, token| {
            case.get::<i32>(IDS)[slot * case.shape.own[0] + token]
        }),
    ];
    faults.extend(INDEX_CHANGES.map(|(change, words)| {
        routed(format!("an expert's number {words}"), move |case, slot, token| {
            change(id(case, slot, token))
        })
    }));
    faults
}
