//! Writes a job as a manifest of its own, which names no file but the kernel beside it.

use qconform_reference::Scheme;
use toml::{Table, Value};

use crate::formula::Formula;
use crate::input_error::Placed;
use crate::job::{Call, Grid, Item, Job, Kernel, Reorder, Setting};
use crate::manifest::{FLOAT_MODES, FLOAT_WIDTHS};

/// The manifest of `job`, whose kernel is now in `file`. Of `set` it keeps the keys that are `used`.
pub(super) fn text(job: &Job, kernel: &Kernel, file: &str, used: &dyn Fn(&str) -> bool) -> String {
    let mut keys = Keys(Table::new());
    keys.put("format", 1);
    keys.put("kernel", file);
    keys.put("name", literal(&job.name));
    keys.put("op", job.op.name());
    match job.tag {
        Some(tag) => keys.table("scheme", [(job.scheme.name, tag)]),
        None => keys.put("scheme", job.scheme.name),
    }
    keys.list("allow", job.allow.iter().map(|deviation| deviation.name()));
    kernel.entry.iter().for_each(|entry| keys.put("entry", literal(entry)));
    keys.list("defines", kernel.defines.iter().map(|define| literal(define)));
    keys.list("options", kernel.options.iter().cloned());
    keys.table("spec", kernel.spec.iter().map(|(name, value)| (name, setting(value))));
    kernel.subgroup.iter().for_each(|&size| keys.put("subgroup", size));
    let modes = FLOAT_WIDTHS.into_iter().map(|(name, width)| {
        let is_set = |mode| {
            kernel
                .float_controls
                .iter()
                .any(|control| (control.mode, control.width) == (mode, width))
        };
        (
            name,
            Vec::from_iter(
                FLOAT_MODES.into_iter().filter(|(_, mode)| is_set(*mode)).map(|(name, _)| name),
            ),
        )
    });
    keys.table("float_controls", modes.filter(|(_, modes)| !modes.is_empty()));
    if let Some(call) = &job.call {
        keys.call(job, call, used);
    }
    keys.0.to_string()
}

/// A manifest's keys. An empty list or table is left out, as not every language takes it.
struct Keys(Table);

impl Keys {
    fn put(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(key.to_owned(), value.into());
    }

    fn list(&mut self, key: &str, items: impl IntoIterator<Item = impl Into<Value>>) {
        let items: Vec<Value> = items.into_iter().map(Into::into).collect();
        if !items.is_empty() {
            self.put(key, items);
        }
    }

    fn table(
        &mut self,
        key: &str,
        entries: impl IntoIterator<Item = (impl ToString, impl Into<Value>)>,
    ) {
        let table: Table =
            entries.into_iter().map(|(name, value)| (name.to_string(), value.into())).collect();
        if !table.is_empty() {
            self.put(key, table);
        }
    }

    fn call(&mut self, job: &Job, call: &Call, used: &dyn Fn(&str) -> bool) {
        let buffer = |items: &Vec<Item>| match &items[..] {
            [only] => Value::from(item(job, only)),
            _ => Vec::from_iter(items.iter().map(|one| item(job, one))).into(),
        };
        self.list("bind", call.bind.value.iter().map(buffer));
        self.table(
            "set",
            call.set
                .iter()
                .filter(|(name, _)| used(name))
                .map(|(name, value)| (name, setting(value))),
        );
        let grid = if matches!(call.grid.value, Grid::Threads(_)) { "threads" } else { "groups" };
        self.list(grid, call.grid.value.formulas().iter().map(Formula::to_string));
        self.list(
            "local",
            call.local.iter().flat_map(|local| &local.value).map(Formula::to_string),
        );
        self.put("output", call.output.name());
        if job.op.has(crate::job::Tensor::X) {
            self.put("activations", call.activations.name());
        }
        if call.zeroed {
            self.put("init", "zero");
        }
        if call.f16_precision {
            self.put("precision", "f16");
        }
        self.table(
            "padding",
            call.padding.iter().map(|(tensor, &bytes)| (tensor.name(), bytes as i64)),
        );
        self.table("multiple", call.multiple.iter().map(|(name, &of)| (name, of as i64)));
        self.table("maximum", call.maximum.iter().map(|(name, &most)| (name, most as i64)));
        if !call.permuted {
            self.put("permuted", false);
        }
        if !call.broadcast {
            self.put("broadcast", false);
        }
        let Scheme { fields, block_bytes, .. } = job.scheme;
        if call.block_stride != *block_bytes {
            self.put("block_stride", call.block_stride as i64);
        }
        let moved =
            fields.iter().zip(&call.field_offsets).filter(|(field, at)| field.offset != **at);
        self.table("field_offsets", moved.map(|(field, &at)| (field.name, at as i64)));
    }
}

fn item(job: &Job, item: &Item) -> String {
    let label = item.label(job);
    match item {
        Item::Plane { steps, .. } => steps.iter().fold(label, |text, step| match step {
            Reorder::Unshuffle { bits, run } => format!("{text} | unshuffle {bits} {run}"),
            Reorder::Transpose { unit, tile: None } => format!("{text} | transpose {unit}"),
            Reorder::Transpose { unit, tile: Some(rows) } => {
                format!("{text} | transpose {unit} {rows}")
            }
        }),
        Item::Scales { per } | Item::Mins { per } => format!("{label} | per {per}"),
        Item::Local(bytes) => format!("{label}:{bytes}"),
        Item::Tensor(_) | Item::Table(_) | Item::Params | Item::Unused => label,
    }
}

fn setting(setting: &Placed<Setting>) -> Value {
    match &setting.value {
        Setting::Formula(formula) => formula.to_string().into(),
        Setting::Float(number) => (*number).into(),
    }
}

/// Text in which no brace starts a placeholder.
fn literal(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}
