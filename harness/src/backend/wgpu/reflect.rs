//! Checks WGSL with naga, and reads its interface.

use std::error::Error;
use std::rc::Rc;

use naga::back::PipelineConstants;
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::valid::{Capabilities, FunctionInfo, GlobalUse, ValidationFlags, Validator};
use naga::{
    AddressSpace, ArraySize, Expression, Module, ShaderStage, Span, StorageAccess, TypeInner,
};

use super::{COMPILER, unimplemented};
use crate::backend::shape::{Member, Shape, Variable, choose_entry, unbindable};
use crate::backend::{
    BindingKind, Build, Constant, Failure, Home, Interface, Number, ScalarKind, log, needs_constant,
};
use crate::source::Source;

#[derive(Default)]
pub(super) struct Reflection {
    pub interface: Interface,
    /// Values of overrides, under the keys that wgpu knows them by.
    pub constants: PipelineConstants,
    /// The bindings that the entry point uses.
    pub used: Vec<usize>,
    pub immediate_bytes: usize,
}

pub(super) fn kernel(build: &Build<'_>) -> Result<Reflection, Failure> {
    let ((settings, source), text) = ((build.kernel, build.source), build.text()?);
    let module = naga::front::wgsl::parse_str(text).map_err(|error| {
        let notes = error.notes().map(|note| format!("\nnote: {note}")).collect::<String>();
        let log = report(source, text, error.message(), error.labels()) + &notes;
        refusal(&format!("{}{notes}", error.message()), log)
    })?;
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
    let info = validator.validate(&module).map_err(|error| {
        // The innermost span comes last.
        let labels: Vec<_> = error.spans().map(|(span, label)| (*span, &label[..])).collect();
        let message = causes(error.as_inner());
        refusal(&message, report(source, text, &message, labels.into_iter().rev()))
    })?;

    let entries = module.entry_points.iter().enumerate();
    let (numbers, names): (Vec<usize>, Vec<&str>) = entries
        .filter(|(_, entry)| entry.stage == ShaderStage::Compute)
        .map(|(number, entry)| (number, &entry.name[..]))
        .unzip();
    let chosen = choose_entry(&names, settings.entry.as_deref())?;
    let name = names[chosen];

    let mut reflection = variables(&module, info.get_entry_point(numbers[chosen]))?;
    reflection.constants = constants(&module, build)?;
    let entry = Some((ShaderStage::Compute, name));
    let (special, _) = process_overrides(&module, &info, entry, &reflection.constants).map_err(
        |error| match error {
            PipelineConstantError::MissingValue(name) => needs_constant(&name),
            error => {
                let message = causes(&error);
                refusal(&message, format!("{}: {message}", source.files[0].display()))
            }
        },
    )?;
    let entry = special.entry_points.iter().find(|entry| entry.name == name);
    reflection.interface.local = entry.map(|entry| entry.workgroup_size);
    reflection.interface.entry = name.into();
    reflection.interface.constants =
        module.overrides.iter().map(|(_, declared)| described(&module, declared)).collect();
    Ok(reflection)
}

/// What it means that naga refused a kernel. Unlike `log`, `message` quotes none of its lines.
fn refusal(message: &str, log: String) -> Failure {
    match unimplemented::need(message) {
        Some(need) => Failure::Unsupported(format!(
            "needs {need}, which {COMPILER} lacks; wgpu can run it only without that\n{log}"
        )),
        None => Failure::Build(log),
    }
}

fn causes(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// An error in the form of a C compiler's, with the lines that it points to.
fn report<'a>(
    source: &Source,
    text: &str,
    message: &str,
    labels: impl Iterator<Item = (Span, &'a str)>,
) -> String {
    let mut lines = Vec::new();
    for (span, label) in labels.filter(|(span, _)| span.is_defined()) {
        let at = span.location(text);
        let (number, column) = (at.line_number as usize, at.line_position);
        let place = log::place(source, number);
        let quoted = text.lines().nth(number - 1).unwrap_or_default().trim();
        if lines.is_empty() {
            lines.push(format!("{place}:{column}: error: {message}\n    {quoted}"));
        } else if !label.is_empty() && !label.starts_with("naga::") {
            lines.push(format!("{place}:{column}: note: {label}\n    {quoted}"));
        }
    }
    if lines.is_empty() {
        return format!("{}: error: {message}", source.files[0].display());
    }
    lines.join("\n")
}

fn described(module: &Module, declared: &naga::Override) -> Constant {
    let name = declared.name.clone().unwrap_or_default();
    let usual = declared.init.and_then(|init| match module.global_expressions[init] {
        Expression::Literal(naga::Literal::U32(value)) => Some(value.to_string()),
        Expression::Literal(naga::Literal::I32(value)) => Some(value.to_string()),
        Expression::Literal(naga::Literal::F32(value)) => Some(format!("{value:?}")),
        Expression::Literal(naga::Literal::Bool(value)) => Some(value.to_string()),
        _ => None,
    });
    Constant { key: name.clone(), name, usual, is_required: declared.init.is_none() }
}

fn constants(module: &Module, build: &Build<'_>) -> Result<PipelineConstants, Failure> {
    let overrides = || module.overrides.iter().map(|(_, declared)| declared);
    let constant = |(key, value): (&String, &Number)| {
        let named = |declared: &&naga::Override| {
            declared.name.as_ref() == Some(key)
                || declared.id.is_some_and(|id| key.parse() == Ok(id))
        };
        let Some(declared) = overrides().find(named) else {
            let names: Vec<_> =
                overrides().filter_map(|declared| declared.name.as_deref()).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(Failure::Usage(format!(
                "there is no override `{key}`; the kernel has: {names}"
            )));
        };
        let value = match *value {
            Number::Int(value) => value as f64,
            Number::Float(value) => value,
        };
        Ok((declared.id.map_or_else(|| key.clone(), |id| id.to_string()), value))
    };
    build.spec.iter().map(constant).collect()
}

fn variables(module: &Module, uses: &FunctionInfo) -> Result<Reflection, Failure> {
    let shapes = shapes(module);
    // naga also counts `_ = buffer;` as a query.
    let entries = module.entry_points.iter().map(|entry| &entry.function);
    let any_length = (module.functions.iter().map(|(_, function)| function).chain(entries))
        .flat_map(|function| function.expressions.iter())
        .any(|(_, expression)| matches!(expression, Expression::ArrayLength(_)));

    // A lone entry point owns even what it does not use, such as a count that it fails to check.
    let lone = module.entry_points.len() == 1;
    let mut globals: Vec<_> =
        module.global_variables.iter().map(|(handle, global)| (global, uses[handle])).collect();
    globals.retain(|(_, usage)| lone || !usage.is_empty());
    globals.sort_by_key(|(_, usage)| usage.is_empty());

    let mut reflection = Reflection::default();
    for (global, usage) in globals {
        let name = global.name.as_deref().unwrap_or_default();
        let inner = &module.types[global.ty].inner;
        let is_struct = matches!(inner, TypeInner::Struct { .. });
        let shape = &shapes[global.ty.index()];
        let bytes = || inner.size(module.to_ctx()) as usize;
        let (kind, writable) = match global.space {
            AddressSpace::Uniform => (BindingKind::Uniform, false),
            AddressSpace::Storage { access } => {
                (BindingKind::Storage, access.contains(StorageAccess::STORE))
            }
            AddressSpace::Immediate => {
                if !usage.is_empty() {
                    reflection.immediate_bytes = bytes().next_multiple_of(4);
                }
                let prefix = if is_struct { "" } else { name };
                reflection.interface.scalars.extend(shape.scalars(prefix, Home::Push));
                continue;
            }
            AddressSpace::Handle if !usage.is_empty() => return Err(unbindable(name)),
            _ => continue,
        };
        let single = !matches!(inner, TypeInner::BindingArray { .. });
        let index = match global.binding {
            Some(binding) if binding.group == 0 && single => binding.binding as usize,
            _ if usage.is_empty() => continue,
            _ => return Err(unbindable(name)),
        };
        let length_queried = any_length && usage.contains(GlobalUse::QUERY);
        let variable = Variable { name, index, kind, shape, is_struct, writable, length_queried };
        reflection.interface.declare(&variable)?;
        if !usage.is_empty() {
            reflection.used.push(index);
        }
        // wgpu counts the padding at the end of a structure.
        let mut bindings = reflection.interface.bindings.iter_mut();
        if let Some(binding) = bindings.find(|binding| binding.name == name) {
            binding.min_bytes = bytes() as u64;
        }
    }
    Ok(reflection)
}

/// The shape of each type. A type refers only to earlier ones.
fn shapes(module: &Module) -> Vec<Rc<Shape>> {
    let scalar = |scalar: naga::Scalar| {
        let kind = match scalar.kind {
            naga::ScalarKind::Sint => ScalarKind::Signed,
            naga::ScalarKind::Float => ScalarKind::Float,
            _ => ScalarKind::Unsigned,
        };
        Shape::scalar(kind, scalar.width.into())
    };
    let mut shapes: Vec<Rc<Shape>> = Vec::new();
    for (_, declared) in module.types.iter() {
        shapes.push(match declared.inner {
            TypeInner::Scalar(of) | TypeInner::Atomic(of) => scalar(of),
            TypeInner::Vector { size, scalar: of } => Shape::vector(&scalar(of), size as usize),
            TypeInner::Matrix { columns, rows, scalar: of } => {
                let column = Shape::vector(&scalar(of), rows as usize);
                Shape::array(&column, Some(columns as usize), column.bytes.next_power_of_two())
            }
            TypeInner::Array { base, size, stride } => {
                let len = match size {
                    ArraySize::Constant(len) => Some(len.get() as usize),
                    _ => None,
                };
                Shape::array(&shapes[base.index()], len, stride as usize)
            }
            TypeInner::Struct { ref members, .. } => {
                let member = |member: &naga::StructMember| Member {
                    name: member.name.clone().unwrap_or_default(),
                    offset: member.offset as usize,
                    shape: Rc::clone(&shapes[member.ty.index()]),
                };
                Shape::structure(members.iter().map(member).collect())
            }
            _ => Rc::default(),
        });
    }
    shapes
}
