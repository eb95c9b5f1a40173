//! Q5_0: 5-bit codes around 16, with their top bits apart.

use crate::formula::{Formula, code, half};
use crate::quantiser::{Fit, Ties};
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QH: Field = Field::new("qh", 2, 4);
const QS: Field = Field::new("qs", 6, 16);

pub(super) static SCHEME: Scheme = Scheme::new("q5_0", 6, 32, &[D, QH, QS], formula)
    .with_max_weight(47)
    .with_groups_of(32)
    .with_quantiser(Fit::Extreme(-16.0), Ties::Up)
    .with_fast(fast::each_block!(small::q5_0));

fn formula(i: usize) -> Formula {
    half(D) * code(i, &[QS.stripe(i, 4, 16), QH.bits(i, 1)]).minus(16)
}
