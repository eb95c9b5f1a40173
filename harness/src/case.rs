//! A case: the inputs of one launch, in a shape. It says nothing of buffers, or of what runs it.

mod constraints;
mod operand;
mod shape;
mod variable;

use std::collections::BTreeMap;

use bytemuck::Pod;
use qconform_reference::internal::Arithmetic;
use serde::{Deserialize, Serialize};

pub(crate) use self::constraints::ShapeConstraints;
pub(crate) use self::operand::{DST, Holds, Operand, OperandSpec, OwnExtents, SLOTS, SRC};
pub(crate) use self::shape::{Shape, Slack};
pub(crate) use self::variable::Var;

/// The logical input of a launch. Nothing in it has gaps or padding.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Case {
    pub shape: Shape,
    /// The job's blocks. Where those are the output, it is what they hold before the launch.
    pub blocks: Vec<u8>,
    /// The bits of every other input: f32 for numbers, i32 for indices, and the bytes of blocks.
    pub inputs: BTreeMap<Operand, Vec<u32>>,
    pub exactness: Exactness,
    /// The arithmetic that the inputs of a product were made for.
    pub arithmetic: Arithmetic,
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
    /// A shape without its data.
    pub fn empty(shape: Shape) -> Self {
        Self {
            shape,
            blocks: Vec::new(),
            inputs: BTreeMap::new(),
            exactness: Exactness::Exact,
            arithmetic: Arithmetic::default(),
        }
    }

    /// The same inputs, to be judged in another way.
    pub fn judged_as(&self, exactness: Exactness) -> Self {
        Self { exactness, ..self.clone() }
    }

    /// The values of an input other than the blocks.
    pub fn get<T: Pod>(&self, operand: Operand) -> &[T] {
        bytemuck::cast_slice(&self.inputs[&operand])
    }

    pub fn get_mut<T: Pod>(&mut self, operand: Operand) -> &mut [T] {
        bytemuck::cast_slice_mut(self.inputs.entry(operand).or_default())
    }

    pub fn set<T: Pod>(&mut self, operand: Operand, values: Vec<T>) {
        self.inputs.insert(operand, bytemuck::cast_vec(values));
    }

    /// The column that one-hot activations pick in every batch.
    pub fn hot_column(&self, activations: Operand) -> Option<usize> {
        let x = self.get::<f32>(activations);
        let cols = x.len() / self.shape.batches();
        let mut picked = x.iter().enumerate().filter(|(_, x)| **x != 0.0).map(|(at, _)| at % cols);
        let column = picked.next()?;
        picked.all(|other| other == column).then_some(column)
    }
}
