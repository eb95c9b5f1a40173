//! Reads `set`, and catches the names in it that no kernel of the manifest can declare.

use std::collections::{BTreeMap, BTreeSet};

use toml::de::DeValue;

use super::keys::{self, Given};
use super::node::Node;
use crate::formula::{Formula, Setting};
use crate::input_error::{InputError, Placed, nearest};
use crate::job::Job;
use crate::source::{self, Code, Source};

pub(super) fn read(
    &Given { variant, scope, .. }: &Given<'_>,
) -> Result<BTreeMap<String, Placed<Setting>>, InputError> {
    let mut set = BTreeMap::new();
    for table in variant.each("set") {
        // Variants may share a table of which each kernel declares only a part.
        let is_own = variant.step.as_ref().or(variant.own.as_ref()).is_none_or(|own| {
            own.get("set").is_some_and(|own| own.key_place() == table.key_place())
        });
        for entry in table.entries()? {
            let setting = setting(&entry)?;
            if let (Setting::Formula(formula), true) = (&setting, is_own) {
                scope.check(&entry, formula)?;
            }
            set.insert(name(&entry)?, entry.placed(setting));
        }
    }
    Ok(set)
}

pub(super) fn setting(node: &Node<'_>) -> Result<Setting, InputError> {
    match node.value() {
        DeValue::Float(float) => {
            let value = float.as_str().parse().ok().filter(|value: &f64| value.is_finite());
            value.map(Setting::Float).ok_or_else(|| node.error("expected a finite number"))
        }
        DeValue::Boolean(truth) => Ok(Setting::Formula(Formula::number((*truth).into()))),
        _ => node.formula().map(Setting::Formula),
    }
}

/// A table of settings, as a manifest has it.
pub(super) fn written(settings: &BTreeMap<String, Placed<Setting>>) -> Option<toml::Value> {
    keys::entries(settings.iter().map(|(name, setting)| match &setting.value {
        Setting::Formula(formula) => (name, toml::Value::from(formula.to_string())),
        Setting::Float(number) => (name, (*number).into()),
    }))
}

fn name(entry: &Node<'_>) -> Result<String, InputError> {
    let key = &entry.key;
    match key.strip_prefix('@').map(str::parse::<usize>) {
        Some(Ok(offset)) => Ok(format!("@{offset}")),
        None if key == "*" || !source::leading_name(key).is_empty() => Ok(key.clone()),
        _ => Err(entry
            .key_error(format!("`{key}` names no scalar"))
            .help("expected the kernel's name for it, a byte offset such as \"@8\", or \"*\"")),
    }
}

/// Refuses a name that occurs in no source. Only reflection can tell whether one that does occur
/// is a scalar; this check needs no driver, and holds even when a run selects some of the jobs.
pub(super) fn check_names(jobs: &[Job]) -> Result<(), InputError> {
    let settings = jobs.iter().flat_map(Job::calls).flat_map(|call| &call.set);
    let mut unseen: BTreeMap<_, _> =
        settings.map(|(name, setting)| (source::leading_name(name), setting)).collect();
    unseen.remove("");
    let mut words = BTreeSet::new();
    for kernel in jobs.iter().flat_map(Job::kernels) {
        if unseen.is_empty() {
            break;
        }
        let text = match Source::load(kernel).map(|source| source.code) {
            Ok(Code::Text(text)) => format!("{text} {}", kernel.defines.join(" ")),
            // A source that does not load is reported by its build, and SPIR-V by reflection.
            Ok(Code::Spirv(_)) | Err(_) => return Ok(()),
        };
        let found: BTreeSet<_> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        unseen.retain(|name, _| !found.contains(name) && !kernel.language.may_invent(name));
        words.extend(found.into_iter().map(str::to_owned));
        // Token pasting can make a name that is spelt out nowhere.
        if text.contains("##") {
            return Ok(());
        }
    }
    let Some((name, setting)) = unseen.pop_first() else { return Ok(()) };
    let help = if keys::names().any(|key| key == name) {
        format!("if this is the manifest's key `{name}`, move it above the line that opens `set`")
    } else if let Some(meant) = nearest(name, words.iter().map(String::as_str)) {
        format!("did you mean `{meant}`?")
    } else {
        "remove it, or see the kernel's scalars with `qconform init`".to_owned()
    };
    let message = format!("no kernel of this manifest has a scalar `{name}`");
    Err(InputError::new(message, setting.place.as_ref()).help(help))
}
