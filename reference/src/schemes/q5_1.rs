//! Q5_1: 5-bit codes above a minimum, with their top bits apart.

use crate::formula::{Formula, code, half};
use crate::quantiser::{Fit, Ties};
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const M: Field = Field::new("m", 2, 2);
const QH: Field = Field::new("qh", 4, 4);
const QS: Field = Field::new("qs", 8, 16);

pub(super) static SCHEME: Scheme = Scheme::new("q5_1", 7, 32, &[D, M, QH, QS], formula)
    .with_max_weight(32)
    .with_window(-8..=12)
    .with_groups_of(32)
    .with_quantiser(Fit::Range(31.0), Ties::Up)
    .with_fast(fast::each_block!(small::q5_1));

fn formula(i: usize) -> Formula {
    half(D) * code(i, &[QS.stripe(i, 4, 16), QH.bits(i, 1)]) + half(M)
}
