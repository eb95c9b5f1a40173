//! IQ4_NL: 4-bit codes that choose among sixteen unevenly spaced values.

use crate::formula::{Formula, code, half};
use crate::quantiser::{Fit, Ties};
use crate::tables::IQ4NL_VALUES;
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 16);

pub(super) static SCHEME: Scheme = Scheme::new("iq4_nl", 20, 32, &[D, QS], formula)
    .with_max_weight(128)
    .with_quantiser(Fit::Refitted(-127.0), Ties::Up)
    .with_fast(fast::each_block!(small::iq4_nl));

fn formula(i: usize) -> Formula {
    half(D) * code(i, &[QS.stripe(i, 4, 16)]).look_up(&IQ4NL_VALUES)
}
