//! The quantities of a launch that a subject can be told of.

use std::fmt;

use super::Operand;

/// A quantity that a formula can mention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Var {
    BlockLen,
    BlockBytes,
    Blocks,
    Elements,
    Cols,
    Rows,
    Ne2,
    Ne3,
    Tag,
    Subgroup,
    /// What the scores of attention are multiplied by. It is the only one that is no integer.
    Scale,
    /// In items, for a dimension from 0 to 3. Only those that an operation adds have names.
    Extent(Operand, usize),
    /// In bytes.
    Offset(Operand),
    /// In bytes, for a dimension from 0 to 3.
    Stride(Operand, usize),
}

impl Var {
    /// The operand that the variable describes, if it names one.
    pub fn operand(self) -> Option<Operand> {
        match self {
            Self::Extent(operand, _) | Self::Offset(operand) | Self::Stride(operand, _) => {
                Some(operand)
            }
            _ => None,
        }
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BlockLen => f.write_str("block_len"),
            Self::BlockBytes => f.write_str("block_bytes"),
            Self::Blocks => f.write_str("blocks"),
            Self::Elements => f.write_str("elements"),
            Self::Cols => f.write_str("cols"),
            Self::Rows => f.write_str("rows"),
            Self::Ne2 => f.write_str("ne2"),
            Self::Ne3 => f.write_str("ne3"),
            Self::Tag => f.write_str("tag"),
            Self::Subgroup => f.write_str("subgroup"),
            Self::Scale => f.write_str("scale"),
            Self::Extent(operand, axis) => write!(f, "{operand}.ne{axis}"),
            Self::Offset(operand) => write!(f, "{operand}.offset"),
            Self::Stride(operand, axis) => write!(f, "{operand}.nb{axis}"),
        }
    }
}
