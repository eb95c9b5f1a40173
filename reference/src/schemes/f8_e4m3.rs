//! F8_E4M3: a sign, four bits of exponent and three of mantissa. It has no infinity, and a
//! magnitude of all ones is NaN.
//!
//! The magnitude is in the format of NVFP4's scales, which reads as half its value. The sign
//! therefore stands for 2 or -2.

use crate::formula::{Formula, scale, stored};
use crate::{Field, Role, ScaleFormat, Scheme, fast};

const X: Field = Field::new("x", 0, 1);

pub(super) static SCHEME: Scheme =
    Scheme::new("f8_e4m3", 43, 1, &[X], formula).with_fast(fast::plain::f8_e4m3);

fn formula(_: usize) -> Formula {
    scale("magnitude", ScaleFormat::Ue4m3, &[X.bits(0, 7)]).nan_if_undefined()
        * stored("sign", None, Role::Sign, &[X.bits(7, 1)]).linear(-4.0, 2.0)
}
