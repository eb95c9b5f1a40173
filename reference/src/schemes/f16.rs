//! F16: one IEEE binary16 number.

use crate::formula::{Formula, half};
use crate::{Field, Scheme};

const X: Field = Field::new("x", 0, 2);

pub(super) static SCHEME: Scheme = Scheme::new("f16", 1, 1, &[X], formula);

fn formula(_: usize) -> Formula {
    half(X).into()
}
