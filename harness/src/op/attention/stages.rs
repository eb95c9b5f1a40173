//! A case of attention made plainer, in steps that each bring one more part of a kernel into play.

use super::{MASK, Q, V};
use crate::case::{Case, Exactness};
use crate::op::{Contract, Stage};

/// A sloping mask falls by this much from the first key to the last.
const SLOPE: f32 = 4.0;
/// The exponential of this overflows an f32.
const FAR: f32 = 120.0;

/// The plainest first. In all of them `q` is zero.
pub(super) fn all(contract: &Contract, case: &Case) -> Vec<Stage> {
    let keys = case.shape.rows;
    let masked = |case: &Case, mask: &dyn Fn(usize, f32) -> f32| {
        let mut case = case.judged_as(Exactness::Ordinary);
        case.get_mut::<f32>(Q).fill(0.0);
        for (at, number) in case.get_mut::<f32>(MASK).iter_mut().enumerate() {
            *number = mask(at % keys, *number);
        }
        case
    };
    let mut alike = case.clone();
    let row_bytes = contract.items(V, &case.shape)[0] * contract.values.block_bytes;
    for head in alike.get_mut::<u8>(V).chunks_exact_mut(keys * row_bytes) {
        (1..keys).for_each(|key| head.copy_within(..row_bytes, key * row_bytes));
    }
    // In steps that an f16 holds.
    let sloping = |key: usize| -(64.0 * SLOPE * key as f32 / keys as f32).round() / 64.0;
    let hidden = f32::NEG_INFINITY;
    let stages = [
        (
            "each head of v has the same row for all keys, and only the first key is unmasked",
            "how v is addressed and decoded, and how the result is stored",
            masked(&alike, &|key, _| if key == 0 { 0.0 } else { hidden }),
        ),
        (
            "each head of v has the same row for all keys, and all keys weigh the same",
            "the sum of the weights that the result is divided by",
            masked(&alike, &|_, _| 0.0),
        ),
        (
            "the rows of v differ, and all keys weigh the same",
            "which rows of v are added up",
            masked(case, &|_, _| 0.0),
        ),
        (
            "the mask hides keys, and the others weigh the same",
            "which entry of the mask a key gets, and what becomes of a hidden key",
            masked(case, &|_, mask| if mask == hidden { hidden } else { 0.0 }),
        ),
        (
            "the mask makes each key score less than the one before",
            "how the mask joins a score, and how a score becomes a weight",
            masked(case, &|key, _| sloping(key)),
        ),
        (
            "the mask makes each key score more than the one before",
            "what is rescaled when the largest score so far grows",
            masked(case, &|key, _| sloping(keys - 1 - key)),
        ),
        (
            "every score is far below zero",
            "where the largest score so far starts",
            masked(case, &|key, _| sloping(key).round() - FAR),
        ),
        (
            "every score is far above zero",
            "whether the largest score is taken from each before its exponential",
            masked(case, &|key, _| sloping(key).round() + FAR),
        ),
        (
            "the mask alone makes the scores, in any order and of any size",
            "when the largest score so far changes",
            masked(case, &|_, mask| mask),
        ),
    ];
    stages.map(|(inputs, suspect, case)| Stage { inputs, suspect, case }).into()
}
