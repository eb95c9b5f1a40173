//! A case: the blocks, indices and activations of one launch, in a shape.

use serde::{Deserialize, Serialize};

use super::rig::Rig;
use super::shape::Shape;
use crate::job::Op;

/// The logical input of a launch. Nothing in it has gaps or padding.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Case {
    pub shape: Shape,
    pub blocks: Vec<u8>,
    /// Row indices; empty outside `get_rows`.
    pub ids: Vec<i32>,
    /// A row of activations for each batch; empty outside `mat_vec`.
    pub x: Vec<f32>,
    pub exactness: Exactness,
}

/// Whether a right kernel can round on a case's inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Exactness {
    /// No right kernel rounds.
    Exact,
    /// The sums use every bit of the kernel's type. One that biases or packs its codes may round.
    #[default]
    Tight,
    /// Any kernel rounds, so results are held against a bound.
    Ordinary,
    /// An ordinary case whose results are those of an `x` with fewer bits, so no bound excuses them.
    #[serde(skip)]
    ShortenedX,
}

impl Case {
    /// `blocks`, repeated as often as `shape` needs. `get_rows` takes the rows in order.
    pub fn filled(rig: &Rig<'_>, shape: Shape, mut blocks: Vec<u8>) -> Self {
        let bytes = shape.blocks() * rig.job.scheme.block_bytes;
        blocks.truncate(bytes);
        while blocks.len() < bytes {
            blocks.extend_from_within(..blocks.len().min(bytes - blocks.len()));
        }
        let count = if rig.job.op == Op::GetRows { shape.ids.iter().product() } else { 0 };
        let ids = (0..count).map(|index| (index % shape.rows) as i32).collect();
        Self { shape, blocks, ids, x: Vec::new(), exactness: Exactness::Exact }
    }

    /// A mat-vec whose row `r` is block `r` throughout, with `x` zero but for `value` at `column`.
    pub fn one_hot(rig: &Rig<'_>, shape: Shape, blocks: &[u8], column: usize, value: f32) -> Self {
        let scheme = rig.job.scheme;
        let mut rows = Vec::with_capacity(blocks.len() * shape.row_blocks);
        for block in blocks.chunks(scheme.block_bytes) {
            (0..shape.row_blocks).for_each(|_| rows.extend_from_slice(block));
        }
        let mut x = vec![0.0; shape.row_blocks * scheme.block_len];
        x[column] = value;
        Self { x: x.repeat(shape.batches()), ..Self::filled(rig, shape, rows) }
    }

    /// The column that a one-hot `x` picks in every batch.
    pub fn hot_column(&self) -> Option<usize> {
        let cols = self.x.len() / self.shape.batches();
        let mut picked =
            self.x.iter().enumerate().filter(|(_, x)| **x != 0.0).map(|(at, _)| at % cols);
        let column = picked.next()?;
        picked.all(|other| other == column).then_some(column)
    }

    /// A shape without its data.
    pub fn empty(shape: Shape) -> Self {
        Self {
            shape,
            blocks: Vec::new(),
            ids: Vec::new(),
            x: Vec::new(),
            exactness: Exactness::Exact,
        }
    }

    /// The same inputs, to be judged in another way.
    pub fn judged_as(&self, exactness: Exactness) -> Self {
        Self { exactness, ..self.clone() }
    }

    /// The row of the source, counted over all batches, that `get_rows` must put in output row `row`.
    pub fn picked_row(&self, row: usize) -> usize {
        row / self.shape.ids[0] * self.shape.rows + self.id_of(row) as usize
    }

    /// The entry of `ids` that output row `row` follows.
    pub fn id_of(&self, row: usize) -> i32 {
        let Shape { ne2, ids, .. } = self.shape;
        let batch = row / ids[0];
        let (i2, i3) = (batch % ne2, batch / ne2);
        self.ids[row % ids[0] + ids[0] * (i2 % ids[1] + ids[1] * (i3 % ids[2]))]
    }
}
