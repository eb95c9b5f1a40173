//! Q8_0: signed bytes.

use crate::formula::{Formula, code, half};
use crate::quantiser::{Fit, Ties};
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 32);

pub(super) static SCHEME: Scheme = Scheme::new("q8_0", 8, 32, &[D, QS], formula)
    .with_max_weight(128)
    .with_groups_of(32)
    .with_quantiser(Fit::Magnitude(127.0), Ties::Away)
    .with_fast(fast::each_block!(small::q8_0));

fn formula(i: usize) -> Formula {
    half(D) * code(i, &[QS.bits(8 * i, 8)]).signed()
}
