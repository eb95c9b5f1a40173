//! TQ2_0: 2-bit codes from -1 to 2, of which the quantiser writes the first three.

use crate::formula::{Formula, code, half};
use crate::{Field, Scheme, fast};

const QS: Field = Field::new("qs", 0, 64);
const D: Field = Field::new("d", 64, 2);

pub(super) static SCHEME: Scheme = Scheme::new("tq2_0", 35, 256, &[QS, D], formula)
    .with_max_weight(4)
    .with_fast(fast::each_block!(small::tq2_0));

fn formula(i: usize) -> Formula {
    half(D) * code(i, &[QS.stripe(i, 2, 32)]).minus(1)
}
