//! Works out the integer and boolean constants of SPIR-V, which size workgroups and arrays.

use std::collections::HashMap;
use std::rc::Rc;

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Op, Word};

/// Composites nested deeper than this are unknown, which bounds the recursion over them.
const MAX_DEPTH: usize = 64;

/// The value of a constant. A boolean is 0 or 1.
#[derive(Clone)]
pub(super) enum Value {
    Scalar { bits: u64, width: u32 },
    Composite { parts: Rc<[Value]>, depth: usize },
    Unknown,
}

impl Value {
    /// The low `width` bits, which is 8 to 64.
    pub fn scalar(bits: u64, width: u32) -> Self {
        Self::Scalar { bits: bits & (u64::MAX >> (64 - width)), width }
    }

    /// The value of an instruction whose operands are in `known`. `width` is that of its result, or
    /// of each component.
    pub fn of(constant: &Instruction, width: u32, known: &HashMap<Word, Self>) -> Option<Self> {
        let ids = constant.operands.iter().filter_map(Operand::id_ref_any);
        let values: Vec<_> =
            ids.map(|id| known.get(&id).cloned().unwrap_or(Self::Unknown)).collect();
        let literals: Vec<_> = constant.operands.iter().filter_map(literal).collect();
        match (constant.class.opcode, constant.operands.first()) {
            (Op::Constant | Op::SpecConstant, _) => Some(Self::scalar(*literals.first()?, width)),
            (Op::ConstantTrue | Op::SpecConstantTrue, _) => Some(Self::scalar(1, width)),
            (Op::ConstantFalse | Op::SpecConstantFalse | Op::ConstantNull, _) => {
                Some(Self::scalar(0, width))
            }
            (Op::ConstantComposite | Op::SpecConstantComposite, _) => Some(Self::composite(values)),
            (Op::SpecConstantOp, Some(&Operand::LiteralSpecConstantOpInteger(op))) => {
                Some(operate(op, &values, &literals, width))
            }
            _ => None,
        }
    }

    pub fn bits(&self) -> Option<u64> {
        match *self {
            Self::Scalar { bits, .. } => Some(bits),
            _ => None,
        }
    }

    fn signed(&self) -> Option<i64> {
        match *self {
            Self::Scalar { bits, width } => {
                Some((bits << (64 - width)).cast_signed() >> (64 - width))
            }
            _ => None,
        }
    }

    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Composite { parts, .. } => parts,
            _ => &[],
        }
    }

    fn composite(parts: Vec<Self>) -> Self {
        let depth = |part: &Self| if let Self::Composite { depth, .. } = part { *depth } else { 0 };
        match parts.iter().map(depth).max().unwrap_or(0) {
            MAX_DEPTH.. => Self::Unknown,
            depth => Self::Composite { parts: parts.into(), depth: depth + 1 },
        }
    }

    /// A scalar stands for each of its parts, as a null constant and the condition of a select do.
    fn part(&self, index: u64) -> Self {
        match self {
            Self::Scalar { .. } => self.clone(),
            _ => self.parts().get(index as usize).cloned().unwrap_or(Self::Unknown),
        }
    }

    fn with_part(&self, path: &[u64], new: &Self) -> Self {
        let Some((&index, rest)) = path.split_first() else { return new.clone() };
        let mut parts = self.parts().to_vec();
        let Some(part) = parts.get_mut(index as usize) else { return Self::Unknown };
        *part = part.with_part(rest, new);
        Self::composite(parts)
    }
}

pub(super) fn literal(operand: &Operand) -> Option<u64> {
    match *operand {
        Operand::LiteralBit32(value) => Some(value.into()),
        Operand::LiteralBit64(value) => Some(value),
        _ => None,
    }
}

fn operate(op: Op, values: &[Value], literals: &[u64], width: u32) -> Value {
    let on_scalars = |values: &[Value]| {
        arithmetic(op, values).map_or(Value::Unknown, |bits| Value::scalar(bits, width))
    };
    match (op, values) {
        (Op::CompositeExtract, [whole]) => {
            literals.iter().fold(whole.clone(), |value, &index| value.part(index))
        }
        (Op::CompositeInsert, [new, whole]) => whole.with_part(literals, new),
        (Op::VectorShuffle, [first, second]) => {
            let both = Value::composite([first.parts(), second.parts()].concat());
            Value::composite(literals.iter().map(|&index| both.part(index)).collect())
        }
        (Op::Select, [Value::Scalar { bits, .. }, yes, no]) => {
            if *bits != 0 { yes } else { no }.clone()
        }
        _ => match values.iter().map(|value| value.parts().len() as u64).max() {
            Some(0) | None => on_scalars(values),
            Some(count) => {
                let parts = |index| values.iter().map(|it| it.part(index)).collect::<Vec<_>>();
                Value::composite((0..count).map(|index| on_scalars(&parts(index))).collect())
            }
        },
    }
}

/// Every integer and logical operation that a shader's `OpSpecConstantOp` may have.
fn arithmetic(op: Op, values: &[Value]) -> Option<u64> {
    let (first, last) = (values.first()?, values.last()?);
    let (a, b, signed_a, signed_b) = (first.bits()?, last.bits()?, first.signed()?, last.signed()?);
    let shift = u32::try_from(b).ok();
    Some(match op {
        Op::UConvert => a,
        Op::SConvert => signed_a.cast_unsigned(),
        Op::SNegate => a.wrapping_neg(),
        Op::Not => !a,
        Op::IAdd => a.wrapping_add(b),
        Op::ISub => a.wrapping_sub(b),
        Op::IMul => a.wrapping_mul(b),
        Op::UDiv => a.checked_div(b)?,
        Op::UMod => a.checked_rem(b)?,
        Op::SDiv => signed_a.checked_div(signed_b)?.cast_unsigned(),
        Op::SRem => signed_a.checked_rem(signed_b)?.cast_unsigned(),
        // This remainder has the divisor's sign.
        Op::SMod => {
            let shifted = signed_a.checked_rem(signed_b)?.checked_add(signed_b)?;
            shifted.checked_rem(signed_b)?.cast_unsigned()
        }
        Op::ShiftLeftLogical => a.checked_shl(shift?)?,
        Op::ShiftRightLogical => a.checked_shr(shift?)?,
        Op::ShiftRightArithmetic => signed_a.checked_shr(shift?)?.cast_unsigned(),
        Op::BitwiseAnd | Op::LogicalAnd => a & b,
        Op::BitwiseOr | Op::LogicalOr => a | b,
        Op::BitwiseXor => a ^ b,
        Op::LogicalNot => (a == 0).into(),
        Op::Select if a != 0 => values.get(1)?.bits()?,
        Op::Select => b,
        Op::IEqual | Op::LogicalEqual => (a == b).into(),
        Op::INotEqual | Op::LogicalNotEqual => (a != b).into(),
        Op::ULessThan => (a < b).into(),
        Op::ULessThanEqual => (a <= b).into(),
        Op::UGreaterThan => (a > b).into(),
        Op::UGreaterThanEqual => (a >= b).into(),
        Op::SLessThan => (signed_a < signed_b).into(),
        Op::SLessThanEqual => (signed_a <= signed_b).into(),
        Op::SGreaterThan => (signed_a > signed_b).into(),
        Op::SGreaterThanEqual => (signed_a >= signed_b).into(),
        _ => return None,
    })
}
