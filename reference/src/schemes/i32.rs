//! I32: one signed integer, which rounds as an f32 beyond 2^24.

use crate::formula::{Formula, stored};
use crate::{Field, Role, Scheme, fast};

const X: Field = Field::new("x", 0, 4);

pub(super) static SCHEME: Scheme =
    Scheme::new("i32", 26, 1, &[X], formula).with_max_weight(1 << 31).with_fast(fast::plain::i32);

fn formula(_: usize) -> Formula {
    stored("x", None, Role::Code, &[X.all()]).signed().into()
}
