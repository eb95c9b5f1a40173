//! NVFP4: E2M1 codes. Each 16 have an unsigned E4M3 scale, and the block has none.

use crate::formula::{Formula, code, stored};
use crate::tables::FP4_VALUES;
use crate::{Field, Role, ScaleFormat, Scheme, fast};

const SCALES: Field = Field::new("scales", 0, 4);
const QS: Field = Field::new("qs", 4, 32);

pub(super) static SCHEME: Scheme = Scheme::new("nvfp4", 40, 64, &[SCALES, QS], formula)
    .with_max_weight(12)
    .with_fast(fast::each_block!(small::nvfp4));

fn formula(i: usize) -> Formula {
    let j = i / 16;
    let u = stored("scale", Some(j), Role::Scale(ScaleFormat::Ue4m3), &[SCALES.bits(8 * j, 8)]);
    u * code(i, &[QS.stripe(i, 4, 8)]).look_up(&FP4_VALUES)
}
