//! The ways to get attention wrong: in K, in V, in the mask, in the heads, and in the joining of parts.

use std::f32::consts::{LN_2, LOG2_E};

use qconform_reference::internal::is_within;

use super::{Judge, K, MASK, Q, SINKS, V, heads, reference, scale};
use crate::case::{Case, DST, Shape};
use crate::op::fault::rewrites;
use crate::op::{Contract, Fault};

/// The sizes of tiles and of parts that kernels have.
const TILES: [usize; 12] = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096];

pub(super) fn all(contract: &Contract) -> Vec<Fault> {
    let mut faults =
        [of_mask(), of_scores(), of_joining()].into_iter().flatten().collect::<Vec<_>>();
    faults.push(Fault::inputs(
        "head h of q takes head h % ne2 of k and v, not h / (q.ne2 / ne2)",
        by_remainder,
    ));
    faults.push(Fault::inputs_if("the sinks are left out", |_, case| {
        case.inputs.remove(&SINKS).map(drop)
    }));
    for operand in [K, V] {
        let scheme = if operand == K { contract.scheme } else { contract.values };
        faults.extend(rewrites(scheme, operand.name).into_iter().map(|(claim, rewrite)| {
            Fault::inputs(claim, move |contract, case| {
                let row_bytes = contract.items(operand, &case.shape)[0] * scheme.block_bytes;
                let rows = case.shape.rows * case.shape.batches();
                let blocks = if operand == K { &mut case.blocks[..] } else { case.get_mut(V) };
                blocks.chunks_mut(row_bytes).take(rows).for_each(&rewrite);
            })
        }));
    }
    faults
}

/// `change` gets a key's mask, its number, and how many keys there are.
fn masked(claim: impl Into<String>, change: impl Fn(f32, usize, usize) -> f32 + 'static) -> Fault {
    Fault::inputs(claim, move |_, case| {
        let keys = case.shape.rows;
        case.get_mut::<f32>(MASK)
            .iter_mut()
            .enumerate()
            .for_each(|(at, mask)| *mask = change(*mask, at % keys, keys));
    })
}

fn of_mask() -> Vec<Fault> {
    let lost = |claim: String, is_lost: Box<dyn Fn(usize, usize) -> bool>| {
        masked(
            claim,
            move |mask, key, keys| if is_lost(key, keys) { f32::NEG_INFINITY } else { mask },
        )
    };
    let finite = |claim, change: fn(f32) -> f32| {
        masked(claim, move |mask, _, _| if mask.is_finite() { change(mask) } else { mask })
    };
    let mut faults = vec![
        masked("the mask is ignored", |_, _, _| 0.0),
        finite("the mask only hides keys, and its other values are not added", |_| 0.0),
        finite("the mask is subtracted", |mask| -mask),
        finite("the mask is added twice", |mask| 2.0 * mask),
        finite("the mask counts ln 2 times (it is added after the change to base 2)", |mask| {
            LN_2 * mask
        }),
        masked(
            "a negative mask hides its key",
            |mask, _, _| if mask < 0.0 { f32::NEG_INFINITY } else { mask },
        ),
        Fault::inputs("the mask is added before the scale is applied", |contract, case| {
            let scale = scale(contract, &case.shape);
            case.get_mut::<f32>(MASK).iter_mut().for_each(|mask| *mask *= scale);
        }),
        lost("the first key is left out".to_owned(), Box::new(|key, _| key == 0)),
        lost("the last key is left out".to_owned(), Box::new(|key, keys| key + 1 == keys)),
    ];
    for tile in TILES {
        faults.extend([
            lost(
                format!("the keys behind the last whole {tile} are left out"),
                Box::new(move |key, keys| key >= keys / tile * tile),
            ),
            lost(
                format!("the keys from number {tile} on are left out"),
                Box::new(move |key, _| key >= tile),
            ),
            lost(
                format!("the last key of every {tile} is left out"),
                Box::new(move |key, _| key % tile == tile - 1),
            ),
            lost(
                format!("the first key of every {tile} is left out, but for key 0"),
                Box::new(move |key, _| key > 0 && key % tile == 0),
            ),
        ]);
    }
    for parts in [2, 3, 4, 8, 16] {
        let claim =
            format!("the keys are split into {parts} equal parts, and the remainder is left out");
        faults.push(lost(claim, Box::new(move |key, keys| key >= keys / parts * parts)));
    }
    faults
}

fn of_scores() -> Vec<Fault> {
    /// `factor` gets the scale, an element's place, and the size of a head.
    fn scaled(
        claim: impl Into<String>,
        factor: impl Fn(f32, usize, usize) -> f32 + 'static,
    ) -> Fault {
        Fault::inputs(claim, move |contract, case| {
            let (scale, cols) = (scale(contract, &case.shape), contract.cols(&case.shape));
            case.get_mut::<f32>(Q)
                .iter_mut()
                .enumerate()
                .for_each(|(at, q)| *q *= factor(scale, at % cols, cols));
        })
    }
    let mut faults = vec![
        scaled("the scale is left out", |scale, _, _| 1.0 / scale),
        scaled("the scale is applied twice", |scale, _, _| scale),
        scaled("the scale is always one over the root of the head size", |scale, _, cols| {
            1.0 / (scale * (cols as f32).sqrt())
        }),
        scaled("the last element of q and k is left out of a score", |_, at, cols| {
            f32::from(at + 1 < cols)
        }),
    ];
    for tile in [32, 64, 128] {
        faults.extend([
            scaled(
                format!("the elements of q and k from number {tile} on are left out of a score"),
                move |_, at, _| f32::from(at < tile),
            ),
            scaled(
                format!(
                    "the elements of q and k behind the last whole {tile} are left out of a score"
                ),
                move |_, at, cols| f32::from(at < cols / tile * tile),
            ),
        ]);
    }
    for (factor, claim) in [
        (LN_2, "the softmax takes powers of 2, not of e"),
        (LOG2_E, "the scores count log2(e) times"),
    ] {
        faults.push(Fault::inputs(claim, move |_, case| {
            for operand in [Q, MASK] {
                case.get_mut::<f32>(operand).iter_mut().for_each(|number| *number *= factor);
            }
        }));
    }
    faults
}

/// Gives every head of `q` a head of `k` and `v` to itself.
fn by_remainder(contract: &Contract, case: &mut Case) {
    let (Shape { ne2, ne3, own, .. }, heads) = (case.shape, heads(&case.shape));
    let spread = |blocks: &[u8]| {
        let bytes = blocks.len() / (ne2 * ne3);
        Vec::from_iter(
            (0..heads * ne3)
                .map(|at| &blocks[(at / heads * ne2 + at % heads % ne2) * bytes..][..bytes]),
        )
        .concat()
    };
    let mut values = spread(contract.values_of(case, V));
    values.resize(values.len().next_multiple_of(size_of::<u32>()), 0);
    case.inputs.insert(V, bytemuck::pod_collect_to_vec(&values));
    case.blocks = spread(&case.blocks);
    case.shape = Shape { ne2: heads, own: [own[0], 1, own[2]], ..case.shape };
}

/// What a wrong way to join parts divides the weights of one part by.
type Divisor = fn(&[f64]) -> f64;

fn of_joining() -> Vec<Fault> {
    let ways: [(&str, Divisor); 2] = [
        ("are joined without being scaled to one largest score", |weights| {
            weights.iter().copied().fold(0.0, f64::max)
        }),
        ("each count the same, whatever their weights add up to", |weights| weights.iter().sum()),
    ];
    let mut faults = Vec::new();
    for (words, divisor) in ways {
        for size in TILES.into_iter().skip(2) {
            faults.push(joined(
                format!("the parts of {size} keys {words}"),
                divisor,
                move |key, _| key / size,
            ));
        }
        for count in [2, 3, 4, 8, 16, 32, 64] {
            faults.push(joined(
                format!("the {count} parts of the keys {words}"),
                divisor,
                move |key, keys| key / keys.div_ceil(count),
            ));
            faults.push(joined(
                format!("the {count} parts that take keys in turn {words}"),
                divisor,
                move |key, _| key % count,
            ));
        }
    }
    faults
}

/// `part` gets a key's number, and how many keys there are.
fn joined(
    claim: String,
    divisor: Divisor,
    part: impl Fn(usize, usize) -> usize + 'static,
) -> Fault {
    Fault::judged(claim, move |contract, case, output| {
        let judge = Judge { contract, case, reference: reference(contract) };
        let [length, heads, queries, sequences] = contract.extents(DST, &case.shape);
        let part = |&(key, _): &(usize, f32)| part(key, case.shape.rows);
        let mut refuting = Vec::new();
        for query in 0..queries * sequences {
            let mut keys = judge.unmasked(query);
            keys.sort_by_key(part);
            for head in (0..heads).filter(|_| !keys.is_empty()) {
                let (weights, mut shifted) = (judge.attend(query, head, &keys).weights, Vec::new());
                for own in keys.chunk_by(|a, b| part(a) == part(b)) {
                    let shift = divisor(&weights[shifted.len()..][..own.len()]).ln() as f32;
                    shifted.extend(own.iter().map(|&(key, mask)| (key, mask - shift)));
                }
                let (attended, first) =
                    (judge.attend(query, head, &shifted), (query * heads + head) * length);
                let fits = |at: usize| {
                    is_within(
                        attended.exact[at],
                        attended.errors[at],
                        contract.output,
                        contract.output.read(output, first + at),
                    )
                };
                refuting.extend((0..length).filter(|&at| !fits(at)).map(|at| first + at));
            }
        }
        refuting
    })
}
