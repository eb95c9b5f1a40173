//! Evaluates a manifest's formulas for one launch: the kernel's scalars, local memory and grid.

use std::collections::BTreeMap;

use super::{BuiltKernel, scalars};
use crate::backend::Number;
use crate::case::Var;
use crate::formula::{self, Formula};
use crate::input_error::{InputError, Place};
use crate::job::{Grid, Item, Job};
use crate::op::Contract;
use crate::source::Kernel;
use crate::stop::Stop;
use crate::subject::{Dispatch, Layout};

/// A grid is absurd if it has more invocations than both of these allow.
const MAX_THREADS: u64 = 1 << 24;
const MAX_THREADS_PER_ELEMENT: u64 = 1 << 10;

type Variables<'a> = dyn Fn(Var) -> Option<i64> + 'a;

impl BuiltKernel<'_> {
    pub(super) fn evaluate(&self, contract: &Contract, layout: &mut Layout) -> Result<(), Stop> {
        let (call, shape, views) = (&self.call, layout.shape, layout.views);
        let variables = |var| {
            let value = match var {
                Var::Blocks => shape.blocks(),
                Var::Elements => shape.blocks() * contract.scheme.block_len,
                Var::Cols => contract.cols(&shape),
                Var::Rows => shape.rows,
                Var::Ne2 => shape.ne2,
                Var::Ne3 => shape.ne3,
                Var::Extent(operand, dimension) => views[operand.slot].extents[dimension],
                Var::Offset(operand) => views[operand.slot].offset,
                Var::Stride(operand, dimension) => views[operand.slot].strides[dimension],
                Var::BlockLen | Var::BlockBytes | Var::Tag | Var::Subgroup => {
                    return constant(self.job, self.subgroup, var);
                }
            };
            value.try_into().ok()
        };
        for (name, &most) in &call.maximum {
            if formula::variable(name).and_then(variables).is_some_and(|value| value as u64 > most)
            {
                return Err(Stop::Limit(format!("the manifest's maximum of `{name}` is {most}")));
            }
        }

        for (size, items) in layout.sizes.iter_mut().zip(&call.bind.value) {
            if let [Item::Local(bytes)] = &items[..] {
                *size = positive(bytes, call.bind.place.as_ref(), &variables)? as usize;
            }
        }
        let mut values = Vec::new();
        for (scalar, key) in self.program.interface().scalars.iter().zip(&self.keys) {
            values.push(match key {
                Some(key) => {
                    let setting = &call.set[key];
                    let number = scalars::number(setting, &variables)?;
                    let unfit = |why| Stop::Unfit(InputError::new(why, setting.place.as_ref()));
                    scalars::encode(scalar, number).map_err(unfit)?
                }
                None => 0,
            });
        }
        let local = self.local_size(&variables)?;
        let (threads, wanted) =
            self.grid(contract.decoded_elements(&shape) as u64, local, &variables)?;
        layout.dispatch = Dispatch { scalars: values, threads, local, wanted };
        Ok(())
    }

    fn local_size(&self, variables: &Variables<'_>) -> Result<Option<[u32; 3]>, Stop> {
        let Some(given) = &self.call.local else { return Ok(self.program.interface().local) };
        let mut local = [1; 3];
        for (size, formula) in local.iter_mut().zip(&given.value) {
            *size = positive(formula, given.place.as_ref(), variables)?;
        }
        match self.program.interface().local {
            Some(fixed) if fixed != local => {
                let message = format!("`local` is {local:?}, but the kernel requires {fixed:?}");
                Err(InputError::new(message, given.place.as_ref()).into())
            }
            _ => Ok(Some(local)),
        }
    }

    /// Invocations in each dimension, and how many there are in all before rounding up.
    fn grid(
        &self,
        elements: u64,
        local: Option<[u32; 3]>,
        variables: &Variables<'_>,
    ) -> Result<([u64; 3], u64), Stop> {
        let place = self.call.grid.place.as_ref();
        let counts_groups = matches!(self.call.grid.value, Grid::Groups(_));
        if counts_groups && local.is_none() {
            let error =
                InputError::new("`groups` needs a local size, and the kernel fixes none", place);
            return Err(error.help("add `local`").into());
        }
        let mut threads = local.unwrap_or([1; 3]).map(u64::from);
        let mut wanted = 1_u64;
        for (size, formula) in threads.iter_mut().zip(self.call.grid.value.formulas()) {
            let count = u64::from(positive(formula, place, variables)?);
            let count = if counts_groups { count * *size } else { count };
            wanted = wanted.saturating_mul(count);
            *size = count.next_multiple_of(*size);
        }
        if wanted > MAX_THREADS.max(elements * MAX_THREADS_PER_ELEMENT) {
            let message = format!("the grid has {wanted} invocations for {elements} elements");
            let limit =
                format!("the limit is {MAX_THREADS}, or {MAX_THREADS_PER_ELEMENT} an element");
            return Err(InputError::new(message, place).help(limit).into());
        }
        Ok((threads, wanted))
    }
}

fn positive(
    formula: &Formula,
    place: Option<&Place>,
    variables: &Variables<'_>,
) -> Result<u32, Stop> {
    let value = scalars::evaluate(formula, place, variables)?;
    u32::try_from(value).ok().filter(|value| *value > 0).ok_or_else(|| {
        let message = format!("`{formula}` is {value}; expected a size from 1 to {}", u32::MAX);
        Stop::Unfit(InputError::new(message, place))
    })
}

/// The values of the kernel's specialisation constants.
pub(super) fn specialisation(
    job: &Job,
    kernel: &Kernel,
    subgroup: Option<u32>,
) -> Result<BTreeMap<String, Number>, InputError> {
    let value = |setting| {
        scalars::number(setting, &|var| constant(job, subgroup, var)).map_err(|error| {
            error.help("`spec` is fixed at build time, so it cannot depend on the shape")
        })
    };
    kernel.spec.iter().map(|(key, setting)| Ok((key.clone(), value(setting)?))).collect()
}

/// The value of a variable that is the same in all of a job's launches.
fn constant(job: &Job, subgroup: Option<u32>, var: Var) -> Option<i64> {
    match var {
        Var::BlockLen => Some(job.scheme.block_len as i64),
        Var::BlockBytes => Some(job.scheme.block_bytes as i64),
        Var::Tag => job.tag,
        Var::Subgroup => subgroup.map(i64::from),
        _ => None,
    }
}
