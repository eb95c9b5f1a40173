//! MXFP4: E2M1 codes under a power of two.

use crate::formula::{Formula, code, scale};
use crate::quantiser::{Fit, Ties};
use crate::tables::FP4_VALUES;
use crate::{Field, ScaleFormat, Scheme, fast};

const E: Field = Field::new("e", 0, 1);
const QS: Field = Field::new("qs", 1, 16);

pub(super) static SCHEME: Scheme = Scheme::new("mxfp4", 39, 32, &[E, QS], formula)
    .with_max_weight(12)
    .with_quantiser(Fit::Binade(8.0), Ties::TowardZero)
    .with_fast(fast::each_block!(small::mxfp4));

fn formula(i: usize) -> Formula {
    scale("e", ScaleFormat::E8m0, &[E.all()]) * code(i, &[QS.stripe(i, 4, 16)]).look_up(&FP4_VALUES)
}
