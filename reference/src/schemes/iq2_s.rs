//! IQ2_S: each 8 elements are a grid entry, each with its own sign bit. Each 16 have a sub-scale.

use crate::formula::{Formula, entry, half, sign, sub_scale};
use crate::tables::IQ2S_GRID;
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 32);
const SIGNS: Field = Field::new("signs", 34, 32);
const QH: Field = Field::new("qh", 66, 8);
const SCALES: Field = Field::new("scales", 74, 8);

pub(super) static SCHEME: Scheme =
    Scheme::new("iq2_s", 22, 256, &[D, QS, SIGNS, QH, SCALES], formula)
        .with_max_weight(1333)
        .with_fast(fast::each_block!(grids::iq2_s));

fn formula(i: usize) -> Formula {
    let (j, g) = (i / 16, i / 8);
    let a = sub_scale(j, &[SCALES.bits(4 * j, 4)]).linear(0.25, 0.125);
    let n = [QS.bits(8 * g, 8), QH.bits(2 * g, 2)];
    half(D) * a * entry(i, &IQ2S_GRID, &n) * sign(i, SIGNS.bits(i, 1))
}
