//! IQ3_XXS: each 4 elements are a grid entry. Each 32 have a word of four sign codes and a sub-scale.

use crate::formula::{Formula, entry, half, sign7, sub_scale};
use crate::tables::IQ3XXS_GRID;
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 64);
const AUX: Field = Field::new("aux", 66, 32);

pub(super) static SCHEME: Scheme = Scheme::new("iq3_xxs", 18, 256, &[D, QS, AUX], formula)
    .with_max_weight(1922)
    .with_fast(fast::each_block!(grids::iq3_xxs));

fn formula(i: usize) -> Formula {
    let (j, g) = (i / 32, i / 8 % 4);
    let a = sub_scale(j, &[AUX.bits(32 * j + 28, 4)]).linear(0.5, 0.25);
    let n = [QS.bits(8 * (i / 4), 8)];
    half(D) * a * entry(i, &IQ3XXS_GRID, &n) * sign7(i, AUX.bits(32 * j + 7 * g, 7))
}
