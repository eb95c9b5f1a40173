//! Reads `bind`, and checks that it holds what the operation needs.

use qconform_reference::{Field, Role, Scheme, table_names};

use super::keys::Given;
use super::node::Node;
use super::scope::Scope;
use crate::backend::Backend;
use crate::case::{DST, Holds, SRC};
use crate::formula::Formula;
use crate::input_error::{InputError, advice};
use crate::job::{Item, Reorder};
use crate::op::{self, Op, Yields};

const MAX_ITEMS: usize = 64;
const MAX_TILE_ROWS: usize = 4096;
/// What an item can be, besides an operand.
const WORDS: [&str; 6] = ["params", "scales", "mins", "unused", "table:NAME", "local:BYTES"];

pub(super) fn read(
    &Given { node: bind, scope, language, .. }: &Given<'_>,
) -> Result<Vec<Vec<Item>>, InputError> {
    let takes_pointers =
        language.is_some_and(|language| Backend::of(language).properties().takes_pointers);
    if !bind.value().is_array() {
        return Err(bind.expected("a list with one item for each binding"));
    }
    let (mut buffers, mut all) = (Vec::new(), Vec::new());
    for buffer in bind.items() {
        let (nodes, first) = (buffer.items(), all.len());
        if nodes.is_empty() {
            return Err(buffer.error("this buffer holds nothing").help("write \"unused\""));
        }
        for node in &nodes {
            if all.len() == MAX_ITEMS {
                return Err(node.error(format!("`bind` may have at most {MAX_ITEMS} items")));
            }
            let item = item(node, scope)?;
            let problem = misfit(&item, scope.op, takes_pointers)
                .or_else(|| misplaced(&item, &all[first..], nodes.len()))
                .or_else(|| repeated(&item, &all, nodes.len()));
            if let Some(problem) = problem {
                return Err(node.error(format!("`{}` {problem}", node.text()?)));
            }
            all.push(item);
        }
        buffers.push(all[first..].to_vec());
    }
    match lacking(&all, scope) {
        Some(what) => {
            let (op, scheme) = (scope.op.name(), scope.scheme);
            Err(bind.error(format!("`bind` has no {what}, which `{op}` of {scheme} needs")))
        }
        None => Ok(buffers),
    }
}

/// One buffer's items, as `bind` has them.
pub(super) fn written(buffer: &[Item], scheme: &Scheme) -> toml::Value {
    let text = |item: &Item| {
        let label = item.label(scheme);
        match item {
            Item::Plane { steps, .. } => steps.iter().fold(label, |text, step| match step {
                Reorder::Unshuffle { bits, run } => format!("{text} | unshuffle {bits} {run}"),
                Reorder::Transpose { unit, tile: None } => format!("{text} | transpose {unit}"),
                Reorder::Transpose { unit, tile: Some(rows) } => {
                    format!("{text} | transpose {unit} {rows}")
                }
            }),
            Item::Scales { per } | Item::Mins { per } => format!("{label} | per {per}"),
            Item::Local(bytes) => format!("{label}:{bytes}"),
            Item::Operand(_) | Item::Table(_) | Item::Params | Item::Unused => label,
        }
    };
    match buffer {
        [only] => text(only).into(),
        _ => Vec::from_iter(buffer.iter().map(text)).into(),
    }
}

/// The index of the scheme's field `name`.
pub(super) fn field(node: &Node<'_>, scheme: &Scheme, name: &str) -> Result<usize, InputError> {
    scheme.fields.iter().position(|field| field.name == name).ok_or_else(|| {
        let names: Vec<_> = scheme.fields.iter().map(|field| field.name).collect();
        node.error(format!("{scheme} has no field `{name}`"))
            .help(format!("its fields are: {}", names.join(", ")))
    })
}

fn item(node: &Node<'_>, scope: &Scope) -> Result<Item, InputError> {
    let text = scope.fill(node)?;
    let mut parts = text.split('|').map(str::trim);
    let head = parts.next().unwrap_or_default();
    let steps: Vec<_> = parts.collect();

    if let Some((operand @ ("src" | "dst"), name)) = head.split_once('.') {
        let of = if operand == "src" { SRC } else { DST };
        let field = field(node, scope.scheme, name)?;
        let steps = steps.iter().map(|step| reorder(node, step, &scope.scheme.fields[field]));
        return Ok(Item::Plane { of, field, steps: steps.collect::<Result<_, _>>()? });
    }
    let item = match head.split_once(':').map_or((head, None), |(a, b)| (a, Some(b.trim()))) {
        ("scales", None) => return Ok(Item::Scales { per: per(node, &steps, scope)? }),
        ("mins", None) => return Ok(Item::Mins { per: per(node, &steps, scope)? }),
        ("params", None) => Item::Params,
        ("unused", None) => Item::Unused,
        ("table", Some(name)) if table_names().any(|table| table == name) => {
            Item::Table(name.to_owned())
        }
        ("table", Some(name)) => return Err(node.unknown("table", name, table_names())),
        ("local", Some(bytes)) => {
            let bytes = Formula::parse(bytes).map_err(|error| node.formula_error(error, None))?;
            scope.check(node, &bytes)?;
            Item::Local(bytes)
        }
        _ => {
            let words = op::operands().map(|operand| operand.name).chain(WORDS);
            Item::Operand(op::operand(head).ok_or_else(|| node.unknown("binding", head, words))?)
        }
    };
    if !steps.is_empty() {
        return Err(node.error("only a plane, such as `src.qs`, can be reordered"));
    }
    Ok(item)
}

/// A step's word and its numbers. It has no numbers if any is not a positive integer.
fn words(step: &str) -> (&str, Vec<usize>) {
    let mut words = step.split_whitespace();
    let name = words.next().unwrap_or_default();
    let numbers: Option<_> = words.map(|word| word.parse().ok().filter(|n| *n > 0)).collect();
    (name, numbers.unwrap_or_default())
}

fn reorder(node: &Node<'_>, step: &str, field: &Field) -> Result<Reorder, InputError> {
    let (name, numbers) = words(step);
    let (reorder, bytes) = match (name, &numbers[..]) {
        ("unshuffle", &[bits @ (1 | 2 | 4), run]) => (Reorder::Unshuffle { bits, run }, run),
        ("transpose", &[unit]) => (Reorder::Transpose { unit, tile: None }, unit),
        ("transpose", &[unit, rows @ ..=MAX_TILE_ROWS]) => {
            (Reorder::Transpose { unit, tile: Some(rows) }, unit)
        }
        _ => {
            let help = match name {
                "unshuffle" => "expected `unshuffle BITS RUN`, with 1, 2 or 4 bits".to_owned(),
                "transpose" => {
                    format!("expected `transpose BYTES [ROWS]`, with up to {MAX_TILE_ROWS} rows")
                }
                _ => advice(name, ["unshuffle", "transpose"]),
            };
            return Err(node.error(format!("cannot read the step `{step}`")).help(help));
        }
    };
    if !field.size.is_multiple_of(bytes) {
        let (name, size) = (field.name, field.size);
        return Err(node.error(format!("{bytes} does not divide the {size} bytes of `{name}`")));
    }
    Ok(reorder)
}

fn per(node: &Node<'_>, steps: &[&str], scope: &Scope) -> Result<usize, InputError> {
    // Where results are not groups, the item is refused for what it is, whatever its steps.
    let Some(group) =
        scope.scheme.group_len().filter(|_| scope.op.facts().yields == Yields::Groups)
    else {
        return Ok(1);
    };
    let Some((step, more)) = steps.split_first() else { return Ok(group) };
    match words(step) {
        ("per", numbers) if more.is_empty() && numbers.len() == 1 => {
            let per = numbers[0];
            let scheme = scope.scheme;
            let message = format!("{per} does not divide {scheme}'s group of {group} elements");
            if group.is_multiple_of(per) { Ok(per) } else { Err(node.error(message)) }
        }
        _ => Err(node.error(format!("expected one step, such as `| per {group}`"))),
    }
}

/// Why the item has no place in this job.
fn misfit(item: &Item, op: Op, takes_pointers: bool) -> Option<String> {
    let yields_groups = op.facts().yields == Yields::Groups;
    let fits = match item {
        Item::Operand(DST) => !yields_groups,
        Item::Operand(operand) => op.spec(*operand).is_some(),
        Item::Plane { of, .. } => op.spec(*of).is_some_and(|spec| spec.holds == Holds::Blocks),
        Item::Scales { .. } | Item::Mins { .. } => yields_groups,
        Item::Local(_) if !takes_pointers => return Some("is for OpenCL only".into()),
        Item::Table(_) | Item::Params | Item::Unused | Item::Local(_) => true,
    };
    (!fits).then(|| format!("has no place in `{}`; is `op` right?", op.name()))
}

/// Why the item cannot follow `before` in a buffer of `count` items.
fn misplaced(item: &Item, before: &[Item], count: usize) -> Option<String> {
    let problem = match item {
        Item::Operand(_) => return None,
        Item::Params | Item::Unused | Item::Local(_) if count > 1 => "needs a buffer to itself",
        Item::Table(_) if before.iter().all(|item| matches!(item, Item::Table(_))) => return None,
        _ if before.is_empty() => return None,
        _ => "must come first in its buffer, since no variable holds its offset",
    };
    Some(problem.to_owned())
}

/// An input may be bound again, in a buffer of its own. A result has one home.
fn repeated(item: &Item, earlier: &[Item], count: usize) -> Option<String> {
    let clashes = |other: &Item| match (item, other) {
        (Item::Plane { of: DST, field: a, .. }, Item::Plane { of, field: b, .. }) => {
            *of == DST && a == b
        }
        (Item::Operand(DST), Item::Plane { of, .. })
        | (Item::Plane { of, .. }, Item::Operand(DST)) => *of == DST,
        (Item::Operand(a), Item::Operand(b)) => a == b && (*a == DST || count > 1),
        (Item::Scales { .. }, Item::Scales { .. }) | (Item::Mins { .. }, Item::Mins { .. }) => true,
        _ => false,
    };
    earlier.iter().any(clashes).then(|| "is bound already".to_owned())
}

/// What the operation needs and `items` does not hold.
fn lacking(items: &[Item], scope: &Scope) -> Option<String> {
    let Scope { op, scheme, .. } = *scope;
    let is_whole = |operand| items.contains(&Item::Operand(operand));
    let planes = |operand| {
        items.iter().filter_map(move |item| match item {
            Item::Plane { of, field, .. } if *of == operand => Some(*field),
            _ => None,
        })
    };
    let needed = |index: usize| match op.facts().yields {
        Yields::Groups => {
            holds(scheme, index, |role| matches!(role, Role::Scale(_) | Role::SubScale))
        }
        Yields::Bytes if is_whole(DST) || planes(DST).any(|f| f == index) => true,
        _ => holds(scheme, index, |role| *role != Role::Derived),
    };
    for operand in
        op.facts().operands.iter().map(|spec| spec.operand).filter(|&operand| !is_whole(operand))
    {
        let name = operand.name;
        if (op.facts().yields, operand) == (Yields::Groups, DST) {
            let is_result = |item: &Item| matches!(item, Item::Scales { .. } | Item::Mins { .. });
            if !items.iter().any(is_result) {
                return Some("`scales`".to_owned());
            }
        } else if planes(operand).next().is_none() {
            return Some(format!("`{name}`"));
        } else if let Some(field) =
            (0..scheme.fields.len()).find(|&f| needed(f) && planes(operand).all(|plane| plane != f))
        {
            return Some(format!("`{name}.{}`", scheme.fields[field].name));
        }
    }
    None
}

/// Whether a field holds a bit of any value with such a role.
fn holds(scheme: &Scheme, field: usize, role: fn(&Role) -> bool) -> bool {
    let bytes = scheme.fields[field].bytes();
    let values = scheme.values().iter().filter(|value| role(&value.role));
    values.flat_map(|value| &value.bits).any(|bits| bytes.contains(&(bits.start / 8)))
}
