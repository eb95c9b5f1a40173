//! Reads from a kernel's manifest what it computes, and which shapes it takes.

use num_integer::lcm;
use qconform_reference::judge::Part;

use super::step::BuiltKernel;
use crate::case::{DST, Holds, Operand, SRC, Shape, Var};
use crate::formula::{self, Formula};
use crate::input_error::InputError;
use crate::job::{Call, Form, Item, Job, Reorder};
use crate::op::{Contract, Paths, Yields};

/// Far above what a buffer holds, and far below where the sizes of a shape could overflow.
const MAX_MULTIPLES: u64 = 1 << 40;

/// Fills in the contract.
pub(super) fn read(
    contract: &mut Contract,
    job: &Job,
    steps: &[BuiltKernel<'_>],
) -> Result<(), InputError> {
    let call = &steps[0].call;
    let items = || steps.iter().flat_map(|step| step.call.bind.value.iter().flatten());
    (contract.output, contract.activations) = (call.output, call.activations);
    (contract.f16_precision, contract.block_stride) = (call.f16_precision, call.block_stride);
    contract.index_bytes = call.index_bytes;
    contract.optional_inputs = job.optional_inputs();
    contract.optional_inputs.iter().for_each(|&operand| contract.constraints.add_operand(operand));
    contract.parts.extend(items().filter_map(|item| match *item {
        Item::Scales { per } => Some((Part::Scale, per)),
        Item::Mins { per } => Some((Part::Min, per)),
        _ => None,
    }));
    let holds = |operand, wanted| {
        items().any(|item| match *item {
            Item::Plane { of, field, .. } => of == operand && field == wanted,
            _ => item.operand() == Some(operand),
        })
    };
    contract.carried_fields.retain(|&field| holds(SRC, field) && holds(DST, field));

    let constraints = &mut contract.constraints;
    for step in steps {
        let set = step.used_keys().filter_map(|key| step.call.set[key].value.formula());
        let formulas = step.call.grid.value.formulas().iter().chain(set);
        constraints.mentioned.extend(formulas.flat_map(Formula::variables));
    }
    constraints.broadcasts = call.broadcast;
    constraints.permutable.retain(|_| call.permuted);
    for (name, &of) in &call.multiple {
        constraints.require(
            formula::variable(name).expect("the manifest's reader has checked it"),
            of as usize,
        );
    }
    if contract.op.as_product().is_some() && contract.constraints.own_extents.is_some() {
        product(contract, job, call);
    }
    for BuiltKernel { call, program, .. } in steps {
        for (buffer, items) in call.bind.value.iter().enumerate() {
            let mut bindings = program.interface().bindings.iter();
            let queried =
                bindings.find(|binding| binding.index == buffer && binding.length_queried);
            let word = queried.map_or(1, |binding| lcm(binding.element_bytes.max(1) as usize, 4));
            for (position, item) in items.iter().enumerate() {
                if let Item::Operand(operand) = *item
                    && position > 0
                    && !contract.constraints.mentions(Var::Offset(operand))
                {
                    let message = format!(
                        "`{operand}` is not first in its buffer, and the kernel is not told where it starts"
                    );
                    let help = format!("pass `{operand}.offset` in `set`");
                    return Err(InputError::new(message, call.bind.place.as_ref()).help(help));
                }
                add_implied(contract, item.content(), word);
                add_implied_by_activations(contract, item);
            }
        }
    }
    let first = contract.constraints.own_extents.map(|own| own.variables[0].to_string());
    // Too many row indices are left out and listed, and too many columns or queries are made fewer.
    if let Some(&most) = first
        .and_then(|name| call.maximum.get(&name))
        .filter(|_| contract.op.holding(Holds::Indices).is_none())
    {
        contract.constraints.max_own = most as usize;
    }
    let op = contract.op;
    op.constrain(contract);
    if coarseness(contract) > MAX_MULTIPLES {
        let message = "the values of `multiple` together ask for a shape that no buffer holds";
        let limit = format!("their product may be at most 2^{}", MAX_MULTIPLES.ilog2());
        return Err(InputError::new(message, job.place.as_ref()).help(limit));
    }
    Ok(())
}

/// What a matrix product adds to a contract.
fn product(contract: &mut Contract, job: &Job, call: &Call) {
    // Its arithmetic says all that `precision` does.
    contract.f16_precision = false;
    contract.paths = Some(Paths::declared(job.declared_arithmetic()));
    let constraints = &mut contract.constraints;
    constraints.require(Var::Cols, call.activations.block_len);
    // A kernel need not be told how many experts there are.
    if contract.op.holding(Holds::Experts).is_some() {
        constraints.mentioned.insert(Var::Ne2);
    }
}

/// Activations in groups or transposed have no gaps.
fn add_implied_by_activations(contract: &mut Contract, item: &Item) {
    let Item::Activations { of, scheme, form } = item.content() else { return };
    let constraints = &mut contract.constraints;
    constraints.require(Var::Cols, scheme.block_len);
    let mut is_dense = matches!(form, Form::Groups(_));
    if let Form::Groups(blocks) = form
        && item.operand().is_some()
    {
        constraints.require(Var::Offset(*of), blocks * scheme.block_bytes);
    }
    let (bytes, steps) = item.content().plane(scheme).unwrap_or((1, &[]));
    for step in steps {
        if let Reorder::Transpose { unit, tile } = *step {
            constraints.require(Var::Extent(*of, 1), tile.unwrap_or(1));
            constraints.require(Var::Cols, lcm(bytes, unit) / bytes * scheme.block_len);
            is_dense = true;
        }
    }
    // What a step makes of them leaves their own strides free.
    if is_dense && item.operand().is_some() {
        constraints
            .mentioned
            .retain(|var| !matches!(var, Var::Stride(operand, _) if operand == of));
    }
}

/// How many times larger, at most, the multiples make an operand.
fn coarseness(contract: &Contract) -> u64 {
    let (mut extents, mut step) = (1_u64, 1);
    for (var, &of) in &contract.constraints.multiples {
        match var {
            Var::Offset(_) | Var::Stride(..) => step = step.max(of as u64),
            _ => extents = extents.saturating_mul(of as u64),
        }
    }
    extents.saturating_mul(step)
}

/// Adds the constraints that an item implies without the manifest saying so. The kernel measures the
/// item's buffer in units of `word` bytes.
fn add_implied(contract: &mut Contract, item: &Item, word: usize) {
    let is_of_rows = |operand: &Operand| {
        *operand == DST
            || *operand == contract.op.source()
            || contract.spec(*operand).holds == Holds::Values
    };
    let Some(operand) = item.operand().filter(is_of_rows) else { return };
    let whole = contract.item_bytes(operand);
    let (bytes, steps) = item.plane(contract.scheme).unwrap_or((whole, &[]));
    // The count that grows with the operand's items, and by how much for each.
    let (along, elements) = match (contract.spec(operand).holds, contract.yields()) {
        (Holds::Blocks, _) => (Var::Cols, contract.scheme.block_len),
        (Holds::Values, _) => (Var::Cols, contract.values.block_len),
        (_, Yields::Sums) => (Var::Rows, 1),
        _ => (Var::Cols, 1),
    };
    let constraints = &mut contract.constraints;
    let filling = |bytes: usize, unit: usize| lcm(bytes, unit) / bytes * elements;
    // Rounding the buffer up must not make it seem to hold one item more.
    if bytes < word {
        constraints.require(along, filling(bytes, word));
    }
    let mut is_dense = matches!(item, Item::Scales { .. } | Item::Mins { .. });
    for step in steps {
        if let Reorder::Transpose { unit, tile } = *step {
            constraints.require(Var::Rows, tile.unwrap_or(1));
            constraints.require(along, filling(bytes, unit));
            constraints.mentioned.insert(Var::Rows);
            is_dense = true;
        }
    }
    if is_dense {
        constraints.mentioned.retain(|var| !matches!(var, Var::Stride(of, _) if *of == operand));
    }
    let row = Var::Stride(operand, 1);
    if !constraints.mentions(row) {
        constraints.require(along, filling(whole, constraints.multiple(row)));
    }
}

/// The extents, offsets and strides that stay at one, zero and tight.
pub(super) fn unmentioned(contract: &Contract) -> impl Iterator<Item = Var> + '_ {
    let loosest =
        contract.constraints.legal(Shape { ne2: 2, ne3: 2, own: [2; 3], ..Shape::matrix(2, 2) });
    // A stride means nothing along an extent of one. Only indices are ever strided within a row,
    // and the values of groups have no rows.
    let is_strided = move |operand: Operand, dimension: usize| match dimension {
        0 => contract.spec(operand).holds == Holds::Indices,
        1 if operand == DST && contract.yields() == Yields::Groups => false,
        _ => contract.extents(operand, &loosest)[dimension] > 1,
    };
    let of_operand = move |operand| {
        let dimensions = (0..4).filter(move |&dimension| is_strided(operand, dimension));
        [Var::Offset(operand)].into_iter().chain(dimensions.map(move |d| Var::Stride(operand, d)))
    };
    let operands = contract.op.facts().operands.iter().map(|spec| spec.operand);
    let own = contract
        .constraints
        .own_extents
        .filter(|_| contract.paths.is_some() || contract.yields() == Yields::Means);
    let own = own.into_iter().flat_map(|own| own.variables.into_iter().skip(1));
    let batches = [Var::Ne2]
        .into_iter()
        .chain(contract.op.holding(Holds::Experts).is_none().then_some(Var::Ne3));
    let scale = contract.op.scale(contract, &loosest).map(|_| Var::Scale);
    let all = batches.chain(own).chain(scale).chain(operands.flat_map(of_operand));
    all.filter(|var| !contract.constraints.mentions(*var))
}
