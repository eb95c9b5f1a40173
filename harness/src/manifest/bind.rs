//! Reads `bind`, and checks that it holds what the operation needs.

use std::collections::BTreeMap;

use qconform_reference::{Field, Role, ScaleFormat, Scheme, table_names};

use super::keys::Given;
use super::node::Node;
use super::scope::Scope;
use crate::backend::Backend;
use crate::case::{DST, Holds, Operand, SRC};
use crate::formula::Formula;
use crate::input_error::{InputError, advice};
use crate::job::{Call, Form, Item, Job, Passed, Reorder};
use crate::op::{self, Op, Yields, activations};
use crate::source;

const MAX_ITEMS: usize = 64;
const MAX_TILE_ROWS: usize = 4096;
const MAX_GROUP: usize = 64;

/// What an item can be, besides an operand.
const WORDS: [&str; 7] =
    ["params", "scales", "mins", "counts", "unused", "table:NAME", "local:BYTES"];

/// `call` has its activations and its named buffers already.
pub(super) fn read(
    &Given { node: bind, scope, language, .. }: &Given<'_>,
    call: &Call,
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
            let item = item(node, &scope.fill(node)?, scope, call.activations, &call.named)?;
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
    Ok(buffers)
}

/// Refuses a job whose steps together lack something that its operation needs.
pub(super) fn check_complete(job: &Job) -> Result<(), InputError> {
    let Some(call) = &job.call else { return Ok(()) };
    let items: Vec<_> =
        job.calls().flat_map(|call| call.bind.value.iter().flatten().cloned()).collect();
    let Some(what) = lacking(&items, job.op, job.scheme) else { return Ok(()) };
    let message =
        format!("`bind` has no {what}, which `{}` of {} needs", job.op.name(), job.scheme);
    Err(InputError::new(message, call.bind.place.as_ref()))
}

/// Reads `buffers`.
pub(super) fn named(
    &Given { node, scope, .. }: &Given<'_>,
    call: &mut Call,
) -> Result<(), InputError> {
    for entry in node.entries()? {
        let name = &entry.key;
        let is_taken =
            scope.op.specs().any(|spec| spec.operand.name == name) || WORDS.contains(&&**name);
        if is_taken || name.is_empty() || source::leading_name(name) != name {
            let help = "expected letters, digits and `_`, and no word that `bind` has already";
            return Err(entry.key_error(format!("a buffer cannot be called `{name}`")).help(help));
        }
        call.named.insert(name.clone(), passed(&entry, scope, call.activations)?);
    }
    Ok(())
}

fn passed(node: &Node<'_>, scope: &Scope, usual: &'static Scheme) -> Result<Passed, InputError> {
    let text = scope.fill(node)?;
    match text.split_once(':').map(|(word, count)| (word.trim(), count)) {
        Some(("parts", count)) if scope.op.facts().yields == Yields::Sums => {
            return formula(node, count, scope).map(Passed::Parts);
        }
        Some((word @ ("bytes" | "zeros"), count)) => {
            return Ok(Passed::Bytes {
                count: formula(node, count, scope)?,
                is_zeroed: word == "zeros",
            });
        }
        _ => {}
    }
    if !scope.op.decodes() {
        let help = "expected `bytes:COUNT` or `zeros:COUNT`";
        return Err(node
            .error(format!("a named buffer of `{}` cannot hold `{text}`", scope.op.name()))
            .help(help));
    }
    // A scheme's name stands for the activations in that scheme.
    let (head, rest) = text.split_at(text.find(['.', '|', ' ']).unwrap_or(text.len()));
    let scheme =
        activations::schemes().into_iter().find(|scheme| scheme.name.eq_ignore_ascii_case(head));
    let (text, scheme) = match scheme.zip(scope.op.holding(Holds::Activations)) {
        Some((scheme, x)) => (format!("{x}{rest}"), scheme),
        None => (text.clone(), usual),
    };
    let refused = || {
        node.error(format!("a named buffer cannot hold `{}`", head.trim())).help(
            "expected `src` or one of its planes, a scheme of activations such as `q8_1`, `counts`, \
             `parts:COUNT`, `bytes:COUNT` or `zeros:COUNT`",
        )
    };
    let word = head.trim();
    if !(word == "counts" || op::operand(word).is_some() || Scheme::named(word).is_some()) {
        return Err(refused());
    }
    let input = match item(node, &text, scope, scheme, &BTreeMap::new())? {
        Item::Operand(of) if scope.op.holding(Holds::Activations) == Some(of) => {
            Item::Activations { of, scheme, form: Form::Groups(1) }
        }
        input @ (Item::Operand(SRC)
        | Item::Plane { of: SRC, .. }
        | Item::Activations { .. }
        | Item::Counts) => input,
        _ => return Err(refused()),
    };
    match misfit(&input, scope.op, false) {
        Some(problem) => Err(node.error(format!("`{word}` {problem}"))),
        None => Ok(Passed::Input(input)),
    }
}

fn formula(node: &Node<'_>, text: &str, scope: &Scope) -> Result<Formula, InputError> {
    let formula = Formula::parse(text.trim()).map_err(|error| node.formula_error(error, None))?;
    scope.check(node, &formula)?;
    Ok(formula)
}

/// One buffer's items, as `bind` has them.
pub(super) fn written(buffer: &[Item], scheme: &Scheme) -> toml::Value {
    match buffer {
        [only] => text(only, scheme).into(),
        _ => Vec::from_iter(buffer.iter().map(|item| text(item, scheme))).into(),
    }
}

/// What a named buffer holds, as `buffers` has it.
pub(super) fn written_passed(passed: &Passed, scheme: &Scheme) -> String {
    match passed {
        Passed::Input(input @ Item::Activations { of, scheme: own, .. }) => {
            text(input, scheme).replacen(of.name, own.name, 1)
        }
        Passed::Input(input) => text(input, scheme),
        Passed::Parts(count) => format!("parts:{count}"),
        Passed::Bytes { count, is_zeroed } => {
            format!("{}:{count}", if *is_zeroed { "zeros" } else { "bytes" })
        }
    }
}

fn text(item: &Item, scheme: &Scheme) -> String {
    let label = item.label(scheme);
    if let Some((_, steps)) = item.plane(scheme) {
        return steps.iter().fold(label, |text, step| match step {
            Reorder::Widen => format!("{text} | f32"),
            Reorder::Unshuffle { bits, run } => format!("{text} | unshuffle {bits} {run}"),
            Reorder::Transpose { unit, tile: None } => format!("{text} | transpose {unit}"),
            Reorder::Transpose { unit, tile: Some(rows) } => {
                format!("{text} | transpose {unit} {rows}")
            }
        });
    }
    match item {
        Item::Scales { per } | Item::Mins { per } => format!("{label} | per {per}"),
        Item::Activations { form: Form::Groups(blocks @ 2..), .. } => {
            format!("{label} | group {blocks}")
        }
        Item::Local(bytes) => format!("{label}:{bytes}"),
        _ => label,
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

/// `text` is the node's, with its placeholders filled in. `x` is the scheme of the activations.
fn item(
    node: &Node<'_>,
    text: &str,
    scope: &Scope,
    x: &'static Scheme,
    named: &BTreeMap<String, Passed>,
) -> Result<Item, InputError> {
    let mut parts = text.split('|').map(str::trim);
    let head = parts.next().unwrap_or_default();
    let steps: Vec<_> = parts.collect();
    let activations = scope.op.holding(Holds::Activations);
    let (operand, name) =
        head.split_once('.').map_or((head, None), |(operand, name)| (operand, Some(name)));
    match (op::operand(operand), name) {
        (Some(of), Some(name)) if scope.op.holding(Holds::Values) == Some(of) => {
            let (field, steps) = plane(node, scope.values, name, &steps)?;
            if steps.iter().any(|step| matches!(step, Reorder::Transpose { .. })) {
                return Err(node.error(format!("a plane of `{of}` cannot be transposed")));
            }
            return Ok(Item::Activations {
                of,
                scheme: scope.values,
                form: Form::Plane { field, steps },
            });
        }
        // A quantiser makes the blocks that a product takes in groups.
        (Some(DST), None) if !steps.is_empty() && activations == Some(scope.op.source()) => {
            let blocks = group(node, scope.scheme, &steps)?;
            return Ok(Item::Activations {
                of: DST,
                scheme: scope.scheme,
                form: Form::Groups(blocks),
            });
        }
        (Some(of), Some(name)) if [SRC, DST, scope.op.source()].contains(&of) => {
            let (field, steps) = plane(node, scope.scheme, name, &steps)?;
            if of == DST && steps.contains(&Reorder::Widen) {
                return Err(node.error("only an input can be widened"));
            }
            return Ok(Item::Plane { of, field, steps });
        }
        (Some(of), Some(name)) if activations == Some(of) => {
            let (field, steps) = plane(node, x, name, &steps)?;
            return Ok(Item::Activations { of, scheme: x, form: Form::Plane { field, steps } });
        }
        (Some(of), None) if activations == Some(of) && !steps.is_empty() => {
            return Ok(Item::Activations {
                of,
                scheme: x,
                form: Form::Groups(group(node, x, &steps)?),
            });
        }
        _ => {}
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
        ("counts", None) => Item::Counts,
        ("local", Some(bytes)) => Item::Local(formula(node, bytes, scope)?),
        (name, None) if named.contains_key(name) => {
            Item::Named { name: name.to_owned(), holds: Box::new(named[name].clone()) }
        }
        _ => {
            let words = op::operands()
                .map(|operand| operand.name)
                .chain(WORDS)
                .chain(named.keys().map(String::as_str));
            Item::Operand(op::operand(head).ok_or_else(|| node.unknown("binding", head, words))?)
        }
    };
    if !steps.is_empty() {
        return Err(node.error("only a plane, such as `src.qs`, can be reordered"));
    }
    Ok(item)
}

/// The field of a plane, and its steps.
fn plane(
    node: &Node<'_>,
    scheme: &Scheme,
    name: &str,
    steps: &[&str],
) -> Result<(usize, Vec<Reorder>), InputError> {
    let index = field(node, scheme, name)?;
    let mut field = scheme.fields[index];
    let mut read = Vec::new();
    for step in steps {
        if !step.eq_ignore_ascii_case("f32") {
            read.push(reorder(node, step, &field)?);
            continue;
        }
        let is_f16 = |role: &Role| matches!(role, Role::Scale(ScaleFormat::F16) | Role::Derived);
        if !read.is_empty() || field.size != size_of::<u16>() || !holds(scheme, index, is_f16) {
            return Err(node.error("`f32` can only be the first step of a plane that holds an f16"));
        }
        field.size = size_of::<f32>();
        read.push(Reorder::Widen);
    }
    Ok((index, read))
}

fn group(node: &Node<'_>, scheme: &Scheme, steps: &[&str]) -> Result<usize, InputError> {
    if !scheme.is_quantised() {
        let help = format!(
            "give `activations` a scheme of blocks, or reorder the plane `x.{}`",
            scheme.fields[0].name
        );
        return Err(node.error(format!("{scheme} has no blocks to group")).help(help));
    }
    match Vec::from_iter(steps.iter().map(|step| words(step))).as_slice() {
        [("group", numbers)] if matches!(numbers[..], [..=MAX_GROUP]) => Ok(numbers[0]),
        _ => Err(node.error(format!(
            "expected one step, such as `| group 4`, with up to {MAX_GROUP} blocks"
        ))),
    }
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
                _ => advice(name, ["unshuffle", "transpose", "f32"]),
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
        Item::Counts => op.holding(Holds::Experts).is_some(),
        Item::Local(_) if !takes_pointers => return Some("is for OpenCL and CUDA only".into()),
        Item::Activations { .. }
        | Item::Named { .. }
        | Item::Table(_)
        | Item::Params
        | Item::Unused
        | Item::Local(_) => true,
    };
    (!fits).then(|| format!("has no place in `{}`; is `op` right?", op.name()))
}

/// Why the item cannot follow `before` in a buffer of `count` items.
fn misplaced(item: &Item, before: &[Item], count: usize) -> Option<String> {
    let problem = match item {
        Item::Operand(_) => return None,
        Item::Params | Item::Unused | Item::Local(_) | Item::Named { .. } | Item::Counts
            if count > 1 =>
        {
            "needs a buffer to itself"
        }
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
        _ if item.operand() == Some(DST)
            && other.operand() == Some(DST)
            && [item, other]
                .iter()
                .any(|item| matches!(item, Item::Operand(_) | Item::Activations { .. })) =>
        {
            true
        }
        (Item::Operand(a), Item::Operand(b)) => a == b && count > 1,
        (Item::Named { .. }, _) => item == other,
        (Item::Scales { .. }, Item::Scales { .. }) | (Item::Mins { .. }, Item::Mins { .. }) => true,
        _ => false,
    };
    earlier.iter().any(clashes).then(|| "is bound already".to_owned())
}

/// What the operation needs and `items` does not hold.
fn lacking(items: &[Item], op: Op, scheme: &Scheme) -> Option<String> {
    let is_whole = |operand: Operand| {
        items.iter().any(|item| item.operand() == Some(operand) && item.plane(scheme).is_none())
            && (op.facts().yields, operand) != (Yields::Groups, DST)
    };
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
        } else if let Some(x) = items.iter().find_map(|item| match item {
            Item::Activations { of, scheme, .. } if *of == operand => Some(scheme),
            _ => None,
        }) {
            let has = |index| {
                items.iter().any(|item| matches!(item, Item::Activations { form: Form::Plane { field, .. }, .. } if *field == index))
            };
            if let Some(field) =
                (0..x.fields.len()).find(|&f| holds(x, f, |role| *role != Role::Derived) && !has(f))
            {
                return Some(format!("`{name}.{}`", x.fields[field].name));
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
