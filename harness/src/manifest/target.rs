//! Reads what a variant checks: a kernel and how it is built, a program, or a library.

use std::collections::BTreeMap;
use std::fs;
use std::path::{self, Path, PathBuf};

use super::node::Node;
use super::scope::Scope;
use super::variant::Variant;
use super::{Options, bare_kernel, keys, scalars};
use crate::backend::Backend;
use crate::formula::Var;
use crate::input_error::{InputError, Placed, nearest};
use crate::job::{FloatControl, FloatMode, Kernel, Op, Setting, SubjectSpec};
use crate::source;

pub(crate) const FLOAT_MODES: [(&str, FloatMode); 5] = [
    ("DenormPreserve", FloatMode::DenormPreserve),
    ("DenormFlushToZero", FloatMode::DenormFlushToZero),
    ("SignedZeroInfNanPreserve", FloatMode::SignedZeroInfNanPreserve),
    ("RoundingModeRTE", FloatMode::RoundingModeRte),
    ("RoundingModeRTZ", FloatMode::RoundingModeRtz),
];
pub(crate) const FLOAT_WIDTHS: [(&str, u32); 3] = [("f16", 16), ("f32", 32), ("f64", 64)];

pub(super) fn read(
    variant: &Variant<'_>,
    scope: &Scope,
    options: &Options,
) -> Result<SubjectSpec, InputError> {
    let given = variant.one_of(&["kernel", "exec", "library"])?;
    let given = given.ok_or_else(|| variant.missing("kernel", "\"dequant.wgsl\""))?;
    let refuse = |keys: &[&str]| refuse(variant, keys, &format!("`{}`", given.key));
    if given.key == "kernel" {
        refuse(&["exec_args", "symbol"])?;
        return kernel(given, variant, scope, options).map(SubjectSpec::Kernel);
    }
    refuse(&keys::KERNEL[1..])?;
    refuse(&keys::CALL)?;
    if scope.op != Op::Dequant {
        refuse(&["op"])?;
    }
    let path = program(given, &scope.fill_words(given)?);
    if given.key == "library" {
        refuse(&["exec_args"])?;
        let missing = || variant.missing("symbol", "\"dequantize_row_{scheme}\"");
        let symbol = scope.fill_words(variant.get("symbol").ok_or_else(missing)?)?;
        return Ok(SubjectSpec::Library { path, symbol });
    }
    refuse(&["symbol"])?;
    let argument = |node: &Node<'_>| {
        let text = scope.fill_words(node)?;
        Ok(beside(node, &text).map_or(text, |file| file.to_string_lossy().into_owned()))
    };
    let args =
        variant.items("exec_args").iter().map(argument).collect::<Result<_, InputError>>()?;
    Ok(SubjectSpec::Exec { program: path, args })
}

fn kernel(
    given: &Node<'_>,
    variant: &Variant<'_>,
    scope: &Scope,
    options: &Options,
) -> Result<Kernel, InputError> {
    let path = existing(given, &scope.fill(given)?, "file", Path::is_file)?;
    let bare = bare_kernel(&path).map_err(|m| InputError { place: Some(given.place()), ..m })?;
    match bare.backend {
        Backend::Wgpu => refuse(variant, &["options", "float_controls"], "WGSL")?,
        Backend::Opencl => refuse(variant, &["spec", "float_controls"], "OpenCL")?,
        _ if source::is_spirv(&path) => refuse(variant, &["defines", "options"], "SPIR-V")?,
        _ => {}
    }

    let mut include = Vec::new();
    for item in variant.items("include") {
        include.push(existing(&item, item.text()?, "folder", Path::is_dir)?);
    }
    include.extend_from_slice(&options.include);
    Ok(Kernel {
        entry: variant.get("entry").map(|entry| scope.fill(entry)).transpose()?,
        include,
        defines: defines(variant, scope)?,
        options: variant.items("options").iter().map(option).collect::<Result<_, _>>()?,
        spec: spec(variant, scope)?,
        subgroup: scope.subgroup,
        float_controls: variant.get("float_controls").map_or(Ok(Vec::new()), float_controls)?,
        ..bare
    })
}

/// A key that would have no effect is a mistake, lest its author rely on it.
fn refuse(variant: &Variant<'_>, keys: &[&str], what: &str) -> Result<(), InputError> {
    match variant.any_of(keys) {
        Some(node) => Err(node.key_mistake(format!("`{}` does not apply to {what}", node.key))),
        None => Ok(()),
    }
}

fn existing(
    node: &Node<'_>,
    name: &str,
    what: &str,
    exists: fn(&Path) -> bool,
) -> Result<PathBuf, InputError> {
    let path = node.folder().join(name);
    if exists(&path) {
        return Ok(path);
    }
    let folder = Path::new(".").join(path.parent().unwrap_or(&path));
    let siblings = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        siblings.filter_map(|file| file.file_name().into_string().ok()).collect();
    names.sort();
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    let help = match nearest(&wanted, names.iter().map(String::as_str)) {
        Some(meant) if meant != wanted => format!("did you mean `{meant}`?"),
        _ => "paths are relative to the manifest, and use `/` on every system".to_owned(),
    };
    Err(node.mistake(format!("there is no {what} {}", path.display())).help(help))
}

/// A bare name that is no file beside the manifest is left for the system to find.
fn program(node: &Node<'_>, name: &str) -> PathBuf {
    let is_bare = !name.contains(path::is_separator);
    beside(node, name)
        .unwrap_or_else(|| if is_bare { name.into() } else { node.folder().join(name) })
}

fn beside(node: &Node<'_>, name: &str) -> Option<PathBuf> {
    path::absolute(node.folder().join(name)).ok().filter(|path| path.is_file())
}

fn defines(variant: &Variant<'_>, scope: &Scope) -> Result<Vec<String>, InputError> {
    let mut defines = BTreeMap::new();
    for item in variant.each("defines").flat_map(Node::items) {
        let define = scope.fill(&item)?;
        let name = define.split_once('=').map_or(&*define, |(name, _)| name);
        let bare = name.split_once('(').map_or(name, |(bare, _)| bare);
        if bare.is_empty() || source::leading_name(bare) != bare || define.contains(['\n', '\r']) {
            return Err(item
                .mistake(format!("`{define}` does not define a macro"))
                .help("expected `NAME` or `NAME=VALUE`, on one line and without `-D`"));
        }
        // The later of two definitions holds. Not every compiler would accept both.
        defines.insert(bare.to_owned(), define);
    }
    Ok(defines.into_values().collect())
}

fn option(node: &Node<'_>) -> Result<String, InputError> {
    let text = node.text()?;
    if text.starts_with("-I") {
        return Err(node
            .mistake("includes are resolved before the compiler runs")
            .help("name the folder in `include`"));
    }
    Ok(text.to_owned())
}

fn spec(
    variant: &Variant<'_>,
    scope: &Scope,
) -> Result<BTreeMap<String, Placed<Setting>>, InputError> {
    let mut spec = BTreeMap::new();
    for entry in variant.entries("spec")? {
        let setting = scalars::setting(&entry)?;
        if let Setting::Formula(formula) = &setting {
            let mut variables = formula.variables().filter(|var| *var != Var::Subgroup);
            variables.try_for_each(|var| scope.value(&entry, var).map(drop))?;
        }
        spec.insert(entry.key.clone(), entry.placed(setting));
    }
    Ok(spec)
}

/// A table from float type to modes. A list alone is for f16, the type that engines set them for.
fn float_controls(given: &Node<'_>) -> Result<Vec<FloatControl>, InputError> {
    let mut lists = Vec::new();
    if given.value().is_table() {
        for entry in given.entries()? {
            let unknown = || entry.unknown_key("float type", FLOAT_WIDTHS.map(|(name, _)| name));
            let found = FLOAT_WIDTHS.iter().find(|(name, _)| *name == entry.key);
            lists.push((found.ok_or_else(unknown)?.1, entry.items()));
        }
    } else {
        lists.push((16, given.items()));
    }
    let mut controls = Vec::new();
    for (width, items) in lists {
        for item in items {
            let (_, mode) = item.choice("execution mode", &FLOAT_MODES, |(name, _)| name)?;
            controls.push(FloatControl { mode, width });
        }
    }
    Ok(controls)
}
