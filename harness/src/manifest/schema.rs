//! The JSON Schema of manifests, with which editors complete and check them.

use qconform_reference::schemes;
use serde_json::{Map, Value, json};

use super::keys;

pub(crate) fn json() -> Value {
    let mut schema = object(keys::names().map(|key| (key, reference(key))));
    let define = |(name, about, schema): (&str, _, fn() -> Value)| {
        (name.to_owned(), described(about, schema()))
    };
    let mut definitions: Map<_, _> = keys::described().into_iter().map(define).collect();
    let names = schemes().iter().flat_map(|s| [s.name.to_owned(), s.name.to_uppercase()]);
    definitions.insert("scheme_name".to_owned(), words(names));
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("qconform manifest");
    schema["definitions"] = definitions.into();
    schema
}

pub(super) fn text() -> Value {
    json!({ "type": "string" })
}

pub(super) fn boolean() -> Value {
    json!({ "type": "boolean" })
}

pub(super) fn formula() -> Value {
    json!({ "type": ["string", "integer"] })
}

/// A table of the values of scalars or constants.
pub(super) fn settings() -> Value {
    table(json!({ "type": ["string", "number", "boolean", "object"] }))
}

pub(super) fn described(description: &str, mut schema: Value) -> Value {
    schema["description"] = description.into();
    schema
}

pub(super) fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

pub(super) fn object(properties: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Value {
    let properties = Value::from_iter(properties);
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

pub(super) fn table(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}

pub(super) fn list(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

pub(super) fn one_or_more(item: Value) -> Value {
    any([item.clone(), list(item)])
}

pub(super) fn any(choices: impl IntoIterator<Item = Value>) -> Value {
    json!({ "anyOf": Value::from_iter(choices) })
}

pub(super) fn words(words: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    json!({ "enum": Value::from_iter(words) })
}
