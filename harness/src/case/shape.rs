//! The shape of a case: its dimensions, offsets and strides.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{Operand, SLOTS};

/// Dimensions, and the room left before and inside each operand.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable, Serialize, Deserialize,
)]
#[repr(C)]
pub(crate) struct Shape {
    /// Blocks in a row of the source.
    pub row_blocks: usize,
    pub rows: usize,
    pub ne2: usize,
    pub ne3: usize,
    /// The extents that an operation adds: see [`OwnExtents`](super::OwnExtents). They
    /// are all 1 in a legal shape of an operation that adds none.
    pub own: [usize; 3],
    /// By the operand's slot.
    pub slack: [Slack; SLOTS],
}

/// Unused room, in blocks or elements.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Pod,
    Zeroable,
    Serialize,
    Deserialize,
)]
#[repr(C)]
pub(crate) struct Slack {
    /// Before the operand.
    pub offset: usize,
    /// Added to each of the four strides.
    pub gaps: [usize; 4],
    /// If not zero, the operand is a permuted view: this dimension and the next trade places in memory.
    pub swap: usize,
}

impl Slack {
    /// An offset, and a gap behind every row and batch.
    pub const ROOMY: Self = Self { offset: 1, gaps: [0, 1, 1, 1], swap: 0 };
}

impl Shape {
    /// A tight matrix.
    pub fn matrix(row_blocks: usize, rows: usize) -> Self {
        Self { row_blocks, rows, ne2: 1, ne3: 1, own: [rows, 1, 1], slack: Default::default() }
    }

    /// Whether no operand has an offset or a gap, and none is permuted.
    pub fn is_tight(&self) -> bool {
        self.slack == [Slack::default(); SLOTS]
    }

    pub fn batches(&self) -> usize {
        self.ne2 * self.ne3
    }

    /// Blocks in the source, over all batches.
    pub fn blocks(&self) -> usize {
        self.row_blocks * self.rows * self.batches()
    }

    pub fn slack(&self, operand: Operand) -> Slack {
        self.slack[operand.slot]
    }

    pub fn slack_mut(&mut self, operand: Operand) -> &mut Slack {
        &mut self.slack[operand.slot]
    }
}
