//! Q2_0: 2-bit codes in element order, from -1 to 2.

use crate::formula::{Formula, code, half};
use crate::quantiser::{Fit, Ties};
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 16);

pub(super) static SCHEME: Scheme = Scheme::new("q2_0", 42, 64, &[D, QS], formula)
    .with_max_weight(4)
    .with_quantiser(Fit::Magnitude(1.0), Ties::Away)
    .with_fast(fast::each_block!(small::q2_0));

fn formula(i: usize) -> Formula {
    half(D) * code(i, &[QS.bits(2 * i, 2)]).minus(1)
}
