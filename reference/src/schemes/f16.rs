//! F16: one IEEE binary16 number.

use crate::formula::{Formula, half};
use crate::{Field, Scheme, fast};

const X: Field = Field::new("x", 0, 2);

pub(super) static SCHEME: Scheme =
    Scheme::new("f16", 1, 1, &[X], formula).with_fast(fast::plain::f16);

fn formula(_: usize) -> Formula {
    half(X).into()
}
