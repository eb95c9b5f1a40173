//! The shape of a case: its dimensions, offsets and strides.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::job::Tensor;

/// Dimensions, and the room left before and inside each tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Shape {
    /// Blocks in a row of the source.
    pub row_blocks: usize,
    pub rows: usize,
    pub ne2: usize,
    pub ne3: usize,
    /// The extents of `ids`. All 1 outside `get_rows`.
    pub ids: [usize; 3],
    /// In the order of [`Tensor::ALL`].
    pub slack: [Slack; 4],
}

/// Unused room, in blocks or elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Slack {
    /// Before the tensor.
    pub offset: usize,
    /// Added to each of the four strides.
    pub gaps: [usize; 4],
    /// If not zero, the tensor is a permuted view: this dimension and the next trade places in memory.
    pub swap: usize,
}

impl Slack {
    /// An offset, and a gap behind every row and batch.
    pub const ROOMY: Self = Self { offset: 1, gaps: [0, 1, 1, 1], swap: 0 };
}

impl Shape {
    /// A tight matrix.
    pub fn matrix(row_blocks: usize, rows: usize) -> Self {
        Self { row_blocks, rows, ne2: 1, ne3: 1, ids: [rows, 1, 1], slack: Default::default() }
    }

    pub fn batches(&self) -> usize {
        self.ne2 * self.ne3
    }

    /// Blocks in the source, over all batches.
    pub fn blocks(&self) -> usize {
        self.row_blocks * self.rows * self.batches()
    }

    pub fn slack(&self, tensor: Tensor) -> Slack {
        self.slack[tensor as usize]
    }

    pub fn slack_mut(&mut self, tensor: Tensor) -> &mut Slack {
        &mut self.slack[tensor as usize]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        write!(f, "{} of {}", count(self.rows, "row"), count(self.row_blocks, "block"))?;
        if self.batches() > 1 {
            write!(f, ", {} x {} batches", self.ne2, self.ne3)?;
        }
        if self.ids != [1; 3] {
            write!(f, ", {} x {} x {} ids", self.ids[0], self.ids[1], self.ids[2])?;
        }
        for tensor in Tensor::ALL {
            let Slack { offset, gaps, swap } = self.slack(tensor);
            if offset > 0 {
                write!(f, ", {} offset by {offset}", tensor.name())?;
            }
            if swap > 0 {
                write!(f, ", {} with dimensions {swap} and {} swapped", tensor.name(), swap + 1)?;
            }
            for (dimension, gap) in gaps.iter().enumerate().filter(|(_, gap)| **gap > 0) {
                write!(f, ", {}.nb{dimension} wider by {gap}", tensor.name())?;
            }
        }
        Ok(())
    }
}
