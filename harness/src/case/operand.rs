//! Operands: the arrays that an operation reads and writes.

use std::fmt;

use qconform_reference::Scheme;

use super::{Shape, Var};

/// How many different operands all operations together can have.
pub(crate) const SLOTS: usize = 11;
/// What most operations read: the blocks under test, or the numbers that a quantiser makes them of.
pub(crate) const SRC: Operand = Operand { slot: 0, name: "src" };
/// The output. Every operation has one.
pub(crate) const DST: Operand = Operand { slot: 1, name: "dst" };

/// An operand's identity. Operations that use the same name use the same slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Operand {
    /// Where a [`Shape`] keeps the room around it. It is below [`SLOTS`].
    pub slot: usize,
    /// The name in `bind`, in formulas and in replay folders.
    pub name: &'static str,
}

/// An operand as one operation has it.
#[derive(Clone, Copy)]
pub(crate) struct OperandSpec {
    pub operand: Operand,
    pub holds: Holds,
    /// Its four extents in items, given a shape and the number of elements in a row of the job's blocks.
    pub extents: fn(&Shape, usize) -> [usize; 4],
}

/// What an operand's items are, which decides their scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    /// Blocks of the job's scheme.
    Blocks,
    /// Blocks of the job's second scheme. Their extents count elements.
    Values,
    /// Numbers of the manifest's `output` type.
    Results,
    /// Numbers of the manifest's `activations` type.
    Activations,
    /// Numbers of rows of the job's blocks, as i32 or i64.
    Indices,
    /// Numbers of matrices of [`SRC`], as i32.
    Experts,
    /// Numbers that join a sum, as f32: a bias, or attention's sinks.
    Addends,
    /// Numbers that are added to scores, as f16. They can be minus infinity.
    Mask,
}

/// The three extents that an operation adds to a [`Shape`].
#[derive(Debug)]
pub(crate) struct OwnExtents {
    /// The variable that a subject must be told for each to vary. The first always varies.
    pub variables: [Var; 3],
    /// What each is called in a diagnosis. One that is only 1 or 2 is a clause that starts with "whether".
    pub names: [&'static str; 3],
    /// What a row of the job's blocks is called.
    pub row: &'static str,
    /// What the first counts.
    pub plural: &'static str,
    /// Brings them into agreement with the rest of a shape, given whether the subject broadcasts.
    pub fit: fn(&mut Shape, bool),
    /// Their part of a shape's words.
    pub words: fn([usize; 3]) -> String,
}

impl Holds {
    /// What its items number in a shape, if they are indices of any kind.
    pub fn bound(self, shape: &Shape) -> Option<usize> {
        match self {
            Self::Indices => Some(shape.rows),
            Self::Experts => Some(shape.ne2),
            _ => None,
        }
    }

    pub fn is_index(self) -> bool {
        matches!(self, Self::Indices | Self::Experts)
    }
}

impl OperandSpec {
    /// [`SRC`], where it holds the job's blocks.
    pub const SRC: Self = Self {
        operand: SRC,
        holds: Holds::Blocks,
        extents: |shape, _| [shape.row_blocks, shape.rows, shape.ne2, shape.ne3],
    };

    /// How many 32-bit words a case keeps an input in. `values` is the job's second scheme.
    pub fn words(&self, shape: &Shape, cols: usize, values: &Scheme) -> usize {
        let count: usize = (self.extents)(shape, cols).iter().product();
        match self.holds {
            Holds::Values => {
                (count / values.block_len * values.block_bytes).div_ceil(size_of::<u32>())
            }
            _ => count,
        }
    }

    /// A [`DST`] of numbers.
    pub const fn results(extents: fn(&Shape, usize) -> [usize; 4]) -> Self {
        Self { operand: DST, holds: Holds::Results, extents }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
