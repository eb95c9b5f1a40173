//! The keys that say how a kernel is called. With none of them it has the plain interface.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use qconform_reference::{Output, table_names};
use serde_json::json;
use toml::Value;

use super::keys::{self, Given, Key, entries, items};
use super::node::Node;
use super::schema::{
    any, boolean, formula, list, object, one_or_more, settings, table, text, words,
};
use super::scope::Scope;
use super::variant::Variant;
use super::{bind, scalars};
use crate::case::{DST, Holds, Var};
use crate::formula::{self, Formula};
use crate::input_error::InputError;
use crate::job::{Call, Grid};
use crate::op::{self, Op, Yields, activations};
use crate::source::Language;

const MAX_BLOCK_STRIDE: i64 = 4096;
const MAX_MULTIPLE: i64 = 1 << 20;
const MAX_PADDING: i64 = 1 << 24;

/// The default comes first.
const INITS: [&str; 2] = ["poison", "zero"];
const INDICES: [&str; 2] = ["i32", "i64"];
const PRECISIONS: [&str; 2] = ["f32", "f16"];
/// The keys that replace each other.
const GRIDS: [&str; 2] = ["threads", "groups"];

pub(super) const KEYS: &[Key<Call>] = &[
    // These two come before `bind`, whose items depend on them.
    Key {
        read: |given, call| {
            let scheme =
                given
                    .node
                    .choice("type of activations", &activations::schemes(), |scheme| scheme.name);
            scheme.map(|scheme| call.activations = scheme)
        },
        write: |call, _| {
            (call.activations != activations::schemes()[0]).then(|| call.activations.name.into())
        },
        matters_to: |op| op.holding(Holds::Activations).is_some(),
        ..Key::new("activations", "The type of x, of q, or of a quantiser's src", || {
            words(activations::schemes().map(|scheme| scheme.name))
        })
    },
    Key {
        read: |given, call| {
            is_second(given.node, INDICES).map(|is_wide| {
                call.index_bytes = if is_wide { size_of::<i64>() } else { size_of::<i32>() }
            })
        },
        write: |call, _| (call.index_bytes == size_of::<i64>()).then(|| INDICES[1].into()),
        matters_to: |op| op.specs().any(|spec| spec.holds.is_index()),
        ..Key::new("indices", "The type of ids", || words(INDICES))
    },
    Key {
        read: bind::named,
        write: |call, scheme| {
            entries(
                call.named
                    .iter()
                    .map(|(name, passed)| (name, bind::written_passed(passed, scheme))),
            )
        },
        ..Key::new(
            "buffers",
            "What the buffers hold that one step passes to another, by name",
            || table(text()),
        )
    },
    Key {
        read: |given, call| bind::read(given, call).map(|bind| call.bind = given.node.placed(bind)),
        write: |call, scheme| {
            items(call.bind.value.iter().map(|buffer| bind::written(buffer, scheme)))
        },
        ..Key::new("bind", "What each buffer holds, in binding order", || {
            let plain = op::operands()
                .map(|operand| operand.name)
                .chain(["params", "counts", "unused"])
                .map(str::to_owned);
            let usual = plain.chain(table_names().map(|name| format!("table:{name}")));
            list(one_or_more(json!({ "type": "string", "examples": usual.collect::<Vec<_>>() })))
        })
    },
    Key {
        read: |given, call| scalars::read(given).map(|set| call.set = set),
        write: |call, _| scalars::written(&call.set),
        ..Key::new("set", "Scalars by name, by \"@OFFSET\", or \"*\" for the rest", settings)
    },
    Key {
        read: |given, call| grid(given, call, Grid::Threads),
        write: |call, _| {
            if let Grid::Threads(sizes) = &call.grid.value { written(sizes) } else { None }
        },
        ..Key::new(GRIDS[0], "Invocations in each dimension", sizes_schema)
    },
    Key {
        read: |given, call| grid(given, call, Grid::Groups),
        write: |call, _| {
            if let Grid::Groups(sizes) = &call.grid.value { written(sizes) } else { None }
        },
        ..Key::new(GRIDS[1], "Workgroups in each dimension", sizes_schema)
    },
    Key {
        read: |given, call| sizes(given).map(|sizes| call.local = Some(given.node.placed(sizes))),
        write: |call, _| written(&call.local.as_ref()?.value),
        ..Key::new("local", "The local size in OpenCL, or the block size in CUDA", sizes_schema)
    },
    Key {
        read: output,
        write: |call, _| (call.output != Output::F32).then(|| call.output.name().into()),
        matters_to: |op| op.facts().yields != Yields::Bytes,
        ..Key::new("output", "The type of the result", || words(Output::ALL.map(Output::name)))
    },
    Key {
        read: |given, call| is_second(given.node, INITS).map(|is_zero| call.zeroed = is_zero),
        write: |call, _| call.zeroed.then(|| INITS[1].into()),
        ..Key::new("init", "What the output holds before a launch", || words(INITS))
    },
    Key {
        read: |given, call| {
            numbers(given, "input", inputs(), 0..=MAX_PADDING).map(|all| call.padding = all)
        },
        write: |call, _| written_numbers(&call.padding),
        ..Key::new("padding", "Zero bytes that the host promises behind an input", || {
            object(inputs().into_iter().map(|name| (name, formula())))
        })
    },
    Key {
        read: |given, call| {
            let range = given.scope.scheme.block_bytes as i64..=MAX_BLOCK_STRIDE;
            given.scope.constant(given.node, range).map(|bytes| call.block_stride = bytes)
        },
        write: |call, scheme| {
            (call.block_stride != scheme.block_bytes).then(|| (call.block_stride as i64).into())
        },
        ..Key::new("block_stride", "Bytes from one block to the next", formula)
    },
    // It comes after the stride, which its fields must fit.
    Key {
        read: field_offsets,
        write: |call, scheme| {
            let moved = scheme
                .fields
                .iter()
                .zip(&call.field_offsets)
                .filter(|(field, at)| field.offset != **at);
            entries(moved.map(|(field, &at)| (field.name, at as i64)))
        },
        ..Key::new("field_offsets", "Where fields lie in a padded block", || table(formula()))
    },
    Key {
        read: |given, call| bounds(given, 1..=MAX_MULTIPLE).map(|all| call.multiple = all),
        write: |call, _| written_numbers(&call.multiple),
        ..Key::new("multiple", "What shapes, offsets and strides are multiples of", bounds_schema)
    },
    Key {
        read: |given, call| bounds(given, 0..=i64::MAX).map(|all| call.maximum = all),
        write: |call, _| written_numbers(&call.maximum),
        ..Key::new("maximum", "The greatest shapes, offsets and strides", bounds_schema)
    },
    Key {
        read: |given, call| given.node.boolean().map(|can| call.broadcast = can),
        write: |call, _| (!call.broadcast).then(|| false.into()),
        matters_to: |op| op.specs().count() > 2,
        ..Key::new(
            "broadcast",
            "Whether batches can share row indices or weights, and experts their x",
            boolean,
        )
    },
    Key {
        read: |given, call| given.node.boolean().map(|can| call.permuted = can),
        write: |call, _| (!call.permuted).then(|| false.into()),
        ..Key::new("permuted", "Whether inputs can be permuted views", boolean)
    },
    Key {
        read: |given, call| {
            is_second(given.node, PRECISIONS).map(|is_f16| call.f16_precision = is_f16)
        },
        write: |call, _| call.f16_precision.then(|| PRECISIONS[1].into()),
        matters_to: |op| op.facts().yields != Yields::Bytes,
        ..Key::new("precision", "The type in which the kernel computes", || words(PRECISIONS))
    },
];

/// `None` is the plain interface.
pub(super) fn read(
    variant: &Variant<'_>,
    scope: &Scope,
    language: Option<Language>,
) -> Result<Option<Call>, InputError> {
    if scope.op == Op::DEFAULT
        && variant.step.is_none()
        && keys::first_given(KEYS, variant).is_none()
    {
        return Ok(None);
    }
    variant.get("bind").ok_or_else(|| variant.missing("bind", "[\"src\", \"dst\"]"))?;
    variant.one_of(&GRIDS)?.ok_or_else(|| variant.missing(GRIDS[0], "\"blocks\""))?;
    let mut call = Call::new(scope.scheme, None);
    keys::read(KEYS, variant, scope, language, &mut call)?;
    Ok(Some(call))
}

/// Every key that a variant has, and every entry that is about an operand, with whether the
/// operation has a use for it.
pub(super) fn uses<'a>(variant: &Variant<'a>, op: Op) -> Vec<(Node<'a>, bool)> {
    let keys =
        KEYS.iter().filter_map(|key| Some((variant.get(key.name)?.clone(), (key.matters_to)(op))));
    let tables = ["padding", "multiple", "maximum"]
        .into_iter()
        .filter_map(|key| variant.get(key)?.entries().ok());
    let entries = tables.flatten().filter_map(|entry| {
        let operand = op::operand(entry.key.split('.').next()?)?;
        Some((entry, op.spec(operand).is_some()))
    });
    keys.chain(entries).collect()
}

/// A variant's `groups` replaces `threads` of the top level, and the other way round.
fn grid(
    given: &Given<'_>,
    call: &mut Call,
    kind: fn(Vec<Formula>) -> Grid,
) -> Result<(), InputError> {
    if given.variant.one_of(&GRIDS)?.is_some_and(|chosen| chosen.key == given.node.key) {
        call.grid = given.node.placed(kind(sizes(given)?));
    }
    Ok(())
}

fn sizes(&Given { node, scope, .. }: &Given<'_>) -> Result<Vec<Formula>, InputError> {
    let items = node.items();
    if !(1..=3).contains(&items.len()) {
        let (key, given) = (&node.key, items.len());
        return Err(node.error(format!("`{key}` takes one to three formulas, not {given}")));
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

fn written(sizes: &[Formula]) -> Option<Value> {
    items(sizes.iter().map(Formula::to_string))
}

fn sizes_schema() -> serde_json::Value {
    any([formula(), json!({ "type": "array", "items": formula(), "minItems": 1, "maxItems": 3 })])
}

fn is_second(node: &Node<'_>, words: [&'static str; 2]) -> Result<bool, InputError> {
    Ok(node.choice(&node.key, &words, |word| word)? == words[1])
}

fn output(&Given { node, scope, .. }: &Given<'_>, call: &mut Call) -> Result<(), InputError> {
    call.output = node.choice("output type", &Output::ALL, Output::name)?;
    if call.output == Output::I32 && scope.scheme.name != Output::I32.name() {
        return Err(node.error(format!("the elements of {} are not integers", scope.scheme)));
    }
    Ok(())
}

fn inputs() -> Vec<String> {
    op::operands().filter(|operand| *operand != DST).map(|operand| operand.to_string()).collect()
}

/// The variables that `multiple` and `maximum` can constrain: those that change from launch to launch.
fn constrainable() -> Vec<String> {
    let fixed = [Var::BlockLen, Var::BlockBytes, Var::Tag, Var::Subgroup, Var::Scale];
    formula::variables().filter(|var| !fixed.contains(var)).map(|var| var.to_string()).collect()
}

fn bounds(
    given: &Given<'_>,
    range: RangeInclusive<i64>,
) -> Result<BTreeMap<String, u64>, InputError> {
    numbers(given, "shape, offset or stride", constrainable(), range)
}

fn bounds_schema() -> serde_json::Value {
    let mut table = table(any([formula(), table(formula())]));
    let operands = op::operands().map(|operand| operand.to_string());
    table["propertyNames"] = words(constrainable().into_iter().chain(operands));
    table
}

/// A table from some of `names`, each of which is a `what`, to constants.
fn numbers(
    given: &Given<'_>,
    what: &str,
    names: Vec<String>,
    range: RangeInclusive<i64>,
) -> Result<BTreeMap<String, u64>, InputError> {
    let read = |entry: &Node<'_>| {
        if !names.contains(&entry.key) {
            return Err(entry.unknown_key(what, names.iter().map(String::as_str)));
        }
        Ok((entry.key.clone(), given.scope.constant(entry, range.clone())? as u64))
    };
    given.node.entries()?.iter().map(read).collect()
}

fn written_numbers(numbers: &BTreeMap<String, u64>) -> Option<Value> {
    entries(numbers.iter().map(|(name, &number)| (name, number as i64)))
}

fn field_offsets(
    &Given { node: moved, scope, .. }: &Given<'_>,
    call: &mut Call,
) -> Result<(), InputError> {
    let (fields, stride, offsets) =
        (scope.scheme.fields, call.block_stride, &mut call.field_offsets);
    for entry in moved.entries()? {
        let index = bind::field(&entry, scope.scheme, &entry.key)?;
        offsets[index] = scope.constant(&entry, 0..=MAX_BLOCK_STRIDE)?;
        let end = offsets[index] + fields[index].size;
        if end > stride {
            return Err(entry
                .error(format!("`{}` would end at byte {end} of a block of {stride}", entry.key))
                .help("give the padded block's size in `block_stride`"));
        }
    }
    let mut placed: Vec<_> = offsets.iter().copied().zip(fields).collect();
    placed.sort_by_key(|&(offset, _)| offset);
    for [(offset, field), (next_offset, next)] in placed.array_windows() {
        if offset + field.size > *next_offset {
            return Err(moved
                .error(format!(
                    "`{}` and `{}` overlap at byte {next_offset}",
                    field.name, next.name
                ))
                .help("a field that is not listed stays where it is in a plain block"));
        }
    }
    Ok(())
}
