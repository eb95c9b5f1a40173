//! Q4_0: 4-bit codes around 8, the low nibbles first.

use crate::formula::{Formula, code, half};
use crate::quantiser::{Fit, Ties};
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 16);

pub(super) static SCHEME: Scheme = Scheme::new("q4_0", 2, 32, &[D, QS], formula)
    .with_max_weight(23)
    .with_groups_of(32)
    .with_quantiser(Fit::Extreme(-8.0), Ties::Up)
    .with_fast(fast::each_block!(small::q4_0));

fn formula(i: usize) -> Formula {
    half(D) * code(i, &[QS.stripe(i, 4, 16)]).minus(8)
}
