//! Q6_K: 6-bit codes around 32. Each 16 have a signed byte as sub-scale.

use crate::formula::{Formula, code, half, sub_scale};
use crate::{Field, Scheme, fast};

const QL: Field = Field::new("ql", 0, 128);
const QH: Field = Field::new("qh", 128, 64);
const SCALES: Field = Field::new("scales", 192, 16);
const D: Field = Field::new("d", 208, 2);

pub(super) static SCHEME: Scheme = Scheme::new("q6_k", 14, 256, &[QL, QH, SCALES, D], formula)
    .with_max_weight(12160)
    .with_fast(fast::each_block!(k_quants::q6_k));

fn formula(i: usize) -> Formula {
    let j = i / 16;
    let a = sub_scale(j, &[SCALES.bits(8 * j, 8)]).signed();
    half(D) * a * code(i, &[QL.stripe(i, 4, 64), QH.stripe(i, 2, 32)]).minus(32)
}
