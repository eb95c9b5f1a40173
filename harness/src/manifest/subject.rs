//! Reads what a variant checks: a kernel, an engine, a program, a library or a Python function.

use std::collections::BTreeMap;
use std::fs;
use std::path::{self, Path, PathBuf};

use super::node::Node;
use super::scope::Scope;
use super::variant::Variant;
use super::{Options, bare_kernel, build, call, keys, served};
use crate::ggml::Engine;
use crate::input_error::{InputError, nearest};
use crate::job::{PythonFunction, Served, Server, SubjectSpec};
use crate::op::Op;
use crate::source::Kernel;

/// The keys that name a subject. They replace each other.
pub(super) const KINDS: [&str; 6] = ["kernel", "exec", "library", "ggml", "serve", "python"];
/// The keys that only some kinds of subject have, each with those kinds.
const OWN_KEYS: [(&str, &[&str]); 5] = [
    ("env", &["ggml", "serve", "python"]),
    ("exec_args", &["exec"]),
    ("symbol", &["library"]),
    ("serve_args", &["serve"]),
    (served::INPUTS, &["serve", "python"]),
];

pub(super) fn read(
    variant: &Variant<'_>,
    scope: &Scope,
    options: &Options,
) -> Result<SubjectSpec, InputError> {
    let given = variant.one_of(&KINDS)?;
    let given = given.ok_or_else(|| variant.missing("kernel", "\"dequant.wgsl\""))?;
    // A key that would have no effect is an error, lest its author rely on it.
    let refuse_node = |node: Option<&Node<'_>>| {
        node.map_or(Ok(()), |node| Err(node.does_not_apply(&format!("`{}`", given.key))))
    };
    let refuse = |names: &[&str]| refuse_node(names.iter().find_map(|name| variant.get(name)));
    for (key, _) in OWN_KEYS.iter().filter(|(_, kinds)| !kinds.contains(&&*given.key)) {
        refuse(&[key])?;
    }
    if given.key == "kernel" {
        return kernel(given, variant, scope, options).map(SubjectSpec::Kernel);
    }
    refuse(&["step"])?;
    refuse_node(keys::first_given(build::KEYS, variant))?;
    let served = |server| Ok(SubjectSpec::Served(Served { server, env: environment(variant)? }));
    if given.key == "python" {
        let named =
            PythonFunction::parse(&scope.fill_words(given)?).map_err(|why| given.error(why))?;
        return served(Server::Python(PythonFunction {
            folder: given.folder().to_owned(),
            ..named
        }));
    } else if given.key == "serve" {
        let program = program(given, &scope.fill_words(given)?);
        return served(Server::Program { program, args: arguments(variant, scope, "serve_args")? });
    }
    refuse_node(keys::first_given(call::KEYS, variant))?;
    if given.key == "ggml" {
        let folder = existing(given, given.text()?, "folder", Path::is_dir)?;
        return Ok(SubjectSpec::Engine(Engine { folder, env: environment(variant)? }));
    }
    refuse(&["arithmetic"])?;
    if scope.op != Op::DEFAULT {
        refuse(&["op"])?;
    }
    let path = program(given, &scope.fill_words(given)?);
    if given.key == "library" {
        let missing = || variant.missing("symbol", "\"dequantize_row_{scheme}\"");
        let symbol = scope.fill_words(variant.get("symbol").ok_or_else(missing)?)?;
        return Ok(SubjectSpec::Library { path, symbol });
    }
    Ok(SubjectSpec::Exec { program: path, args: arguments(variant, scope, "exec_args")? })
}

fn arguments(variant: &Variant<'_>, scope: &Scope, key: &str) -> Result<Vec<String>, InputError> {
    let argument = |node: &Node<'_>| {
        let text = scope.fill_words(node)?;
        Ok(beside(node, &text).map_or(text, |file| file.to_string_lossy().into_owned()))
    };
    variant.items(key).iter().map(argument).collect()
}

fn kernel(
    given: &Node<'_>,
    variant: &Variant<'_>,
    scope: &Scope,
    options: &Options,
) -> Result<Kernel, InputError> {
    let path = existing(given, &scope.fill(given)?, "file", Path::is_file)?;
    let bare = bare_kernel(&path).map_err(|m| InputError { place: Some(given.place()), ..m })?;
    let mut kernel = Kernel { subgroup: scope.subgroup, ..bare };
    keys::read(build::KEYS, variant, scope, Some(kernel.language), &mut kernel)?;
    kernel.include.extend_from_slice(&options.include);
    Ok(kernel)
}

/// A variant's variables add to those of the top level.
fn environment(variant: &Variant<'_>) -> Result<BTreeMap<String, String>, InputError> {
    let mut env = BTreeMap::new();
    for table in variant.each("env") {
        for entry in table.entries()? {
            let value = match entry.value().is_integer() {
                true => entry.integer(i64::MIN..=i64::MAX)?.to_string(),
                false => entry.text()?.to_owned(),
            };
            if entry.key.is_empty() || entry.key.contains(['=', '\0']) || value.contains('\0') {
                return Err(entry.key_error("no environment can hold this variable"));
            }
            env.insert(entry.key, value);
        }
    }
    Ok(env)
}

pub(super) fn existing(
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
    Err(node.error(format!("there is no {what} {}", path.display())).help(help))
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
