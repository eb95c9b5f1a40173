//! Q8_1: signed bytes, with `d` times their sum in `s`.

use crate::formula::{Formula, code, half};
use crate::quantiser::{Fit, Ties};
use crate::scheme::Derived;
use crate::value::Meaning;
use crate::{Field, Output, Role, ScaleFormat, Scheme, Value, fast};

const D: Field = Field::new("d", 0, 2);
const S: Field = Field::new("s", 2, 2);
const QS: Field = Field::new("qs", 4, 32);

pub(super) static SCHEME: Scheme = Scheme::new("q8_1", 9, 32, &[D, S, QS], formula)
    .with_max_weight(128)
    .with_derived(Derived { values: derived, fill })
    .with_quantiser(Fit::Magnitude(127.0), Ties::Away)
    .with_fast(fast::each_block!(small::q8_1));

fn formula(i: usize) -> Formula {
    half(D) * code(i, &[QS.bits(8 * i, 8)]).signed()
}

fn derived() -> Vec<Value> {
    let mut sum = Value::new("s", None, Role::Derived, &[S.all()]);
    sum.meaning = Meaning::Float(ScaleFormat::F16);
    vec![sum]
}

fn fill(block: &mut [u8]) {
    let d = Output::F16.to_f64(Output::F16.read(&block[D.bytes()], 0));
    let sum: i32 = block[QS.bytes()].iter().map(|&code| i32::from(code as i8)).sum();
    let s = Output::F16.nearest(d * f64::from(sum)) as u16;
    block[S.bytes()].copy_from_slice(&s.to_le_bytes());
}
