//! IQ2_XS: each 8 elements take 16 bits: a grid entry and a sign code. Each 16 have a sub-scale.

use crate::formula::{Formula, entry, half, sign7, sub_scale};
use crate::tables::IQ2XS_GRID;
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 64);
const SCALES: Field = Field::new("scales", 66, 8);

pub(super) static SCHEME: Scheme = Scheme::new("iq2_xs", 17, 256, &[D, QS, SCALES], formula)
    .with_max_weight(1333)
    .with_fast(fast::each_block!(grids::iq2_xs));

fn formula(i: usize) -> Formula {
    let (j, g) = (i / 16, i / 8);
    let a = sub_scale(j, &[SCALES.bits(4 * j, 4)]).linear(0.25, 0.125);
    half(D) * a * entry(i, &IQ2XS_GRID, &[QS.bits(16 * g, 9)]) * sign7(i, QS.bits(16 * g + 9, 7))
}
