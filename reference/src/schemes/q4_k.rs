//! Q4_K: 4-bit codes. Each 32 have a 6-bit sub-scale and a 6-bit sub-minimum.

use crate::formula::{Factor, Formula, code, half, sub_min, sub_scale};
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const DMIN: Field = Field::new("dmin", 2, 2);
const SCALES: Field = Field::new("scales", 4, 12);
const QS: Field = Field::new("qs", 16, 128);

pub(super) static SCHEME: Scheme = Scheme::new("q4_k", 12, 256, &[D, DMIN, SCALES, QS], formula)
    .with_max_weight(1008)
    .with_window(-3..=6)
    .with_groups_of(32)
    .with_fast(fast::each_block!(k_quants::q4_k));

fn formula(i: usize) -> Formula {
    let (a, b) = sub_scales(SCALES, i / 32);
    half(D) * a * code(i, &[QS.stripe(i, 4, 32)]) - half(DMIN) * b
}

/// The sub-scale and sub-minimum of group `j`. The last four groups keep their top two bits in the
/// bytes of the first four.
pub(super) fn sub_scales(scales: Field, j: usize) -> (Factor, Factor) {
    if j < 4 {
        (sub_scale(j, &[scales.bits(8 * j, 6)]), sub_min(j, &[scales.bits(8 * j + 32, 6)]))
    } else {
        (
            sub_scale(j, &[scales.bits(8 * j + 32, 4), scales.bits(8 * j - 26, 2)]),
            sub_min(j, &[scales.bits(8 * j + 36, 4), scales.bits(8 * j + 6, 2)]),
        )
    }
}
