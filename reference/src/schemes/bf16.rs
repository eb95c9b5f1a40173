//! BF16: the upper half of an IEEE binary32 number.

use crate::formula::{Formula, scale};
use crate::{Field, ScaleFormat, Scheme, fast};

const X: Field = Field::new("x", 0, 2);

pub(super) static SCHEME: Scheme =
    Scheme::new("bf16", 30, 1, &[X], formula).with_fast(fast::plain::bf16);

fn formula(_: usize) -> Formula {
    scale("x", ScaleFormat::Bf16, &[X.all()]).into()
}
