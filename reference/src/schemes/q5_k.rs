//! Q5_K: Q4_K with a fifth bit for each code.

use super::q4_k::sub_scales;
use crate::formula::{Formula, code, half};
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const DMIN: Field = Field::new("dmin", 2, 2);
const SCALES: Field = Field::new("scales", 4, 12);
const QH: Field = Field::new("qh", 16, 32);
const QS: Field = Field::new("qs", 48, 128);

pub(super) static SCHEME: Scheme =
    Scheme::new("q5_k", 13, 256, &[D, DMIN, SCALES, QH, QS], formula)
        .with_max_weight(2016)
        .with_window(-2..=6)
        .with_groups_of(32)
        .with_fast(fast::each_block!(k_quants::q5_k));

fn formula(i: usize) -> Formula {
    let (a, b) = sub_scales(SCALES, i / 32);
    half(D) * a * code(i, &[QS.stripe(i, 4, 32), QH.stripe(i, 1, 32)]) - half(DMIN) * b
}
