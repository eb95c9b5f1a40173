//! Evaluates a manifest's formulas for one launch: the kernel's scalars, local memory and grid.

use std::collections::BTreeMap;

use super::scalars;
use super::step::BuiltKernel;
use crate::backend::{BindingKind, Home, Number, Scalar};
use crate::case::{DST, Var};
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
    /// The scalars and the grid of its launch. It also sizes its local memory in `layout`.
    pub(super) fn evaluate(
        &self,
        contract: &Contract,
        layout: &mut Layout,
    ) -> Result<Dispatch, Stop> {
        let (call, mut sizes) = (&self.call, std::mem::take(&mut layout.sizes));
        let variables =
            |var| layout.value(contract, var).or_else(|| constant(self.job, self.subgroup, var));
        for (name, &most) in &call.maximum {
            if formula::variable(name).and_then(variables).is_some_and(|value| value as u64 > most)
            {
                return Err(Stop::Limit(format!("the manifest's maximum of `{name}` is {most}")));
            }
        }
        for (&buffer, items) in self.buffers.iter().zip(&call.bind.value) {
            if let [Item::Local(bytes)] = &items[..] {
                sizes[buffer] = positive(bytes, call.bind.place.as_ref(), &variables)? as usize;
            }
        }
        let interface = self.program.interface();
        for binding in &interface.bindings {
            let pixels = self
                .kernel
                .images
                .get(&binding.name)
                .map(|pixel| sizes[self.buffers[binding.index]] / pixel.bytes());
            if binding.kind == BindingKind::Image && pixels > Some(self.image_pixels as usize) {
                return Err(Stop::Limit(format!(
                    "an image holds at most {} pixels",
                    self.image_pixels
                )));
            }
        }

        let bits = |scalar: &Scalar, key: &String| {
            let setting = &call.set[key];
            let is_scale = setting.value.formula() == Some(&Formula::from(Var::Scale));
            let number = match contract.op.scale(contract, &layout.shape).filter(|_| is_scale) {
                Some(scale) => Number::Float(scale.into()),
                None => scalars::number(setting, &variables)?,
            };
            scalars::encode(scalar, number)
                .map_err(|why| Stop::Unfit(InputError::new(why, setting.place.as_ref())))
        };
        let keyed = interface.scalars.iter().zip(&self.keys);
        let scalars =
            keyed.map(|(scalar, key)| key.as_ref().map_or(Ok(0), |key| bits(scalar, key)));
        let scalars = scalars.collect::<Result<_, _>>()?;
        let mut arrays = BTreeMap::<_, Vec<u8>>::new();
        for (scalar, key) in &self.arrays {
            let Home::Binding(binding) = scalar.home else { continue };
            let array = arrays.entry(binding).or_default();
            array.resize(array.len().max(scalar.offset + scalar.bytes), 0);
            array[scalar.offset..][..scalar.bytes]
                .copy_from_slice(&bits(scalar, key)?.to_le_bytes()[..scalar.bytes]);
        }
        let local = self.local_size(&variables)?;
        let outputs = contract.extents(DST, &layout.shape).iter().product::<usize>();
        let work = contract.decoded_elements(&layout.shape).max(if contract.paths.is_some() {
            outputs
        } else {
            0
        });
        let (threads, wanted) = self.grid(work as u64, local, &variables)?;
        layout.sizes = sizes;
        Ok(Dispatch { scalars, arrays, threads, local, wanted })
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
