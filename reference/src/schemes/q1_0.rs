//! Q1_0: one bit chooses `d` or `-d`.

use crate::formula::{Formula, code, half};
use crate::quantiser::{Fit, Ties};
use crate::{Field, Scheme, fast};

const D: Field = Field::new("d", 0, 2);
const QS: Field = Field::new("qs", 2, 16);

pub(super) static SCHEME: Scheme = Scheme::new("q1_0", 41, 128, &[D, QS], formula)
    .with_max_weight(3)
    .with_quantiser(Fit::MeanMagnitude, Ties::Up)
    .with_fast(fast::each_block!(small::q1_0));

fn formula(i: usize) -> Formula {
    half(D) * code(i, &[QS.bits(i, 1)]).linear(2.0, -1.0)
}
