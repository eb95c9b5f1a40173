//! IQ3_S: each 4 elements are a grid entry, each with its own sign bit. Each 32 have an odd sub-scale.

use crate::formula::{Formula, entry, half, sign, sub_scale};
use crate::tables::IQ3S_GRID;
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 64);
const QH: Field = Field::new("qh", 66, 8);
const SIGNS: Field = Field::new("signs", 74, 32);
const SCALES: Field = Field::new("scales", 106, 4);

pub(super) static SCHEME: Scheme =
    Scheme::new("iq3_s", 21, 256, &[D, QS, QH, SIGNS, SCALES], formula)
        .with_max_weight(465)
        .with_fast(fast::each_block!(grids::iq3_s));

fn formula(i: usize) -> Formula {
    let (j, g) = (i / 32, i / 4);
    let a = sub_scale(j, &[SCALES.bits(4 * j, 4)]).linear(2.0, 1.0);
    let n = [QS.bits(8 * g, 8), QH.bits(g, 1)];
    half(D) * a * entry(i, &IQ3S_GRID, &n) * sign(i, SIGNS.bits(i, 1))
}
