//! Reads `bind`, and checks that it holds what the operation needs.

use qconform_reference::{Field, Role, Scheme, table_names};

use super::node::Node;
use super::scope::Scope;
use crate::backend::Backend;
use crate::formula::Formula;
use crate::input_error::{InputError, advice};
use crate::job::{Item, Op, Reorder, Tensor};

const MAX_ITEMS: usize = 64;
const MAX_TILE_ROWS: usize = 4096;
const WORDS: [&str; 10] =
    ["src", "dst", "x", "ids", "params", "scales", "mins", "unused", "table:NAME", "local:BYTES"];

pub(super) fn read(
    bind: &Node<'_>,
    scope: &Scope,
    backend: Backend,
) -> Result<Vec<Vec<Item>>, InputError> {
    if !bind.value().is_array() {
        return Err(bind.expected("a list with one item for each binding"));
    }
    let (mut buffers, mut all) = (Vec::new(), Vec::new());
    for buffer in bind.items() {
        let (nodes, first) = (buffer.items(), all.len());
        if nodes.is_empty() {
            return Err(buffer.mistake("this buffer holds nothing").help("write \"unused\""));
        }
        for node in &nodes {
            if all.len() == MAX_ITEMS {
                return Err(node.mistake(format!("`bind` may have at most {MAX_ITEMS} items")));
            }
            let item = item(node, scope)?;
            let problem = misfit(&item, scope.op, backend)
                .or_else(|| misplaced(&item, &all[first..], nodes.len()))
                .or_else(|| repeated(&item, &all, nodes.len()));
            if let Some(problem) = problem {
                return Err(node.mistake(format!("`{}` {problem}", node.text()?)));
            }
            all.push(item);
        }
        buffers.push(all[first..].to_vec());
    }
    match lacking(&all, scope) {
        Some(what) => {
            let (op, scheme) = (scope.op.name(), scope.scheme);
            Err(bind.mistake(format!("`bind` has no {what}, which `{op}` of {scheme} needs")))
        }
        None => Ok(buffers),
    }
}

/// The index of the scheme's field `name`.
pub(super) fn field(node: &Node<'_>, scheme: &Scheme, name: &str) -> Result<usize, InputError> {
    scheme.fields.iter().position(|field| field.name == name).ok_or_else(|| {
        let names: Vec<_> = scheme.fields.iter().map(|field| field.name).collect();
        node.mistake(format!("{scheme} has no field `{name}`"))
            .help(format!("its fields are: {}", names.join(", ")))
    })
}

fn item(node: &Node<'_>, scope: &Scope) -> Result<Item, InputError> {
    let text = scope.fill(node)?;
    let mut parts = text.split('|').map(str::trim);
    let head = parts.next().unwrap_or_default();
    let steps: Vec<_> = parts.collect();

    if let Some((tensor @ ("src" | "dst"), name)) = head.split_once('.') {
        let of = if tensor == "src" { Tensor::Src } else { Tensor::Dst };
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
            let bytes = Formula::parse(bytes).map_err(|error| node.formula_mistake(error, None))?;
            scope.check(node, &bytes)?;
            Item::Local(bytes)
        }
        _ => {
            let tensor = Tensor::ALL.into_iter().find(|tensor| tensor.name() == head);
            Item::Tensor(tensor.ok_or_else(|| node.unknown("binding", head, WORDS))?)
        }
    };
    if !steps.is_empty() {
        return Err(node.mistake("only a plane, such as `src.qs`, can be reordered"));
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
            return Err(node.mistake(format!("cannot read the step `{step}`")).help(help));
        }
    };
    if !field.size.is_multiple_of(bytes) {
        let (name, size) = (field.name, field.size);
        return Err(node.mistake(format!("{bytes} does not divide the {size} bytes of `{name}`")));
    }
    Ok(reorder)
}

fn per(node: &Node<'_>, steps: &[&str], scope: &Scope) -> Result<usize, InputError> {
    // Outside `scales` the item is refused for what it is, whatever its steps.
    let Some(group) = scope.scheme.group_len().filter(|_| scope.op == Op::Scales) else {
        return Ok(1);
    };
    let Some((step, more)) = steps.split_first() else { return Ok(group) };
    match words(step) {
        ("per", numbers) if more.is_empty() && numbers.len() == 1 => {
            let per = numbers[0];
            let scheme = scope.scheme;
            let message = format!("{per} does not divide {scheme}'s group of {group} elements");
            if group.is_multiple_of(per) { Ok(per) } else { Err(node.mistake(message)) }
        }
        _ => Err(node.mistake(format!("expected one step, such as `| per {group}`"))),
    }
}

/// Why the item has no place in this job.
fn misfit(item: &Item, op: Op, backend: Backend) -> Option<String> {
    let fits = match item {
        Item::Tensor(Tensor::Dst) => op != Op::Scales,
        Item::Tensor(tensor) => op.has(*tensor),
        Item::Plane { of, .. } => *of == Tensor::Src || op == Op::Repack,
        Item::Scales { .. } | Item::Mins { .. } => op == Op::Scales,
        Item::Local(_) if backend != Backend::Opencl => return Some("is for OpenCL only".into()),
        Item::Table(_) | Item::Params | Item::Unused | Item::Local(_) => true,
    };
    (!fits).then(|| format!("has no place in `{}`; is `op` right?", op.name()))
}

/// Why the item cannot follow `before` in a buffer of `count` items.
fn misplaced(item: &Item, before: &[Item], count: usize) -> Option<String> {
    let problem = match item {
        Item::Tensor(_) => return None,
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
        (Item::Plane { of: Tensor::Dst, field: a, .. }, Item::Plane { of, field: b, .. }) => {
            *of == Tensor::Dst && a == b
        }
        (Item::Tensor(Tensor::Dst), Item::Plane { of, .. })
        | (Item::Plane { of, .. }, Item::Tensor(Tensor::Dst)) => *of == Tensor::Dst,
        (Item::Tensor(a), Item::Tensor(b)) => a == b && (*a == Tensor::Dst || count > 1),
        (Item::Scales { .. }, Item::Scales { .. }) | (Item::Mins { .. }, Item::Mins { .. }) => true,
        _ => false,
    };
    earlier.iter().any(clashes).then(|| "is bound already".to_owned())
}

/// What the operation needs and `items` does not hold.
fn lacking(items: &[Item], scope: &Scope) -> Option<String> {
    let Scope { op, scheme, .. } = *scope;
    let is_whole = |tensor| items.contains(&Item::Tensor(tensor));
    let planes = |tensor| {
        items.iter().filter_map(move |item| match item {
            Item::Plane { of, field, .. } if *of == tensor => Some(*field),
            _ => None,
        })
    };
    let needed = |index: usize| match op {
        Op::Scales => holds(scheme, index, |role| matches!(role, Role::Scale(_) | Role::SubScale)),
        Op::Repack if is_whole(Tensor::Dst) || planes(Tensor::Dst).any(|f| f == index) => true,
        _ => holds(scheme, index, |role| *role != Role::Derived),
    };
    for tensor in Tensor::ALL.into_iter().filter(|&tensor| op.has(tensor) && !is_whole(tensor)) {
        let name = tensor.name();
        if (op, tensor) == (Op::Scales, Tensor::Dst) {
            let is_result = |item: &Item| matches!(item, Item::Scales { .. } | Item::Mins { .. });
            if !items.iter().any(is_result) {
                return Some("`scales`".to_owned());
            }
        } else if planes(tensor).next().is_none() {
            return Some(format!("`{name}`"));
        } else if let Some(field) =
            (0..scheme.fields.len()).find(|&f| needed(f) && planes(tensor).all(|plane| plane != f))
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
