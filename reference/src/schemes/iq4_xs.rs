//! IQ4_XS: IQ4_NL's codes. Each 32 have a 6-bit sub-scale around 32.

use crate::formula::{Formula, code, half, sub_scale};
use crate::tables::IQ4NL_VALUES;
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const SCALES_H: Field = Field::new("scales_h", 2, 2);
const SCALES_L: Field = Field::new("scales_l", 4, 4);
const QS: Field = Field::new("qs", 8, 128);

pub(super) static SCHEME: Scheme =
    Scheme::new("iq4_xs", 23, 256, &[D, SCALES_H, SCALES_L, QS], formula)
        .with_max_weight(4064)
        .with_fast(fast::each_block!(k_quants::iq4_xs));

fn formula(i: usize) -> Formula {
    let j = i / 32;
    let a = sub_scale(j, &[SCALES_L.bits(4 * j, 4), SCALES_H.bits(2 * j, 2)]).minus(32);
    half(D) * a * code(i, &[QS.stripe(i, 4, 16)]).look_up(&IQ4NL_VALUES)
}
