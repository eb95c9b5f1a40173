//! The manifest that `qconform init` writes: a kernel's interface, and guesses at what it means.
//!
//! A wrong guess would have a right kernel blamed, so only telling names are guessed from. The
//! rest is left blank, and a manifest with a blank does not run.

use std::fmt;
use std::path::{self, Path};

use qconform_reference::{Scheme, schemes};

use super::node::BLANK;
use crate::backend::{Binding, BindingKind, Home, Interface, Scalar, ScalarKind};
use crate::case::{DST, Holds, OperandSpec};
use crate::op::Op;
use crate::source::Kernel;

/// Names in lower case and without underscores, by what they stand for.
const SCALAR_NAMES: [(&str, &[&str]); 4] = [
    ("blocks", &["blocks", "nblocks", "numblocks", "blockcount", "nblk"]),
    ("elements", &["elements", "nelements", "numelements", "nel", "numel"]),
    ("cols", &["cols", "ncols", "numcols", "columns", "ne00", "k"]),
    ("rows", &["rows", "nrows", "numrows", "ne01"]),
];
const IDS_NAMES: [&str; 3] = ["ids", "idx", "indices"];
const OUTPUT_WORDS: [&str; 3] = ["dst", "out", "result"];
const TABLE_WORDS: [&str; 4] = ["codebook", "grid", "lut", "table"];

/// Displays as the manifest's text.
pub(crate) struct Draft<'a> {
    kernel: &'a Kernel,
    interface: &'a Interface,
    scheme: Option<&'static Scheme>,
    op: Op,
}

impl<'a> Draft<'a> {
    pub fn new(
        kernel: &'a Kernel,
        interface: &'a Interface,
        scheme: Option<&'static Scheme>,
        op: Option<Op>,
    ) -> Self {
        let stem = kernel.path.file_stem().unwrap_or_default().to_string_lossy();
        let names = bare(&format!("{} {stem}", interface.entry));
        let quantised = schemes().iter().copied().filter(|scheme| scheme.is_quantised());
        let named = quantised.filter(|scheme| names.contains(&bare(scheme.name)));
        let ops = Op::of_kernels;
        let named_op = ops().find(|op| op.facts().hints.iter().any(|hint| names.contains(hint)));
        let bound_op = ops().find(|op| {
            op.facts().operands.iter().any(|spec| named_input(interface, spec).is_some())
        });
        Self {
            kernel,
            interface,
            // `tq1_0` holds `q1_0`.
            scheme: scheme.or(named.max_by_key(|scheme| scheme.name.len())),
            op: op.or(named_op).or(bound_op).unwrap_or(Op::DEFAULT),
        }
    }

    fn write_build(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Kernel { path, entry, defines, include, .. } = self.kernel;
        let literal = |text: &str| super::keys::literal(text).to_string();
        writeln!(
            f,
            "kernel = {}",
            literal(&path.file_name().unwrap_or_default().to_string_lossy())
        )?;
        if let Some(entry) = entry {
            writeln!(f, "entry = {}", literal(entry))?;
        }
        if !defines.is_empty() {
            let defines: Vec<_> = defines.iter().map(|define| literal(define)).collect();
            writeln!(f, "defines = [{}]", defines.join(", "))?;
        }
        if !include.is_empty() {
            let folders: Vec<_> = include.iter().map(|to| quoted(&route(path, to))).collect();
            writeln!(f, "include = [{}]", folders.join(", "))?;
        }
        Ok(())
    }

    fn write_bind(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bindings = &self.interface.bindings;
        let is_data =
            |binding: &&Binding| binding.kind == BindingKind::Storage && !self.has_scalars(binding);
        let writable: Vec<_> = bindings.iter().filter(is_data).filter(|b| b.writable).collect();
        let outputs: Vec<_> = match writable[..] {
            [_] => writable,
            _ => writable.into_iter().filter(|b| mentions(&b.name, &OUTPUT_WORDS)).collect(),
        };
        let inputs = self.op.facts().operands.iter().filter(|spec| spec.operand != DST);
        let named = |binding: &Binding| {
            inputs.clone().find(|&t| named_input(self.interface, t) == Some(binding.index))
        };
        let mut unnamed = inputs.clone().filter(|&t| named_input(self.interface, t).is_none());

        writeln!(
            f,
            "\n# What each buffer holds: src, dst, x, ids, params, src.FIELD, table:NAME..."
        )?;
        writeln!(f, "bind = [")?;
        let mut next = 0;
        for binding in bindings {
            for _ in std::mem::replace(&mut next, binding.index + 1)..binding.index {
                writeln!(f, "  \"unused\",")?;
            }
            let codebook = self.scheme.and_then(Scheme::codebook);
            let item = match binding.kind {
                BindingKind::Local => format!("local:{BLANK}"),
                _ if mentions(&binding.name, &TABLE_WORDS) => {
                    codebook.map_or(BLANK.to_owned(), |name| format!("table:{name}"))
                }
                _ if self.has_scalars(binding) => "params".to_owned(),
                _ => match outputs[..] {
                    [only] if only.index == binding.index => "dst",
                    _ if outputs.is_empty() || outputs.iter().any(|b| b.index == binding.index) => {
                        BLANK
                    }
                    _ => named(binding)
                        .or_else(|| unnamed.next())
                        .map_or(BLANK, |spec| spec.operand.name),
                }
                .to_owned(),
            };
            let access = if binding.writable { "writable" } else { "read-only" };
            let (index, name) = (binding.index, binding.name.escape_debug());
            writeln!(f, "  {}, # {index}: `{name}`, {access}", quoted(&item))?;
        }
        writeln!(f, "]")
    }

    fn write_grid(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (each, threads) = self.op.facts().usual_grid.unwrap_or(("block", "blocks"));
        writeln!(
            f,
            "\n# A guess: one invocation for each {each}. `groups` counts workgroups instead."
        )?;
        writeln!(f, "threads = \"{threads}\"")?;
        match self.interface.local {
            Some([x, y, z]) => {
                writeln!(f, "# It is rounded up to the workgroup of {x} x {y} x {z}.")?
            }
            None => writeln!(f, "# local = 64 # If the host rounds the grid up to a local size.")?,
        }
        writeln!(f, "\n# output = \"f16\" # If the result is not f32.")?;
        writeln!(f, "# multiple = {{ blocks = 64 }} # If the kernel takes only some shapes.")
    }

    fn write_set(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_table = |scalar: &Scalar| {
            let mut bindings = self.interface.bindings.iter();
            bindings
                .any(|b| scalar.home == Home::Binding(b.index) && mentions(&b.name, &TABLE_WORDS))
        };
        let mut keys = Vec::new();
        for scalar in self.interface.scalars.iter().filter(|scalar| !is_table(scalar)) {
            let key = if scalar.name.is_empty() {
                format!("@{}", scalar.offset)
            } else {
                scalar.name.clone()
            };
            if keys.is_empty() {
                writeln!(
                    f,
                    "\n# A number or a formula for each scalar. Formulas can use blocks, elements, cols,"
                )?;
                writeln!(
                    f,
                    "# rows, block_len, block_bytes, and in bytes src.offset, src.nb1, dst.offset..."
                )?;
                writeln!(f, "[set]")?;
            }
            if keys.contains(&key) {
                continue;
            }
            let name = bare(&scalar.name);
            let value = match SCALAR_NAMES.iter().find(|(_, names)| names.contains(&&*name)) {
                Some((formula, _)) => quoted(formula),
                None if name.starts_with("pad") => "0".to_owned(),
                None => quoted(BLANK),
            };
            let letter = match scalar.kind {
                ScalarKind::Unsigned => 'u',
                ScalarKind::Signed => 'i',
                ScalarKind::Float => 'f',
            };
            let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let shown = if is_bare { key.clone() } else { quoted(&key) };
            writeln!(f, "{shown} = {value} # {letter}{}", scalar.bytes * 8)?;
            keys.push(key);
        }
        Ok(())
    }

    fn has_scalars(&self, binding: &Binding) -> bool {
        self.interface.scalars.iter().any(|scalar| scalar.home == Home::Binding(binding.index))
    }
}

impl fmt::Display for Draft<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# How a host calls the kernel. Values are guessed from names: check each of them."
        )?;
        self.write_build(f)?;
        writeln!(
            f,
            "op = \"{}\" # {}",
            self.op.name(),
            Vec::from_iter(Op::of_kernels().map(Op::name)).join(", ")
        )?;
        let scheme = self.scheme.map_or(BLANK, |scheme| scheme.name);
        writeln!(f, "scheme = \"{scheme}\" # `qconform schemes` lists them.")?;
        self.write_bind(f)?;
        self.write_grid(f)?;
        self.write_set(f)
    }
}

/// The binding whose name says that it holds these activations or indices.
fn named_input(interface: &Interface, spec: &OperandSpec) -> Option<usize> {
    let is_input = |binding: &&Binding| {
        binding.kind == BindingKind::Storage
            && !mentions(&binding.name, &OUTPUT_WORDS)
            && !mentions(&binding.name, &TABLE_WORDS)
            && !interface.scalars.iter().any(|scalar| scalar.home == Home::Binding(binding.index))
    };
    let inputs = || interface.bindings.iter().filter(is_input);
    let called = |names: &[&str]| inputs().find(|binding| names.contains(&&*bare(&binding.name)));
    let binding = match spec.holds {
        Holds::Indices => called(&IDS_NAMES),
        // Alone, or beside a `y`, `x` is often the weights.
        Holds::Activations if inputs().count() > 1 && called(&["y"]).is_none() => called(&["x"]),
        _ => None,
    };
    binding.map(|binding| binding.index)
}

fn bare(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

fn mentions(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| bare(name).contains(word))
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// The way to `folder` from beside `kernel`.
fn route(kernel: &Path, folder: &Path) -> String {
    let whole =
        |path: &Path| path.canonicalize().or_else(|_| path::absolute(path)).unwrap_or_default();
    let (from, to) = (whole(&kernel.with_file_name(".")), whole(folder));
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    if shared == 0 {
        return to.to_string_lossy().into_owned();
    }
    let up = from.components().skip(shared).map(|_| "..".into());
    let down = to.components().skip(shared).map(|part| part.as_os_str().to_string_lossy());
    let steps: Vec<_> = up.chain(down).collect();
    if steps.is_empty() { ".".to_owned() } else { steps.join("/") }
}
