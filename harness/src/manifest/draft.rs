//! The manifest that `qconform init` writes: a kernel's interface, and guesses at what it means.
//!
//! A wrong guess would have a right kernel blamed. So a value is written only if its name tells it,
//! or if the kernel was right with it on small cases. The rest is left blank, and a manifest with a
//! blank does not run.

mod buffers;
mod grids;
mod macros;
mod names;
mod search;

use std::fmt::Write;
use std::path::{self, Path};

use qconform_reference::Scheme;

pub(crate) use self::macros::lacking_macros;
pub(crate) use self::search::{Score, search};
use super::node::BLANK;
use crate::backend::{Backend, BindingKind, Home, Interface, Scalar, ScalarKind};
use crate::case::Holds;
use crate::op::{Op, Yields};
use crate::source::Kernel;

/// What a kernel that narrows its products may have, the widest first.
const ARITHMETICS: [&str; 4] =
    ["f16 x, f32 sum", "f16 x, f16 weights, f32 sum", "8-bit x, f32 sum", "f16 sum"];

/// One thing that a manifest must say, and what it might be.
#[derive(Clone)]
struct Choice {
    place: Place,
    /// The likeliest first.
    candidates: Vec<String>,
    /// Whether a name speaks for the first, so that it can stand without a trial.
    is_named: bool,
}

/// Where a choice goes in the manifest.
#[derive(Clone, PartialEq)]
enum Place {
    /// The item of the interface's binding at this position.
    Bind(usize),
    /// The formula of the interface's scalar at this position.
    Set(usize),
    /// The grid's line, in which `{C}` stands for the next choice.
    Grid,
    /// How many columns a workgroup takes.
    Columns,
    /// The local size, in OpenCL and CUDA.
    Local,
    /// Whole lines about the operands, or none.
    Lines,
}

/// A manifest for one operation, with a value for each of its choices.
#[derive(Clone)]
pub(crate) struct Draft<'a> {
    kernel: &'a Kernel,
    interface: &'a Interface,
    scheme: Option<&'static Scheme>,
    op: Op,
    choices: Vec<Choice>,
    values: Vec<String>,
    /// The kernel was right with these values on small cases.
    is_tried: bool,
    arithmetic: Option<&'static str>,
}

impl<'a> Draft<'a> {
    /// One for each operation that the kernel may have, the likeliest first. There is at least one.
    pub fn all(
        kernel: &'a Kernel,
        interface: &'a Interface,
        scheme: Option<&'static Scheme>,
        op: Option<Op>,
    ) -> Vec<Self> {
        let stem = kernel.path.file_stem().unwrap_or_default().to_string_lossy();
        let title = format!("{} {stem}", interface.entry);
        let scheme =
            scheme.or_else(|| names::scheme(&format!("{title} {}", kernel.defines.join(" "))));
        let ops = match op {
            Some(op) => vec![op],
            None => names::operations(&title, interface),
        };
        let draft = |op: Op| {
            let guessed = op
                .with_indices()
                .filter(|&indexed| names::is_bound(interface, indexed, Holds::Indices))
                .unwrap_or(op);
            let mut choices = buffers::choices(interface, guessed, scheme);
            let scalars = names::choices(interface, guessed);
            let is_told = |extent| {
                scalars
                    .iter()
                    .any(|choice| choice.is_named && choice.candidates[0].contains(extent))
            };
            choices.extend(grids::choices(
                kernel.language,
                interface,
                guessed,
                ["ne2", "ne3"].map(is_told),
            ));
            choices.extend(scalars);
            // Most OpenCL kernels without a fixed local size still need the right one, which only groups have.
            let start = |choice: &Choice| {
                usize::from(choice.place == Place::Grid && interface.local.is_none())
            };
            let values =
                choices.iter().map(|choice| choice.candidates[start(choice)].clone()).collect();
            Self {
                kernel,
                interface,
                scheme,
                op,
                choices,
                values,
                is_tried: false,
                arithmetic: None,
            }
        };
        ops.into_iter().map(draft).collect()
    }

    pub fn op(&self) -> Op {
        self.op
    }

    pub fn is_tried(&self) -> bool {
        self.is_tried
    }

    /// Nothing can be tried without a scheme. Attention has too many choices to search through.
    pub fn can_be_tried(&self) -> bool {
        self.scheme.is_some() && self.op.facts().yields != Yields::Means
    }

    /// Itself, and then the same with each narrower arithmetic that its operation can have.
    pub fn arithmetics(&self) -> impl Iterator<Item = Self> {
        let narrower = ARITHMETICS.into_iter().filter(|_| self.is_product()).map(Some);
        [None].into_iter().chain(narrower).map(|arithmetic| Self { arithmetic, ..self.clone() })
    }

    /// The manifest for a trial. Its inputs are those that suit every arithmetic.
    fn trial_text(&self) -> String {
        let arithmetic = ARITHMETICS.last().copied().filter(|_| self.is_product());
        Self { is_tried: true, arithmetic, ..self.clone() }.text()
    }

    pub fn text(&self) -> String {
        let mut text = match self.is_tried {
            true => "# How a host calls the kernel. Each guess is a value under which the kernel was right on small\n\
                     # cases. Your host may pass another, so check them against it.\n",
            false => "# How a host calls the kernel. Values are guessed from names: check each of them.\n",
        }
        .to_owned();
        self.write_all(&mut text).expect("a string takes any text");
        text
    }

    fn write_all(&self, f: &mut String) -> std::fmt::Result {
        self.write_build(f)?;
        let ops = Vec::from_iter(Op::ALL.iter().map(|op| op.name())).join(", ");
        writeln!(f, "op = \"{}\" # {ops}", self.op.name())?;
        let scheme = self.scheme.map_or(BLANK, |scheme| scheme.name);
        writeln!(f, "scheme = \"{scheme}\" # `qconform schemes` lists them.")?;
        if let Some(arithmetic) = self.arithmetic {
            writeln!(f, "arithmetic = \"{arithmetic}\" # A guess: it fails with any wider one.")?;
        }
        for (choice, lines) in self.chosen().filter(|(choice, _)| choice.place == Place::Lines) {
            for line in lines.lines() {
                writeln!(f, "{line}{}", self.mark(choice, " # A guess."))?;
            }
        }
        self.write_bind(f)?;
        self.write_grid(f)?;
        self.write_set(f)
    }

    fn write_build(&self, f: &mut String) -> std::fmt::Result {
        let Kernel { path, entry, defines, include, options, parameters, .. } = self.kernel;
        let literal = |text: &str| super::keys::literal(text).to_string();
        writeln!(
            f,
            "kernel = {}",
            literal(&path.file_name().unwrap_or_default().to_string_lossy())
        )?;
        if let Some(entry) = entry {
            writeln!(f, "entry = {}", literal(entry))?;
        }
        if let Some(list) = parameters {
            writeln!(f, "parameters = {}", quoted(list))?;
        }
        if !defines.is_empty() {
            let defines: Vec<_> = defines.iter().map(|define| literal(define)).collect();
            writeln!(f, "defines = [{}]", defines.join(", "))?;
        }
        if !options.is_empty() {
            writeln!(
                f,
                "options = [{}]",
                Vec::from_iter(options.iter().map(|option| quoted(option))).join(", ")
            )?;
        }
        if !include.is_empty() {
            let folders: Vec<_> = include.iter().map(|to| quoted(&route(path, to))).collect();
            writeln!(f, "include = [{}]", folders.join(", "))?;
        }
        if !self.interface.constants.is_empty() {
            writeln!(
                f,
                "\n# The kernel's specialisation constants. Set those that your host sets."
            )?;
        }
        for constant in &self.interface.constants {
            let name = if constant.name == constant.key {
                String::new()
            } else {
                format!(" # {}", constant.name.escape_debug())
            };
            let line = format!(
                "spec.{} = {}{name}",
                key(&constant.key),
                constant.usual.as_deref().unwrap_or("\"?\"")
            );
            writeln!(
                f,
                "{}{}",
                if constant.is_required { "" } else { "# " },
                line.trim_end_matches(" # ")
            )?;
        }
        if !self.interface.constants.is_empty() {
            writeln!(f)?;
        }
        Ok(())
    }

    fn write_bind(&self, f: &mut String) -> std::fmt::Result {
        writeln!(
            f,
            "\n# What each buffer holds: src, dst, x, ids, params, src.FIELD, table:NAME..."
        )?;
        writeln!(f, "bind = [")?;
        let mut next = 0;
        for (choice, item) in self.chosen() {
            let Place::Bind(at) = choice.place else { continue };
            let binding = &self.interface.bindings[at];
            for _ in std::mem::replace(&mut next, binding.index + 1)..binding.index {
                writeln!(f, "  \"unused\",")?;
            }
            let access = if binding.writable { "writable" } else { "read-only" };
            let (index, name, mark) =
                (binding.index, binding.name.escape_debug(), self.mark(choice, "; a guess"));
            writeln!(f, "  {}, # {index}: `{name}`, {access}{mark}", quoted(item))?;
        }
        writeln!(f, "]")?;
        for image in
            self.interface.bindings.iter().filter(|binding| binding.kind == BindingKind::Image)
        {
            writeln!(
                f,
                "images.{} = \"{BLANK}\" # Its pixel, such as r32ui or rgba32f.",
                key(&image.name)
            )?;
        }
        Ok(())
    }

    fn write_grid(&self, f: &mut String) -> std::fmt::Result {
        let value = |place| {
            self.chosen().find(|(choice, _)| choice.place == place).map_or("", |(_, value)| value)
        };
        let grid = value(Place::Grid).replace("{C}", value(Place::Columns));
        match self.is_tried {
            true => {
                writeln!(f, "\n# A guess. `threads` counts invocations, and `groups` workgroups.")?
            }
            false => {
                let (each, _) = self.op.facts().usual_grid;
                writeln!(
                    f,
                    "\n# A guess: one invocation for each {each}. `groups` counts workgroups instead."
                )?
            }
        }
        writeln!(f, "{}", grids::tidied(&grid))?;
        let needs_local = Backend::of(self.kernel.language).properties().needs_local_size;
        match self.interface.local {
            Some([x, y, z]) => writeln!(f, "# The kernel's workgroup is {x} x {y} x {z}.")?,
            None if needs_local || grid.starts_with("groups") => {
                writeln!(f, "local = {} # A guess.", value(Place::Local))?
            }
            None => writeln!(f, "# local = 64 # If the host rounds the grid up to a local size.")?,
        }
        if !self.is_tried {
            writeln!(f, "\n# output = \"f16\" # If the result is not f32.")?;
        }
        writeln!(f, "# multiple = {{ blocks = 64 }} # If the kernel takes only some shapes.")
    }

    fn write_set(&self, f: &mut String) -> std::fmt::Result {
        let mut is_first = true;
        for (choice, value) in self.chosen() {
            let Place::Set(at) = choice.place else { continue };
            let scalar = &names::scalars(self.interface)[at];
            let is_passed = |(choice, item): (&Choice, &str)| match (&choice.place, scalar.home) {
                (Place::Bind(at), Home::Binding(index)) => {
                    self.interface.bindings[*at].index != index || item == "params"
                }
                _ => true,
            };
            if !self.chosen().all(is_passed) {
                continue;
            }
            if std::mem::take(&mut is_first) {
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
            let letter = match scalar.kind {
                ScalarKind::Unsigned => 'u',
                ScalarKind::Signed => 'i',
                ScalarKind::Float => 'f',
            };
            let shown = if value.parse::<f64>().is_ok() { value.to_owned() } else { quoted(value) };
            let mark = self.mark(choice, "; a guess");
            writeln!(f, "{} = {shown} # {letter}{}{mark}", key(&label(scalar)), scalar.bytes * 8)?;
        }
        Ok(())
    }

    /// Each choice with what is written for it.
    fn chosen(&self) -> impl Iterator<Item = (&Choice, &str)> {
        self.choices.iter().zip(&self.values).map(|(choice, value)| {
            match (self.is_tried, choice.is_named) {
                (true, _) => (choice, &**value),
                (false, true) => (choice, &*choice.candidates[0]),
                (false, false) => (choice, BLANK),
            }
        })
    }

    /// `words`, if a choice rests on a trial and not on a name alone.
    fn mark(&self, choice: &Choice, words: &'static str) -> &'static str {
        if self.is_tried && (choice.candidates.len() > 1 || !choice.is_named) { words } else { "" }
    }

    fn is_product(&self) -> bool {
        self.op.is_product()
    }
}

impl Choice {
    fn new(
        place: Place,
        is_named: bool,
        candidates: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let mut distinct = Vec::new();
        for candidate in candidates.into_iter().map(|candidate| candidate.to_string()) {
            if !distinct.contains(&candidate) {
                distinct.push(candidate);
            }
        }
        Self { place, candidates: distinct, is_named }
    }
}

/// The scalar's name, or its offset where it has none.
fn label(scalar: &Scalar) -> String {
    if scalar.name.is_empty() { format!("@{}", scalar.offset) } else { scalar.name.clone() }
}

/// A name in lower case and without underscores.
fn bare(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

/// A name without the `_0` that translators such as Slang add.
fn unnumbered(name: &str) -> &str {
    name.strip_suffix("_0").unwrap_or(name)
}

fn mentions(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| bare(name).contains(word))
}

fn key(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        name.to_owned()
    } else {
        quoted(name)
    }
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
