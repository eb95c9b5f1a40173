//! IQ1_M: IQ1_S's grid, with a shift for each 8 elements and a sub-scale for each 16. The f16 scale
//! lies in the top nibbles of the four words of `scales`.

use crate::formula::{Formula, entry, scale, sub_scale};
use crate::tables::IQ1S_GRID;
use crate::{Field, ScaleFormat, Scheme, fast};

const QS: Field = Field::new("qs", 0, 32);
const QH: Field = Field::new("qh", 32, 16);
const SCALES: Field = Field::new("scales", 48, 8);

pub(super) static SCHEME: Scheme = Scheme::new("iq1_m", 29, 256, &[QS, QH, SCALES], formula)
    .with_max_weight(375)
    .with_fast(fast::each_block!(grids::iq1_m));

fn formula(i: usize) -> Formula {
    let (j, g) = (i / 16, i / 8);
    let d = scale("d", ScaleFormat::F16, &[12, 28, 44, 60].map(|first| SCALES.bits(first, 4)));
    let a = sub_scale(j, &[SCALES.bits(16 * (j / 4) + 3 * (j % 4), 3)]).linear(2.0, 1.0);
    let n = [QS.bits(8 * g, 8), QH.bits(4 * g, 3)];
    d * a * entry(i, &IQ1S_GRID, &n).shifted(g, QH.bits(4 * g + 3, 1))
}
