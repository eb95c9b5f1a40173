//! The keys of a manifest. A key is one entry of a table: its name, its schema, and how it is read
//! and written. The reader, the JSON Schema and a replay folder's manifest all go through these.

use std::collections::BTreeSet;

use qconform_reference::{Deviation, Scheme};
use serde_json::json;
use toml::Value;

use super::node::Node;
use super::schema::{any, boolean, list, object, one_or_more, reference, table, text, words};
use super::scope::Scope;
use super::variant::{V_SCHEME, Variant};
use super::{FORMAT, build, call, known, schema, served};
use crate::input_error::InputError;
use crate::job::Job;
use crate::op::Op;
use crate::source::{Kernel, Language};

/// Makes the JSON Schema of a key's value.
type Schema = fn() -> serde_json::Value;

/// A key that says something of a `T`.
pub(super) struct Key<T> {
    pub name: &'static str,
    /// What editors show of it.
    pub about: &'static str,
    pub schema: Schema,
    /// Puts a given value into `T`, which starts with its defaults.
    pub read: fn(&Given<'_>, &mut T) -> Result<(), InputError>,
    /// The value that reads back as the same `T`, for a job of this scheme.
    pub write: fn(&T, &Scheme) -> Option<Value>,
    /// The languages that the key is an error with, since their compilers would not heed it.
    pub refused_by: &'static [Language],
    /// Whether an operation has a use for it.
    pub matters_to: fn(Op) -> bool,
}

/// A key's value, and the job that it is read for.
pub(super) struct Given<'a> {
    pub node: &'a Node<'a>,
    pub variant: &'a Variant<'a>,
    pub scope: &'a Scope,
    /// `None` for a program or a library.
    pub language: Option<Language>,
}

impl<T> Key<T> {
    /// What an entry does not say. Such a key has no `read` of its own, because it decides which
    /// jobs there are, and it has no `write`, because a replay folder has one job and one file.
    pub const USUAL: Self = Self {
        name: "",
        about: "",
        schema: text,
        read: |_, _| Ok(()),
        write: |_, _| None,
        refused_by: &[],
        matters_to: |_| true,
    };

    pub const fn new(name: &'static str, about: &'static str, schema: Schema) -> Self {
        Self { name, about, schema, ..Self::USUAL }
    }
}

/// Only at the top level.
pub(super) const TOP: &[Key<Job>] = &[
    Key {
        write: |_, _| Some(FORMAT.into()),
        ..Key::new("format", "The version of the manifest format", || json!({ "const": FORMAT }))
    },
    Key::new("variant", "Jobs that override the top level", || {
        list(object(of_variant().map(|key| (key, reference(key)))))
    }),
];

/// What any job can have.
pub(super) const JOB: &[Key<Job>] = &[
    Key {
        read: |given, job| given.scope.fill(given.node).map(|name| job.name = name),
        write: |job, _| Some(literal(&job.name)),
        ..Key::new("name", "The label in reports and job ids", text)
    },
    Key {
        write: |job, _| Some(job.op.name().into()),
        ..Key::new("op", "What the kernel computes", || {
            one_or_more(words(Op::ALL.iter().map(|op| op.name())))
        })
    },
    Key {
        write: |job, scheme| {
            job.tag.map_or(Some(scheme.name.into()), |tag| entries([(scheme.name, tag)]))
        },
        ..Key::new("scheme", "A scheme, a list, a table from scheme to tag, or \"all\"", || {
            let mut tags = table(schema::formula());
            tags["propertyNames"] = reference("scheme_name");
            any([one_or_more(reference("scheme_name")), tags, json!({ "const": "all" })])
        })
    },
    Key {
        write: |job, scheme| (job.values != scheme).then(|| job.values.name.into()),
        ..Key::new(V_SCHEME, "The scheme of attention's values: a name, a list, or \"all\"", || {
            any([one_or_more(reference("scheme_name")), json!({ "const": "all" })])
        })
    },
    Key {
        read: |given, job| {
            let deviation =
                |item: &Node<'_>| item.choice("deviation", &Deviation::ALL, Deviation::name);
            given
                .node
                .items()
                .iter()
                .map(deviation)
                .collect::<Result<_, _>>()
                .map(|set| job.allow = set)
        },
        write: |job, _| items(job.allow.iter().map(Deviation::name)),
        ..Key::new("allow", "Deviations allowed beyond the default ones", || {
            one_or_more(words(Deviation::ALL.map(Deviation::name)))
        })
    },
    Key {
        read: |given, job| given.node.boolean().map(|is_so| job.on_request = is_so),
        ..Key::new(
            "on_request",
            "Whether a run of other jobs leaves it out, unless --backend is given",
            boolean,
        )
    },
    Key::new("known", "Expected failures", known::schema),
    Key::new("kernel", "The source file, relative to the manifest", text),
    Key::new("ggml", "The folder of a built ggml, relative to the manifest", text),
    Key::new(
        "env",
        "Environment variables for ggml, a program that stays or a Python function",
        || table(json!({ "type": ["string", "integer"] })),
    ),
    Key {
        read: arithmetic,
        write: |job, _| job.arithmetic.map(|arithmetic| arithmetic.to_string().into()),
        ..Key::new(
            "arithmetic",
            "What a product narrows; for an engine, the most that it may",
            text,
        )
    },
    Key::new("step", "Kernels that are launched one after another", || {
        list(object(OF_STEP.map(|key| (key, reference(key)))))
    }),
    Key::new("exec", "A program that turns blocks into f32", text),
    Key::new("exec_args", "The program's arguments", || one_or_more(text())),
    Key::new("library", "A shared library with a decoder", text),
    Key::new("symbol", "The library's function", text),
    Key::new("python", "A Python function, as module:function", text),
    Key::new("serve", "A program that stays, and speaks qconform's protocol", text),
    Key::new("serve_args", "That program's arguments", || one_or_more(text())),
    Key::new(served::INPUTS, "The optional inputs that such a function or program takes", || {
        let optional = Op::ALL.iter().flat_map(|op| op.optional_inputs());
        one_or_more(words(BTreeSet::from_iter(optional.map(|spec| spec.operand.name))))
    }),
];

/// The keys that each step has for itself. All others hold for the whole job.
pub(super) const OF_STEP: [&str; 14] = [
    "kernel",
    "entry",
    "include",
    "defines",
    "options",
    "spec",
    "float_controls",
    "images",
    "parameters",
    "bind",
    "set",
    "threads",
    "groups",
    "local",
];

fn arithmetic(given: &Given<'_>, job: &mut Job) -> Result<(), InputError> {
    let help = "write it as a run prints it, such as \"8-bit x, f16 weights, f32 sum\"";
    job.arithmetic =
        Some(given.node.text()?.parse().map_err(|why: String| given.node.error(why).help(help))?);
    Ok(())
}

/// The name, description and schema of every key, the top level's own first.
pub(super) fn described() -> Vec<(&'static str, &'static str, Schema)> {
    let of_job = TOP.iter().chain(JOB).map(|key| (key.name, key.about, key.schema));
    let of_build = build::KEYS.iter().map(|key| (key.name, key.about, key.schema));
    of_job
        .chain(of_build)
        .chain(call::KEYS.iter().map(|key| (key.name, key.about, key.schema)))
        .collect()
}

/// Every key of the top level.
pub(super) fn names() -> impl Iterator<Item = &'static str> + Clone {
    described().into_iter().map(|(name, ..)| name)
}

pub(super) fn of_variant() -> impl Iterator<Item = &'static str> + Clone {
    names().skip(TOP.len())
}

/// The first of these keys that a variant has.
pub(super) fn first_given<'a, T>(
    keys: &[Key<T>],
    variant: &'a Variant<'a>,
) -> Option<&'a Node<'a>> {
    keys.iter().find_map(|key| variant.get(key.name))
}

/// Reads those of these keys that a variant has.
pub(super) fn read<T>(
    keys: &[Key<T>],
    variant: &Variant<'_>,
    scope: &Scope,
    language: Option<Language>,
    into: &mut T,
) -> Result<(), InputError> {
    for (key, node) in keys.iter().filter_map(|key| Some((key, variant.get(key.name)?))) {
        if let Some(language) = language.filter(|language| key.refused_by.contains(language)) {
            return Err(node.does_not_apply(language.name()));
        }
        (key.read)(&Given { node, variant, scope, language }, into)?;
    }
    Ok(())
}

/// The manifest of a kernel's job. The source of each of its steps is now one of `files`, beside it.
pub(crate) fn write(job: &Job, files: &[String]) -> String {
    fn values<'a, T>(
        keys: &'a [Key<T>],
        of: &'a T,
        scheme: &'a Scheme,
    ) -> impl Iterator<Item = (String, Value)> + 'a {
        keys.iter().filter_map(|key| Some((key.name.to_owned(), (key.write)(of, scheme)?)))
    }
    let of_step = |(at, (kernel, file)): (usize, (&Kernel, &String))| {
        let mut table = toml::Table::from_iter([("kernel".to_owned(), file.as_str().into())]);
        table.extend(values(build::KEYS, kernel, job.scheme));
        table.extend(
            job.calls().nth(at).into_iter().flat_map(|call| values(call::KEYS, call, job.scheme)),
        );
        table
    };
    let mut steps: Vec<_> = job.kernels().zip(files).enumerate().map(of_step).collect();
    let mut table = steps.last().cloned().unwrap_or_default();
    if steps.len() > 1 {
        table.retain(|key, _| !OF_STEP.contains(&key));
        steps.iter_mut().for_each(|step| step.retain(|key, _| OF_STEP.contains(&key)));
        table.insert("step".to_owned(), steps.into());
    }
    table.extend(values(TOP, job, job.scheme).chain(values(JOB, job, job.scheme)));
    table.to_string()
}

/// A list to be written. An empty one is left out, as not every language takes its key.
pub(super) fn items(items: impl IntoIterator<Item = impl Into<Value>>) -> Option<Value> {
    let items: Vec<Value> = items.into_iter().map(Into::into).collect();
    (!items.is_empty()).then(|| items.into())
}

/// As [`items`], for a table.
pub(super) fn entries(
    entries: impl IntoIterator<Item = (impl ToString, impl Into<Value>)>,
) -> Option<Value> {
    let table: toml::Table =
        entries.into_iter().map(|(name, value)| (name.to_string(), value.into())).collect();
    (!table.is_empty()).then(|| table.into())
}

/// Text in which no brace starts a placeholder.
pub(super) fn literal(text: &str) -> Value {
    text.replace('{', "{{").replace('}', "}}").into()
}
