//! Q8_K: signed bytes under an f32 scale, with the sum of each 16 in `bsums`.

use crate::formula::{Formula, code, scale, stored};
use crate::quantiser::{Fit, Ties};
use crate::scheme::Derived;
use crate::{Field, Role, ScaleFormat, Scheme, Value, fast};

const D: Field = Field::new("d", 0, 4);
const QS: Field = Field::new("qs", 4, 256);
const BSUMS: Field = Field::new("bsums", 260, 32);

pub(super) static SCHEME: Scheme = Scheme::new("q8_k", 15, 256, &[D, QS, BSUMS], formula)
    .with_max_weight(128)
    .with_derived(Derived { values: derived, fill })
    .with_quantiser(Fit::InverseOfExtreme(-127.0), Ties::Even)
    .with_fast(fast::each_block!(small::q8_k));

fn formula(i: usize) -> Formula {
    scale("d", ScaleFormat::BoundedF32, &[D.all()]) * code(i, &[QS.bits(8 * i, 8)]).signed()
}

fn derived() -> Vec<Value> {
    let sum = |j| stored("bsum", Some(j), Role::Derived, &[BSUMS.bits(16 * j, 16)]).signed().value;
    (0..16).map(sum).collect()
}

fn fill(block: &mut [u8]) {
    for j in 0..16 {
        let codes = &block[QS.offset + 16 * j..][..16];
        let sum: i16 = codes.iter().map(|&code| i16::from(code as i8)).sum();
        block[BSUMS.offset + 2 * j..][..2].copy_from_slice(&sum.to_le_bytes());
    }
}
