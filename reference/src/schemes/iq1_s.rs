//! IQ1_S: each 8 elements are a grid entry. Each 32 have an odd sub-scale and a shift of 1/8.

use crate::formula::{Formula, entry, half, sub_scale};
use crate::tables::IQ1S_GRID;
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 32);
const QH: Field = Field::new("qh", 34, 16);

pub(super) static SCHEME: Scheme = Scheme::new("iq1_s", 19, 256, &[D, QS, QH], formula)
    .with_max_weight(375)
    .with_fast(fast::each_block!(grids::iq1_s));

fn formula(i: usize) -> Formula {
    let (j, g) = (i / 32, i / 8);
    let a = sub_scale(j, &[QH.bits(16 * j + 12, 3)]).linear(2.0, 1.0);
    let n = [QS.bits(8 * g, 8), QH.bits(16 * j + 3 * (g % 4), 3)];
    half(D) * a * entry(i, &IQ1S_GRID, &n).shifted(j, QH.bits(16 * j + 15, 1))
}
