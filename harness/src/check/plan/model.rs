//! Plans a job on a model's own tensors.

use std::collections::BTreeSet;
use std::sync::Arc;

use qconform_vectors::gguf::{Model, Tensor};
use qconform_vectors::{DEFAULT_SEED, Profile};

use super::sizes::refusal;
use super::values::SPARSE;
use super::{CASE_ELEMENTS, ONE_HOT_ROWS, Plan};
use crate::backend::Backend;
use crate::check::ModelInput;
use crate::check::rig::{Rig, Stop};
use crate::check::series::{Digest, Purpose, Recipe, Series, Supply};
use crate::check::shape::Shape;
use crate::formula::Var;
use crate::input_error::InputError;
use crate::job::Op;

/// The most that a program is sent at once. The default profile sends it about as many.
const MAX_PROGRAM_ELEMENTS: usize = 1 << 24;

impl Plan {
    /// Each tensor in its own shape, or else in pieces. A mat-vec also gets it one block to a row.
    pub fn of_model(rig: &Rig<'_>, input: &ModelInput, profile: Profile) -> Result<Self, Stop> {
        if rig.call.f16_precision {
            return Err(Stop::Limit(
                "a model's weights are not exact in f16, in which this kernel computes".into(),
            ));
        }
        let model =
            Model::open(&input.path).map_err(|error| InputError::new(error.to_string(), None))?;
        let (model, scheme) = (Arc::new(model), rig.job.scheme);
        let selected: BTreeSet<_> = input.tensors.iter().collect();
        let hot_positions = match profile {
            _ if rig.job.op != Op::MatVec => 0,
            Profile::Quick => 1,
            Profile::Default => scheme.block_len.min(4),
            Profile::Exhaustive => scheme.block_len,
        };
        let recipes = match rig.job.op {
            Op::MatVec if profile == Profile::Quick => &[Recipe::Ordinary(SPARSE)][..],
            Op::MatVec => {
                &[Recipe::OneColumn, Recipe::Ordinary(SPARSE), Recipe::Ordinary(usize::MAX)]
            }
            _ => &[Recipe::Spare],
        };
        let mut plan = Self::default();
        for (index, tensor) in model.tensors().iter().enumerate() {
            if tensor.scheme != Some(scheme)
                || !selected.contains(&tensor.name)
                || tensor.blocks == 0
            {
                continue;
            }
            let series = |recipe| Series {
                name: tensor.name.clone(),
                purpose: Purpose::Bulk,
                supply: Supply::Tensor(model.clone(), index),
                blocks: tensor.blocks,
                shape: Shape::matrix(1, 1),
                recipe,
                seed: DEFAULT_SEED,
                digest: Digest::Unportable,
            };
            for turn in 0..hot_positions {
                let recipe = Recipe::OneHot(index + turn * scheme.block_len / hot_positions);
                plan.add_cut(rig, series(recipe), 1, ONE_HOT_ROWS)?;
            }
            match own_shape(rig, tensor) {
                Ok(shape) => {
                    let is_small = rig.decoded_elements(&shape) <= CASE_ELEMENTS;
                    let purpose = if is_small { Purpose::Bulk } else { Purpose::WholeTensor };
                    plan.series.extend(recipes.iter().map(|&recipe| Series {
                        shape,
                        purpose,
                        ..series(recipe)
                    }));
                }
                Err(why) => {
                    plan.too_large.add(&why, &format!("{} in its own shape", tensor.name));
                    for &recipe in recipes {
                        plan.add_cut(rig, series(recipe), tensor.cols as usize, usize::MAX)?;
                    }
                }
            }
        }
        if (1..scheme.block_len).contains(&hot_positions) {
            let what = format!(
                "exact checks of all but {hot_positions} of each block's {} elements",
                scheme.block_len
            );
            plan.skip(
                "a one-hot `x` shows one at a time; the exhaustive profile goes through all",
                &what,
            );
        }
        Ok(plan)
    }
}

/// The tensor's shape as this kernel would be given it, or why it cannot be.
fn own_shape(rig: &Rig<'_>, tensor: &Tensor) -> Result<Shape, String> {
    let row_blocks = tensor.cols as usize / rig.job.scheme.block_len;
    let extent = |var, dimension: usize| match rig.freedom.mentions(var) {
        true => tensor.dims.get(dimension).map_or(1, |&extent| extent as usize),
        false => 1,
    };
    // Dimensions that the kernel has no notion of become more rows.
    let (ne2, ne3) = (extent(Var::Ne2, 2), extent(Var::Ne3, 3));
    let rows = tensor.rows as usize / (ne2 * ne3);
    let wanted = match rig.freedom.is_flat() && rig.job.op != Op::MatVec {
        true => Shape::matrix(1, row_blocks * rows),
        false => Shape::matrix(row_blocks, rows),
    };
    let shape = rig.freedom.legal(Shape { ne2, ne3, ..wanted });
    if (shape.row_blocks, shape.blocks() as u64) != (wanted.row_blocks, tensor.blocks) {
        return Err("the kernel takes only certain multiples".to_owned());
    }
    if rig.job.backend() == Backend::Exec && rig.decoded_elements(&shape) > MAX_PROGRAM_ELEMENTS {
        return Err("a program's own use of memory is not known".to_owned());
    }
    if let Some(stop) = refusal(rig, &shape) {
        return Err(stop.words());
    }
    // A mat-vec's rows cannot be cut, so they are tried. Any other tensor is safer in pieces.
    let cap = rig.layout(&shape).ok().and_then(|layout| rig.cap_in_reach(&shape, &layout));
    cap.filter(|_| rig.job.op != Op::MatVec).map_or(Ok(shape), |cap| Err(cap.reason()))
}
