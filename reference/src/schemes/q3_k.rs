//! Q3_K: 3-bit codes around 4. Each 16 have a 6-bit sub-scale around 32.

use crate::formula::{Formula, code, half, sub_scale};
use crate::{Field, Scheme, fast};

const HMASK: Field = Field::new("hmask", 0, 32);
const QS: Field = Field::new("qs", 32, 64);
const SCALES_L: Field = Field::new("scales_l", 96, 8);
const SCALES_H: Field = Field::new("scales_h", 104, 4);
const D: Field = Field::new("d", 108, 2);

pub(super) static SCHEME: Scheme =
    Scheme::new("q3_k", 11, 256, &[HMASK, QS, SCALES_L, SCALES_H, D], formula)
        .with_max_weight(352)
        .with_fast(fast::each_block!(k_quants::q3_k));

fn formula(i: usize) -> Formula {
    let j = i / 16;
    let a = sub_scale(j, &[SCALES_L.stripe(j, 4, 8), SCALES_H.stripe(j, 2, 4)]).minus(32);
    half(D) * a * code(i, &[QS.stripe(i, 2, 32), HMASK.stripe(i, 1, 32)]).minus(4)
}
