//! Q2_K: 2-bit codes. Each 16 have a 4-bit sub-scale and a 4-bit sub-minimum.

use crate::formula::{Formula, code, half, sub_min, sub_scale};
use crate::{Field, Scheme, fast};

const SCALES: Field = Field::new("scales", 0, 16);
const QS: Field = Field::new("qs", 16, 64);
const D: Field = Field::new("d", 80, 2);
const DMIN: Field = Field::new("dmin", 82, 2);

pub(super) static SCHEME: Scheme = Scheme::new("q2_k", 10, 256, &[SCALES, QS, D, DMIN], formula)
    .with_max_weight(60)
    .with_window(-7..=9)
    .with_groups_of(16)
    .with_fast(fast::each_block!(k_quants::q2_k));

fn formula(i: usize) -> Formula {
    let j = i / 16;
    let a = sub_scale(j, &[SCALES.bits(8 * j, 4)]);
    let b = sub_min(j, &[SCALES.bits(8 * j + 4, 4)]);
    half(D) * a * code(i, &[QS.stripe(i, 2, 32)]) - half(DMIN) * b
}
