//! TQ1_0: base-3 digits, five in each byte of `qs` and four in each byte of `qh`.

use crate::formula::{Formula, half, ternary};
use crate::{Field, Scheme, fast};

const QS: Field = Field::new("qs", 0, 48);
const QH: Field = Field::new("qh", 48, 4);
const D: Field = Field::new("d", 52, 2);

pub(super) static SCHEME: Scheme = Scheme::new("tq1_0", 34, 256, &[QS, QH, D], formula)
    .with_max_weight(3)
    .with_fast(fast::each_block!(small::tq1_0));

fn formula(i: usize) -> Formula {
    let digit = match i {
        ..160 => ternary(i % 32, QS.bits(8 * (i % 32), 8), i / 32),
        160..240 => ternary(32 + i % 16, QS.bits(8 * (32 + i % 16), 8), (i - 160) / 16),
        _ => ternary(48 + i % 4, QH.bits(8 * (i % 4), 8), (i - 240) / 4),
    };
    half(D) * digit
}
