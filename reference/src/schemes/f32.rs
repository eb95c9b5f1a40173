//! F32: one IEEE binary32 number.

use crate::formula::{Formula, scale};
use crate::{Field, ScaleFormat, Scheme, fast};

const X: Field = Field::new("x", 0, 4);

pub(super) static SCHEME: Scheme =
    Scheme::new("f32", 0, 1, &[X], formula).with_fast(fast::plain::f32);

fn formula(_: usize) -> Formula {
    scale("x", ScaleFormat::F32, &[X.all()]).into()
}
