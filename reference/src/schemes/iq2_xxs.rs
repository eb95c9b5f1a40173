//! IQ2_XXS: each 32 elements take 64 bits: four grid entries, four sign codes and a sub-scale.

use crate::formula::{Formula, entry, half, sign7, sub_scale};
use crate::tables::IQ2XXS_GRID;
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 64);

pub(super) static SCHEME: Scheme = Scheme::new("iq2_xxs", 16, 256, &[D, QS], formula)
    .with_max_weight(1333)
    .with_fast(fast::each_block!(grids::iq2_xxs));

fn formula(i: usize) -> Formula {
    let (j, g) = (i / 32, i / 8 % 4);
    let a = sub_scale(j, &[QS.bits(64 * j + 60, 4)]).linear(0.25, 0.125);
    let n = [QS.bits(64 * j + 8 * g, 8)];
    half(D) * a * entry(i, &IQ2XXS_GRID, &n) * sign7(i, QS.bits(64 * j + 32 + 7 * g, 7))
}
