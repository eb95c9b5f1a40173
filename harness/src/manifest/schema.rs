//! The JSON Schema of manifests, with which editors complete and check them.

use qconform_reference::{Deviation, Output, schemes, table_names};
use serde_json::{Map, Value, json};

use super::{FORMAT, call, keys, known, target};
use crate::job::{Op, Tensor};

pub(crate) fn json() -> Value {
    let mut schema = object(keys::names().map(|key| (key, reference(key))));
    let mut definitions: Map<_, _> =
        keys::names().map(|key| (key.to_owned(), described(of_key(key)))).collect();
    let names = schemes().iter().flat_map(|s| [s.name.to_owned(), s.name.to_uppercase()]);
    definitions.insert("scheme_name".to_owned(), words(names));
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("qconform manifest");
    schema["definitions"] = definitions.into();
    schema
}

fn of_key(key: &str) -> (&'static str, Value) {
    let text = || json!({ "type": "string" });
    let formula = || json!({ "type": ["string", "integer"] });
    let setting = || json!({ "type": ["string", "number", "boolean", "object"] });
    let grid = || {
        any([
            formula(),
            json!({ "type": "array", "items": formula(), "minItems": 1, "maxItems": 3 }),
        ])
    };
    let bounds = || {
        let mut table = table(any([formula(), table(formula())]));
        let tensors = Tensor::ALL.map(|tensor| tensor.name().to_owned());
        table["propertyNames"] = words(call::constrainable().chain(tensors));
        table
    };
    match key {
        "format" => ("The version of the manifest format", json!({ "const": FORMAT })),
        "variant" => (
            "Jobs that override the top level",
            list(object(keys::of_variant().map(|key| (key, reference(key))))),
        ),
        "name" => ("The label in reports and job ids", text()),
        "op" => ("What the kernel computes", words(Op::ALL.map(Op::name))),
        "scheme" => ("A scheme, a list, a table from scheme to tag, or \"all\"", {
            let mut tags = table(formula());
            tags["propertyNames"] = reference("scheme_name");
            any([one_or_more(reference("scheme_name")), tags, json!({ "const": "all" })])
        }),
        "allow" => (
            "Deviations allowed beyond the default ones",
            one_or_more(words(Deviation::ALL.map(Deviation::name))),
        ),
        "known" => ("Expected failures", {
            let mut entry = object(keys::KNOWN.map(|key| (key, described(of_known_key(key)))));
            entry["required"] = json!(["reason"]);
            list(entry)
        }),
        "kernel" => ("The source file, relative to the manifest", text()),
        "entry" => ("The entry point, if there are several", text()),
        "include" => ("Folders of included files", one_or_more(text())),
        "defines" => ("Macros, as NAME or NAME=VALUE", one_or_more(text())),
        "options" => ("Options for glslc or the OpenCL compiler", one_or_more(text())),
        "spec" => ("Specialisation constants by id, or overrides by name", table(setting())),
        "subgroup" => ("The required subgroup size", words((0..8).map(|power| 1 << power))),
        "float_controls" => ("Vulkan execution modes, by float type", {
            let modes = one_or_more(words(target::FLOAT_MODES.map(|(name, _)| name)));
            any([object(target::FLOAT_WIDTHS.map(|(name, _)| (name, modes.clone()))), modes])
        }),
        "bind" => ("What each buffer holds, in binding order", {
            let plain = ["src", "dst", "x", "ids", "params", "unused"].map(str::to_owned);
            let usual = plain.into_iter().chain(table_names().map(|name| format!("table:{name}")));
            list(one_or_more(json!({ "type": "string", "examples": usual.collect::<Vec<_>>() })))
        }),
        "set" => ("Scalars by name, by \"@OFFSET\", or \"*\" for the rest", table(setting())),
        "threads" => ("Invocations in each dimension", grid()),
        "groups" => ("Workgroups in each dimension", grid()),
        "local" => ("The OpenCL local size", grid()),
        "output" => ("The type of the result", words(Output::ALL.map(Output::name))),
        "activations" => ("The type of x", words(call::ACTIVATIONS.map(Output::name))),
        "init" => ("What the output holds before a launch", words(["poison", "zero"])),
        "padding" => (
            "Zero bytes that the host promises behind an input",
            object(call::INPUTS.map(|tensor| (tensor.name(), formula()))),
        ),
        "block_stride" => ("Bytes from one block to the next", formula()),
        "field_offsets" => ("Where fields lie in a padded block", table(formula())),
        "multiple" => ("What shapes, offsets and strides are multiples of", bounds()),
        "maximum" => ("The greatest shapes, offsets and strides", bounds()),
        "broadcast" => {
            ("Whether batches can share their row indices", json!({ "type": "boolean" }))
        }
        "permuted" => ("Whether inputs can be permuted views", json!({ "type": "boolean" })),
        "precision" => ("The type in which the kernel computes", words(["f32", "f16"])),
        "exec" => ("A program that turns blocks into f32", text()),
        "exec_args" => ("The program's arguments", one_or_more(text())),
        "library" => ("A shared library with a decoder", text()),
        "symbol" => ("The library's function", text()),
        _ => unreachable!("`{key}` is in the list of keys, so it needs a schema"),
    }
}

fn of_known_key(key: &str) -> (&'static str, Value) {
    let text = json!({ "type": "string" });
    match key {
        "reason" => ("Why the job fails", text),
        "scheme" => ("Only these schemes", one_or_more(reference("scheme_name"))),
        "name" => ("Only kernels with these labels", one_or_more(text)),
        "entry" => ("Only these entry points", one_or_more(text)),
        "device" => ("Only devices whose name holds this", text),
        "verdict" => ("The expected verdict", words(known::failures().iter().map(|v| v.name()))),
        "digest" => ("The digest of the wrong output, from results.json", text),
        _ => unreachable!("`{key}` is in the list of keys, so it needs a schema"),
    }
}

fn described((description, mut schema): (&str, Value)) -> Value {
    schema["description"] = description.into();
    schema
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

fn object(properties: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    let properties = Value::from_iter(properties);
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn table(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}

fn list(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

fn one_or_more(item: Value) -> Value {
    any([item.clone(), list(item)])
}

fn any(choices: impl IntoIterator<Item = Value>) -> Value {
    json!({ "anyOf": Value::from_iter(choices) })
}

fn words(words: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    json!({ "enum": Value::from_iter(words) })
}
