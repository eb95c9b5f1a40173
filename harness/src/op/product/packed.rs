//! What a product can get wrong of activations that it is passed as 8-bit blocks.

use qconform_reference::internal::{CutSums, MAX_CODE, Width};
use qconform_reference::{Role, Scheme, fast};
use qconform_vectors::internal::set_ordinary_scales;

use super::X;
use crate::case::{Case, Exactness};
use crate::op::fault::{Order, rewrites};
use crate::op::{Contract, Fault, Stage, activations};

/// Gives a case other activations, with which its sums may round.
fn replace_x(contract: &Contract, case: &mut Case, x: Vec<f32>) {
    case.exactness = Exactness::Ordinary;
    if CutSums::of(contract.scheme).is_none() {
        case.arithmetic.x = Width::F32;
    }
    case.set(X, x);
}

/// `read` gets the bytes of all of `x` and of one row, and gives the numbers that the subject takes them for.
fn misread(
    claim: String,
    read: impl Fn(&Scheme, Vec<u8>, usize) -> Option<Vec<f32>> + 'static,
) -> Fault {
    Fault::inputs_if(claim, move |contract, case| {
        let scheme = contract.activations;
        let row_bytes = contract.items(X, &case.shape)[0] * scheme.block_bytes;
        let x = read(scheme, activations::encode(scheme, case.get(X)).into_owned(), row_bytes)?;
        x.iter().all(|x| x.is_finite()).then(|| replace_x(contract, case, x))
    })
}

fn decoded(scheme: &Scheme, blocks: &[u8]) -> Vec<f32> {
    let mut x = vec![0.0; blocks.len() / scheme.block_bytes * scheme.block_len];
    fast::decode(scheme, blocks, &mut x);
    x
}

/// `number` gets a row's blocks, the place of one of them, and one of its codes.
fn each_code(
    claim: impl Into<String>,
    number: impl Fn(&[&[u8]], usize, u8) -> f64 + 'static,
) -> Fault {
    misread(claim.into(), move |scheme, blocks, row_bytes| {
        let (codes, mut x) = (scheme.field("qs")?.bytes(), Vec::new());
        for row in blocks.chunks(row_bytes) {
            let row = Vec::from_iter(row.chunks(scheme.block_bytes));
            for at in 0..row.len() {
                x.extend(row[at][codes.clone()].iter().map(|&code| number(&row, at, code) as f32));
            }
        }
        Some(x)
    })
}

pub(super) fn faults(contract: &Contract) -> Vec<Fault> {
    let scheme = contract.activations;
    let d = move |block: &[u8]| scheme.values()[0].number(scheme.values()[0].get(block));
    let signed = |code: u8| f64::from(code.cast_signed());
    let mut faults = vec![
        each_code("the scale d of x is left out", move |_, _, code| signed(code)),
        each_code("the scale d of x is applied twice", move |row, at, code| {
            d(row[at]).powi(2) * signed(code)
        }),
        each_code("the codes of x are read as unsigned", move |row, at, code| {
            d(row[at]) * f64::from(code)
        }),
    ];
    let others: [(&str, Order); 5] = [
        ("the first block of its row", |_, _| 0),
        ("the first of each two blocks", |at, _| at & !1),
        ("the first of each four blocks", |at, _| at & !3),
        ("the first of each eight blocks", |at, _| at & !7),
        ("the block with half its number", |at, _| at / 2),
    ];
    for (whose, source) in others {
        faults.push(each_code(
            format!("a block of x gets the scale d of {whose}"),
            move |row, at, code| d(row[source(at, row.len())]) * signed(code),
        ));
    }
    if let Some(sum) =
        scheme.values().iter().find(|value| value.role == Role::Derived && value.index.is_none())
    {
        faults.push(each_code(
            format!("the sum {} of x is used in place of its scale d", sum.name),
            move |row, at, code| sum.number(sum.get(row[at])) * signed(code),
        ));
    }
    for other in activations::schemes()
        .into_iter()
        .filter(|other| other.block_len == scheme.block_len && *other != scheme)
    {
        faults.push(misread(
            format!("the blocks of x are decoded as {other}, not as {scheme}"),
            move |scheme, blocks, _| {
                Some(decoded(
                    other,
                    blocks.get(..blocks.len() / scheme.block_bytes * other.block_bytes)?,
                ))
            },
        ));
    }
    faults.extend(rewrites(scheme, X.name).into_iter().map(|(claim, rewrite)| {
        misread(claim, move |scheme, mut blocks, row_bytes| {
            blocks.chunks_mut(row_bytes).for_each(&rewrite);
            Some(decoded(scheme, &blocks))
        })
    }));
    faults
}

/// The plainest first.
pub(super) fn stages(contract: &Contract, case: &Case) -> Vec<Stage> {
    let block_len = contract.activations.block_len;
    // Every block has the largest code, and so just the scale that it is given. It has few others, since the
    // bound grows with their number.
    let with = |sign: fn(usize) -> f32, scale: fn(usize) -> f32| {
        let number = |at: usize| {
            let block = at / block_len;
            let code = match (at + 7 * block) % block_len {
                0 => MAX_CODE,
                18 => 45.0,
                _ => 0.0,
            };
            sign(at) * code * scale(block)
        };
        let (mut case, count) = (case.clone(), case.get::<f32>(X).len());
        // Blocks that met no activation may have scales under which the bound hides all others.
        set_ordinary_scales(contract.scheme, case.arithmetic.precision(), 0, &mut case.blocks);
        replace_x(contract, &mut case, (0..count).map(number).collect());
        case
    };
    let mixed = |at: usize| if at % 3 == 1 { -1.0 } else { 1.0 };
    let stages = [
        (
            "every block of x has the scale 1 and positive codes",
            "how the codes of x and the weights are paired and added up",
            with(|_| 1.0, |_| 1.0),
        ),
        ("every block of x has the scale 1", "the sign of the codes of x", with(mixed, |_| 1.0)),
        (
            "every block of x has the scale 1/4",
            "which terms the scale of x is applied to",
            with(mixed, |_| 0.25),
        ),
        (
            "the blocks of x have different scales",
            "which block's scale a term gets",
            with(mixed, |block| [0.25, 1.0, 0.125, 0.5, 0.0625][block % 5]),
        ),
    ];
    stages.map(|(inputs, suspect, case)| Stage { inputs, suspect, case }).into()
}
