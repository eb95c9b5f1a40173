//! Q4_1: 4-bit codes above a minimum.

use crate::formula::{Formula, code, half};
use crate::quantiser::{Fit, Ties};
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const M: Field = Field::new("m", 2, 2);
const QS: Field = Field::new("qs", 4, 16);

pub(super) static SCHEME: Scheme = Scheme::new("q4_1", 3, 32, &[D, M, QS], formula)
    .with_max_weight(16)
    .with_window(-9..=12)
    .with_groups_of(32)
    .with_quantiser(Fit::Range(15.0), Ties::Up)
    .with_fast(fast::each_block!(small::q4_1));

fn formula(i: usize) -> Formula {
    half(D) * code(i, &[QS.stripe(i, 4, 16)]) + half(M)
}
