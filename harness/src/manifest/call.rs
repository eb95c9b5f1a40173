//! Reads how a variant's kernel is called.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use qconform_reference::Output;

use super::node::Node;
use super::scope::Scope;
use super::variant::Variant;
use super::{bind, keys, scalars};
use crate::backend::Backend;
use crate::formula::{Formula, Var};
use crate::input_error::InputError;
use crate::job::{Call, Grid, Op, Tensor};

const MAX_BLOCK_STRIDE: i64 = 4096;
const MAX_MULTIPLE: i64 = 1 << 20;
const MAX_PADDING: i64 = 1 << 24;

pub(super) const ACTIVATIONS: [Output; 2] = [Output::F32, Output::F16];
pub(super) const INPUTS: [Tensor; 3] = [Tensor::Src, Tensor::X, Tensor::Ids];

/// `None` is the plain interface.
pub(super) fn read(
    variant: &Variant<'_>,
    scope: &Scope,
    backend: Backend,
) -> Result<Option<Call>, InputError> {
    if scope.op == Op::Dequant && variant.any_of(&keys::CALL).is_none() {
        return Ok(None);
    }
    let bind = variant.get("bind").ok_or_else(|| variant.missing("bind", "[\"src\", \"dst\"]"))?;
    let grid = variant.one_of(&["threads", "groups"])?;
    let grid = grid.ok_or_else(|| variant.missing("threads", "\"blocks\""))?;
    let kind = if grid.key == "threads" { Grid::Threads } else { Grid::Groups };
    let local =
        variant.get("local").map(|node| Ok::<_, InputError>(node.placed(sizes(node, scope)?)));
    let is = |key: &str, word: &'static str, default: &'static str| match variant.get(key) {
        Some(node) => node.choice(key, &[default, word], |name| name).map(|given| given == word),
        None => Ok(false),
    };
    let (block_stride, field_offsets) = block_layout(variant, scope)?;
    Ok(Some(Call {
        bind: bind.placed(bind::read(bind, scope, backend)?),
        set: scalars::read(variant, scope)?,
        grid: grid.placed(kind(sizes(grid, scope)?)),
        local: local.transpose()?,
        output: output(variant.get("output"), scope)?,
        activations: match variant.get("activations") {
            Some(node) => node.choice("type of activations", &ACTIVATIONS, Output::name)?,
            None => Output::F32,
        },
        zeroed: is("init", "zero", "poison")?,
        padding: padding(variant, scope)?,
        block_stride,
        field_offsets,
        multiple: bounds(variant, "multiple", scope, 1..=MAX_MULTIPLE)?,
        maximum: bounds(variant, "maximum", scope, 0..=i64::MAX)?,
        broadcast: variant.get("broadcast").map_or(Ok(true), Node::boolean)?,
        permuted: variant.get("permuted").map_or(Ok(true), Node::boolean)?,
        f16_precision: is("precision", "f16", "f32")?,
    }))
}

/// The variables that `multiple` and `maximum` can constrain: those that change from launch to launch.
pub(super) fn constrainable() -> impl Iterator<Item = String> {
    let fixed = [Var::BlockLen, Var::BlockBytes, Var::Tag, Var::Subgroup];
    Var::all().filter(move |var| !fixed.contains(var)).map(|var| var.to_string())
}

fn sizes(node: &Node<'_>, scope: &Scope) -> Result<Vec<Formula>, InputError> {
    let items = node.items();
    if !(1..=3).contains(&items.len()) {
        let (key, given) = (&node.key, items.len());
        return Err(node.mistake(format!("`{key}` takes one to three formulas, not {given}")));
    }
    let size = |item: &Node<'_>| {
        let formula = item.formula()?;
        scope.check(item, &formula)?;
        if formula.variables().next().is_none() {
            scope.constant(item, 1..=u32::MAX.into())?;
        }
        Ok(formula)
    };
    items.iter().map(size).collect()
}

fn output(node: Option<&Node<'_>>, scope: &Scope) -> Result<Output, InputError> {
    let Some(node) = node else { return Ok(Output::F32) };
    let output = node.choice("output type", &Output::ALL, Output::name)?;
    if output == Output::I32 && scope.scheme.name != output.name() {
        return Err(node.mistake(format!("the elements of {} are not integers", scope.scheme)));
    }
    Ok(output)
}

fn padding(variant: &Variant<'_>, scope: &Scope) -> Result<BTreeMap<Tensor, u64>, InputError> {
    let read = |entry: &Node<'_>| {
        let tensor = INPUTS.into_iter().find(|tensor| tensor.name() == entry.key);
        let tensor = tensor.ok_or_else(|| entry.unknown_key("input", INPUTS.map(Tensor::name)))?;
        Ok((tensor, scope.constant(entry, 0..=MAX_PADDING)? as u64))
    };
    variant.entries("padding")?.iter().map(read).collect()
}

fn bounds(
    variant: &Variant<'_>,
    key: &str,
    scope: &Scope,
    range: RangeInclusive<i64>,
) -> Result<BTreeMap<String, u64>, InputError> {
    let read = |entry: &Node<'_>| {
        let names: Vec<_> = constrainable().collect();
        if !names.contains(&entry.key) {
            return Err(entry.unknown_key("shape, offset or stride", names.iter().map(|n| &**n)));
        }
        Ok((entry.key.clone(), scope.constant(entry, range.clone())? as u64))
    };
    variant.entries(key)?.iter().map(read).collect()
}

/// The block stride, and each field's offset within it.
fn block_layout(variant: &Variant<'_>, scope: &Scope) -> Result<(usize, Vec<usize>), InputError> {
    let (fields, bytes) = (scope.scheme.fields, scope.scheme.block_bytes);
    let stride = match variant.get("block_stride") {
        Some(node) => scope.constant(node, bytes as i64..=MAX_BLOCK_STRIDE)?,
        None => bytes,
    };
    let mut offsets: Vec<_> = fields.iter().map(|field| field.offset).collect();
    let Some(moved) = variant.get("field_offsets") else { return Ok((stride, offsets)) };
    for entry in moved.entries()? {
        let index = bind::field(&entry, scope.scheme, &entry.key)?;
        offsets[index] = scope.constant(&entry, 0..=MAX_BLOCK_STRIDE)?;
        let end = offsets[index] + fields[index].size;
        if end > stride {
            return Err(entry
                .mistake(format!("`{}` would end at byte {end} of a block of {stride}", entry.key))
                .help("give the padded block's size in `block_stride`"));
        }
    }
    let mut placed: Vec<_> = offsets.iter().copied().zip(fields).collect();
    placed.sort_by_key(|&(offset, _)| offset);
    for [(offset, field), (next_offset, next)] in placed.array_windows() {
        if offset + field.size > *next_offset {
            return Err(moved
                .mistake(format!(
                    "`{}` and `{}` overlap at byte {next_offset}",
                    field.name, next.name
                ))
                .help("a field that is not listed stays where it is in a plain block"));
        }
    }
    Ok((stride, offsets))
}
