//! The keys that say how a kernel is built.

use std::collections::BTreeMap;
use std::path::Path;

use super::keys::{Given, Key, entries, items, literal};
use super::node::Node;
use super::schema::{any, object, one_or_more, settings, table, text, words};
use super::{scalars, subject};
use crate::case::Var;
use crate::formula::Setting;
use crate::input_error::InputError;
use crate::source::{self, FloatControl, FloatMode, Kernel, Language, Pixel};

const FLOAT_MODES: [(&str, FloatMode); 5] = [
    ("DenormPreserve", FloatMode::DenormPreserve),
    ("DenormFlushToZero", FloatMode::DenormFlushToZero),
    ("SignedZeroInfNanPreserve", FloatMode::SignedZeroInfNanPreserve),
    ("RoundingModeRTE", FloatMode::RoundingModeRte),
    ("RoundingModeRTZ", FloatMode::RoundingModeRtz),
];
const FLOAT_WIDTHS: [(&str, u32); 3] = [("f16", 16), ("f32", 32), ("f64", 64)];

pub(super) const KEYS: &[Key<Kernel>] = &[
    Key {
        read: |given, kernel| given.scope.fill(given.node).map(|entry| kernel.entry = Some(entry)),
        write: |kernel, _| kernel.entry.as_deref().map(literal),
        ..Key::new("entry", "The entry point, if there are several", text)
    },
    Key {
        read: |given, kernel| {
            let folder =
                |item: &Node<'_>| subject::existing(item, item.text()?, "folder", Path::is_dir);
            given
                .node
                .items()
                .iter()
                .map(folder)
                .collect::<Result<_, _>>()
                .map(|all| kernel.include = all)
        },
        ..Key::new("include", "Folders of included files", || one_or_more(text()))
    },
    Key {
        read: defines,
        write: |kernel, _| items(kernel.defines.iter().map(|define| literal(define))),
        refused_by: &[Language::Spirv, Language::Ptx],
        ..Key::new("defines", "Macros, as NAME or NAME=VALUE", || one_or_more(text()))
    },
    Key {
        read: options,
        write: |kernel, _| items(kernel.options.iter().cloned()),
        refused_by: &[Language::Wgsl, Language::Spirv, Language::Ptx],
        ..Key::new("options", "Options for glslc, NVRTC or the OpenCL compiler", || {
            one_or_more(text())
        })
    },
    Key {
        read: spec,
        write: |kernel, _| scalars::written(&kernel.spec),
        refused_by: &[Language::OpenclC, Language::Cuda, Language::Ptx],
        ..Key::new("spec", "Specialisation constants by id, or overrides by name", settings)
    },
    // The scope holds its value, since other keys' formulas can use it.
    Key {
        write: |kernel, _| kernel.subgroup.map(Into::into),
        ..Key::new("subgroup", "The required subgroup size", || {
            words((0..8).map(|power| 1 << power))
        })
    },
    Key {
        read: float_controls,
        write: |kernel, _| {
            let modes = |width| {
                let set = FLOAT_MODES.into_iter().filter(|&(_, mode)| {
                    kernel.float_controls.contains(&FloatControl { mode, width })
                });
                items(set.map(|(name, _)| name))
            };
            entries(
                FLOAT_WIDTHS.into_iter().filter_map(|(name, width)| Some((name, modes(width)?))),
            )
        },
        refused_by: &[Language::Wgsl, Language::OpenclC, Language::Cuda, Language::Ptx],
        ..Key::new("float_controls", "Vulkan execution modes, by float type", || {
            let modes = one_or_more(words(FLOAT_MODES.map(|(name, _)| name)));
            any([object(FLOAT_WIDTHS.map(|(name, _)| (name, modes.clone()))), modes])
        })
    },
    Key {
        read: images,
        write: |kernel, _| entries(kernel.images.iter().map(|(name, pixel)| (name, pixel.name()))),
        refused_by: &[
            Language::Wgsl,
            Language::Glsl,
            Language::Spirv,
            Language::Cuda,
            Language::Ptx,
        ],
        ..Key::new("images", "The pixel of each image argument, by its name", || {
            table(words(Pixel::all().map(Pixel::name)))
        })
    },
    Key {
        read: |given, kernel| given.node.text().map(|list| kernel.parameters = Some(list.into())),
        write: |kernel, _| kernel.parameters.clone().map(Into::into),
        refused_by: &[
            Language::Wgsl,
            Language::Glsl,
            Language::Spirv,
            Language::OpenclC,
            Language::Cuda,
        ],
        ..Key::new("parameters", "The parameter list that a PTX kernel has in its source", text)
    },
];

fn images(given: &Given<'_>, kernel: &mut Kernel) -> Result<(), InputError> {
    for entry in given.node.entries()? {
        let (word, names) = (entry.text()?, Vec::from_iter(Pixel::all().map(Pixel::name)));
        let pixel = Pixel::all().find(|pixel| pixel.name().eq_ignore_ascii_case(word));
        let pixel =
            pixel.ok_or_else(|| entry.unknown("pixel", word, names.iter().map(String::as_str)))?;
        kernel.images.insert(entry.key.clone(), pixel);
    }
    Ok(())
}

/// A variant's macros add to those of the top level.
fn defines(given: &Given<'_>, kernel: &mut Kernel) -> Result<(), InputError> {
    let mut defines = BTreeMap::new();
    for item in given.variant.each(&given.node.key).flat_map(Node::items) {
        let define = given.scope.fill(&item)?;
        let name = define.split_once('=').map_or(&*define, |(name, _)| name);
        let bare = name.split_once('(').map_or(name, |(bare, _)| bare);
        if bare.is_empty() || source::leading_name(bare) != bare || define.contains(['\n', '\r']) {
            return Err(item
                .error(format!("`{define}` does not define a macro"))
                .help("expected `NAME` or `NAME=VALUE`, on one line and without `-D`"));
        }
        // The later of two definitions holds. Not every compiler would accept both.
        defines.insert(bare.to_owned(), define);
    }
    kernel.defines = defines.into_values().collect();
    Ok(())
}

fn options(given: &Given<'_>, kernel: &mut Kernel) -> Result<(), InputError> {
    for item in given.node.items() {
        if item.text()?.starts_with("-I") {
            return Err(item
                .error("includes are resolved before the compiler runs")
                .help("name the folder in `include`"));
        }
        kernel.options.push(item.text()?.to_owned());
    }
    Ok(())
}

fn spec(given: &Given<'_>, kernel: &mut Kernel) -> Result<(), InputError> {
    for entry in given.node.entries()? {
        let setting = scalars::setting(&entry)?;
        if let Setting::Formula(formula) = &setting {
            let mut variables = formula.variables().filter(|var| *var != Var::Subgroup);
            variables.try_for_each(|var| given.scope.value(&entry, var).map(drop))?;
        }
        kernel.spec.insert(entry.key.clone(), entry.placed(setting));
    }
    Ok(())
}

/// A table from float type to modes. A list alone is for f16, the type that engines set them for.
fn float_controls(given: &Given<'_>, kernel: &mut Kernel) -> Result<(), InputError> {
    let mut lists = Vec::new();
    if given.node.value().is_table() {
        for entry in given.node.entries()? {
            let unknown = || entry.unknown_key("float type", FLOAT_WIDTHS.map(|(name, _)| name));
            let found = FLOAT_WIDTHS.iter().find(|(name, _)| *name == entry.key);
            lists.push((found.ok_or_else(unknown)?.1, entry.items()));
        }
    } else {
        lists.push((16, given.node.items()));
    }
    for (width, items) in lists {
        for item in items {
            let (_, mode) = item.choice("execution mode", &FLOAT_MODES, |(name, _)| name)?;
            kernel.float_controls.push(FloatControl { mode, width });
        }
    }
    Ok(())
}
