//! What each of a kernel's buffers may hold, and in which form.

use qconform_reference::{Role, Scheme};

use super::{Choice, Place, bare, mentions, unnumbered};
use crate::backend::{Binding, BindingKind, Home, Interface, Scalar, ScalarKind};
use crate::case::{DST, Holds, OperandSpec};
use crate::op::{Op, Yields};

const IDS_NAMES: [&str; 6] = ["ids", "idx", "indices", "src2", "dataids", "datai"];
const X_NAMES: [&str; 9] =
    ["src1", "input", "activations", "act", "vec", "vector", "datab", "xin", "inp"];
const ATTENTION_NAMES: [&str; 4] = ["q", "k", "v", "mask"];
const OUTPUT_WORDS: [&str; 3] = ["dst", "out", "result"];
pub(super) const TABLE_WORDS: [&str; 4] = ["codebook", "grid", "lut", "table"];
const PARAMS_WORDS: [&str; 3] = ["param", "dims", "uniform"];
/// How the names of planes end, and the fields that each may be.
const PLANE_NAMES: [(&str, &[&str]); 7] = [
    ("q", &["qs", "ql"]),
    ("quants", &["qs"]),
    ("s", &["scales"]),
    ("scales", &["scales", "d"]),
    ("scale", &["d"]),
    ("dm", &["dmin"]),
    ("mins", &["m", "dmin"]),
];

pub(super) fn choices(
    interface: &Interface,
    op: Op,
    scheme: Option<&'static Scheme>,
) -> Vec<Choice> {
    let is_data = |binding: &&Binding| is_data(interface, binding);
    let writable: Vec<_> =
        interface.bindings.iter().filter(is_data).filter(|binding| binding.writable).collect();
    let outputs: Vec<_> = match writable[..] {
        [_] => writable.clone(),
        _ => writable
            .iter()
            .copied()
            .filter(|binding| mentions(&binding.name, &OUTPUT_WORDS))
            .collect(),
    };
    // Without a telling name, the last that can be written is the likeliest.
    let output = outputs.last().or(writable.last()).map(|binding| binding.index);
    let inputs = || op.facts().operands.iter().filter(|spec| spec.operand != DST);
    let has_planes = interface.bindings.iter().filter(is_data).count() > op.facts().operands.len();
    let plane = |binding: &Binding| {
        scheme.filter(|_| has_planes).and_then(|scheme| named_plane(scheme, &binding.name))
    };
    let is_split =
        interface.bindings.iter().filter(is_data).any(|binding| plane(binding).is_some());
    let placed = |spec| named_input(interface, spec).or_else(|| floats(interface, spec));
    let mut unnamed = inputs()
        .filter(|&spec| placed(spec).is_none() && !(is_split && spec.holds == Holds::Blocks));

    let table = scheme.and_then(Scheme::codebook).map(|name| format!("table:{name}"));
    let mut others: Vec<_> =
        op.specs().map(|spec| spec.operand.to_string()).chain(["unused".to_owned()]).collect();
    others.extend(
        op.holding(Holds::Experts).map(|_| "counts".to_owned()).into_iter().chain(table.clone()),
    );
    others.extend(scheme.filter(|_| has_planes).into_iter().flat_map(planes));

    let mut choices = Vec::new();
    for (at, binding) in interface.bindings.iter().enumerate() {
        let place = Place::Bind(at);
        let settled = |item: &str| Choice::new(place.clone(), true, [item]);
        let guessed = |is_named, item: String| {
            Choice::new(place.clone(), is_named, [item].into_iter().chain(others.clone()))
        };
        let named = inputs().find(|&spec| placed(spec) == Some(binding.index));
        let optional = op.specs().find(|spec| {
            spec.holds == Holds::Addends && mentions(&binding.name, &[spec.operand.name])
        });
        choices.push(match (binding.kind, &table) {
            (BindingKind::Local, _) => Choice::new(place, false, ["local:16384"]),
            (_, Some(table)) if mentions(&binding.name, &TABLE_WORDS) => {
                guessed(true, table.clone())
            }
            _ if mentions(&binding.name, &TABLE_WORDS) => guessed(false, "unused".to_owned()),
            _ if !is_data(&binding) => settled("params"),
            _ if output == Some(binding.index) && outputs.len() == 1 => settled(DST.name),
            _ if output == Some(binding.index) => guessed(false, DST.to_string()),
            _ => {
                let by_name = named
                    .or(optional)
                    .map(|spec| spec.operand.to_string())
                    .or_else(|| plane(binding));
                let item = by_name.or_else(|| unnamed.next().map(|spec| spec.operand.to_string()));
                guessed(item.is_some() && outputs.len() == 1, item.unwrap_or("unused".to_owned()))
            }
        });
    }
    choices.extend(forms(op, scheme));
    choices
}

/// Whether a binding holds an operand or a table, and not scalars.
fn is_data(interface: &Interface, binding: &Binding) -> bool {
    let has_scalars =
        interface.scalars.iter().any(|scalar| scalar.home == Home::Binding(binding.index));
    matches!(binding.kind, BindingKind::Storage | BindingKind::Image)
        && !has_scalars
        && !holds_open_scalars(binding)
}

pub(super) fn holds_open_scalars(binding: &Binding) -> bool {
    !binding.open_item.is_empty() && mentions(&binding.name, &PARAMS_WORDS)
}

/// The binding whose name says that it holds these activations or indices.
pub(super) fn named_input(interface: &Interface, spec: &OperandSpec) -> Option<usize> {
    let is_input = |binding: &&Binding| {
        is_data(interface, binding)
            && !mentions(&binding.name, &OUTPUT_WORDS)
            && !mentions(&binding.name, &TABLE_WORDS)
    };
    let inputs = || interface.bindings.iter().filter(is_input);
    let called = |names: &[&str]| {
        inputs().find(|binding| names.contains(&&*bare(unnumbered(&binding.name))))
    };
    let name = spec.operand.name;
    let binding = match spec.holds {
        // Attention's operands mostly go by these very letters.
        _ if ATTENTION_NAMES.contains(&name) => {
            called(&[name, &format!("data{}", &name[..1])]).or(called(&[&name[..1]]))
        }
        Holds::Indices | Holds::Experts => called(&IDS_NAMES),
        // Alone, or beside a `y` that is read, `x` is often the weights.
        Holds::Activations if inputs().count() > 1 => called(&X_NAMES)
            .or(called(&["x"]).filter(|_| called(&["y"]).is_none_or(|y| y.writable))),
        _ => None,
    };
    binding.map(|binding| binding.index)
}

/// The only input that the kernel declares as floats, if the operation has activations.
fn floats(interface: &Interface, spec: &OperandSpec) -> Option<usize> {
    let is_float = |scalar: &Scalar| scalar.kind == ScalarKind::Float;
    let has_floats = |binding: &&Binding| {
        !binding.writable && !binding.open_item.is_empty() && binding.open_item.iter().all(is_float)
    };
    let found: Vec<_> = interface.bindings.iter().filter(has_floats).collect();
    (spec.holds == Holds::Activations && found.len() == 1).then(|| found[0].index)
}

/// The plane that a name such as `src0_d` speaks for.
fn named_plane(scheme: &Scheme, name: &str) -> Option<String> {
    let end = name.rsplit('_').next()?.to_lowercase();
    let usual =
        PLANE_NAMES.iter().find(|(name, _)| *name == end).map_or(&[][..], |(_, fields)| fields);
    let field =
        [&*end].into_iter().chain(usual.iter().copied()).find_map(|name| scheme.field(name))?;
    Some(format!("src.{}", field.name))
}

/// Every usual plane of a scheme.
fn planes(scheme: &Scheme) -> Vec<String> {
    let mut planes: Vec<_> =
        scheme.fields.iter().map(|field| format!("src.{}", field.name)).collect();
    let scales = scheme
        .values()
        .iter()
        .filter(|value| matches!(value.role, Role::Scale(_)) && value.width() == 16);
    planes.extend(
        scales.filter_map(|scale| Some(format!("src.{} | f32", scheme.field(&scale.name)?.name))),
    );
    planes.extend(
        scheme
            .field("qs")
            .filter(|codes| codes.size == 16)
            .map(|_| "src.qs | unshuffle 4 16".to_owned()),
    );
    planes
}

/// The keys that say how operands are stored.
fn forms(op: Op, scheme: Option<&'static Scheme>) -> Vec<Choice> {
    let lines = |others: &[String]| {
        Choice::new(Place::Lines, true, [""].into_iter().chain(others.iter().map(String::as_str)))
    };
    let mut choices = Vec::new();
    if let Some(scheme) =
        scheme.filter(|scheme| scheme.is_quantised() && scheme.block_bytes % 4 != 0)
    {
        // Kernels that read words pad each block to whole ones, at its end or behind its scale.
        let stride = format!("block_stride = {}", scheme.block_bytes.next_multiple_of(4));
        let shift = scheme.block_bytes.next_multiple_of(4) - scheme.block_bytes;
        let moved = scheme.fields[1..]
            .iter()
            .map(|field| format!("{} = {}", field.name, field.offset + shift));
        let moved = format!("{stride}\nfield_offsets = {{ {} }}", Vec::from_iter(moved).join(", "));
        choices.push(lines(&[stride, moved]));
    }
    if op.holding(Holds::Activations).is_some() {
        let types = ["f16", "q8_1", "q8_0"].map(|name| format!("activations = \"{name}\""));
        choices.push(lines(if op.is_product() { &types } else { &types[..1] }));
    }
    if op.holding(Holds::Indices).is_some() && !op.decodes() {
        choices.push(lines(&["indices = \"i64\"".to_owned()]));
    }
    if op.holding(Holds::Experts).is_some() {
        // Nearly every kernel can take a row of `x` for each of a token's experts, so the search starts there.
        choices.push(Choice::new(Place::Lines, false, ["broadcast = false", ""]));
    } else if op.facts().yields == Yields::Sums && op.facts().own_extents.is_some() {
        // Some keep a few columns in registers, and leave further ones to further launches.
        choices.push(lines(&[16, 8, 4].map(|most| format!("maximum = {{ \"x.ne1\" = {most} }}"))));
    }
    if op.facts().yields != Yields::Bytes {
        choices.push(lines(&["output = \"f16\"".to_owned()]));
    }
    if op.facts().yields == Yields::Sums {
        choices.push(lines(&["init = \"zero\"".to_owned()]));
    }
    choices
}
