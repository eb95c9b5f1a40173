//! Plans a job on a model's own tensors.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use qconform_vectors::DEFAULT_SEED;
use qconform_vectors::gguf::{Model, Tensor};
use serde::{Deserialize, Serialize};

use super::sizes::UNKNOWN_MEMORY;
use super::{Budget, CASE_ELEMENTS, Digest, Planner, Purpose, Recipe, Series, Supply};
use crate::case::{Shape, Var};
use crate::input_error::InputError;
use crate::op::Yields;
use crate::stop::Stop;

/// The most that a program is sent at once. The default profile sends it about as many.
const MAX_PROGRAM_ELEMENTS: usize = 1 << 24;

/// A GGUF file, and the names of the tensors to check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ModelInput {
    pub path: PathBuf,
    pub tensors: Vec<String>,
}

impl Planner<'_> {
    /// Has the operation plan each chosen tensor of the job's scheme.
    pub fn model(&mut self, input: &ModelInput) -> Result<(), Stop> {
        let contract = self.contract;
        if contract.f16_precision {
            return Err(Stop::Limit(
                "a model's weights are not exact in f16, in which this kernel computes".into(),
            ));
        }
        let model =
            Model::open(&input.path).map_err(|error| InputError::new(error.to_string(), None))?;
        let (model, selected) = (Arc::new(model), BTreeSet::from_iter(&input.tensors));
        for (index, tensor) in model.tensors().iter().enumerate() {
            if tensor.scheme == Some(contract.scheme)
                && selected.contains(&tensor.name)
                && tensor.blocks > 0
            {
                let supply = Supply::Tensor(model.clone(), index);
                let series = Series::new(tensor.name.clone(), Purpose::Bulk, supply, DEFAULT_SEED);
                contract.op.plan_tensor(
                    self,
                    &Series { blocks: tensor.blocks, digest: Digest::Unportable, ..series },
                )?;
            }
        }
        Ok(())
    }

    /// Adds a tensor once for each recipe: in its own shape, or else in pieces.
    pub(in crate::op) fn whole_tensor(
        &mut self,
        series: &Series,
        recipes: &[Recipe],
    ) -> Result<(), Stop> {
        let (_, tensor) = series.tensor().expect("the series is a model's");
        let mut each =
            recipes.iter().map(|recipe| Series { recipe: recipe.clone(), ..series.clone() });
        match self.own_shape(tensor) {
            Ok(shape) => {
                let is_small = self.contract.decoded_elements(&shape) <= CASE_ELEMENTS;
                let purpose = if is_small { Purpose::Bulk } else { Purpose::WholeTensor };
                self.plan.series.extend(each.map(|series| Series { shape, purpose, ..series }));
                Ok(())
            }
            Err(why) => {
                self.plan.too_large.add(&why, &format!("{} in its own shape", tensor.name));
                each.try_for_each(|series| self.add_cut(series, tensor.cols as usize, usize::MAX))
            }
        }
    }

    /// The tensor's shape as this subject would be given it, or why it cannot be.
    fn own_shape(&self, tensor: &Tensor) -> Result<Shape, String> {
        let contract = self.contract;
        let row_blocks = tensor.cols as usize / contract.scheme.block_len;
        let extent = |var, dimension: usize| match contract.constraints.mentions(var) {
            true => tensor.dims.get(dimension).map_or(1, |&extent| extent as usize),
            false => 1,
        };
        // Dimensions that the subject has no notion of become more rows.
        let (ne2, ne3) = (extent(Var::Ne2, 2), extent(Var::Ne3, 3));
        let rows = tensor.rows as usize / (ne2 * ne3);
        let wanted = match contract.ignores_rows() {
            true => Shape::matrix(1, row_blocks * rows),
            false => Shape::matrix(row_blocks, rows),
        };
        let shape = contract.constraints.legal(Shape { ne2, ne3, ..wanted });
        if (shape.row_blocks, shape.blocks() as u64) != (wanted.row_blocks, tensor.blocks) {
            return Err("the kernel takes only certain multiples".to_owned());
        }
        if self.subject.characteristics().starts_program
            && contract.decoded_elements(&shape) > MAX_PROGRAM_ELEMENTS
        {
            return Err(UNKNOWN_MEMORY.to_owned());
        }
        let fit = self.subject.admit(&shape, Budget::Whole).map_err(|stop| stop.words())?;
        // Rows that are summed cannot be cut, so they are tried. Any other tensor is safer in pieces.
        fit.loop_cap.filter(|_| contract.yields() != Yields::Sums).map_or(Ok(shape), Err)
    }
}
