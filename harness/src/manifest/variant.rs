//! A `[[variant]]` laid over the top level, and the job that it gives for each of its schemes.

use qconform_reference::{Scheme, schemes};
use toml::de::DeValue;

use super::node::{Node, Table};
use super::scope::{Scope, Tag};
use super::{
    Options, call, distinguished, identified, is_one_of_all, is_one_of_all_for, keys, plain_job,
    served, subject, whole,
};
use crate::case::Holds;
use crate::input_error::{InputError, Place};
use crate::job::{Job, Step};
use crate::op::Op;

const MAX_TAG_BYTES: usize = 256;
const MAX_STEPS: usize = 8;
pub(super) const V_SCHEME: &str = "v_scheme";

/// A manifest without variants is one variant, with nothing of its own.
pub(super) struct Variant<'a> {
    top: &'a Table<'a>,
    pub own: Option<Table<'a>>,
    /// The `[[step]]` that is laid over both in turn.
    pub step: Option<Table<'a>>,
}

impl<'a> Variant<'a> {
    pub fn all(top: &'a Table<'a>) -> Result<Vec<Self>, InputError> {
        let Some(variants) = top.get("variant") else {
            return Ok(vec![Self { top, own: None, step: None }]);
        };
        let variant = |own: Table<'a>| {
            if let Some(entry) = keys::TOP.iter().find_map(|key| own.get(key.name)) {
                let message = format!("`{}` belongs at the top of the manifest", entry.key);
                return Err(entry.key_error(message));
            }
            own.allow_only(keys::of_variant())?;
            Ok(Self { top, own: Some(own), step: None })
        };
        variants.tables()?.into_iter().map(variant).collect()
    }

    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.each(key).last()
    }

    /// The key's value at the top level, then in the variant.
    pub fn each(&self, key: &str) -> impl Iterator<Item = &Node<'a>> {
        self.layers().filter_map(move |layer| layer.get(key))
    }

    /// Whichever is given of several keys that replace each other.
    pub fn one_of(&self, keys: &[&str]) -> Result<Option<&Node<'a>>, InputError> {
        let mut chosen = None;
        for layer in self.layers() {
            let mut given = layer.entries.iter().filter(|entry| keys.contains(&&*entry.key));
            match (given.next(), given.next()) {
                (Some(first), Some(second)) => {
                    let message = format!("give `{}` or `{}`, not both", first.key, second.key);
                    return Err(second.key_error(message));
                }
                (first, _) => chosen = first.or(chosen),
            }
        }
        Ok(chosen)
    }

    /// The items of a list; none if the key is absent.
    pub fn items(&self, key: &str) -> Vec<Node<'a>> {
        self.get(key).map(Node::items).unwrap_or_default()
    }

    pub fn missing(&self, key: &str, example: &str) -> InputError {
        // In TOML, whatever follows `[set]` belongs to it.
        let tables = self.layers().flat_map(|layer| &layer.entries);
        for (outer, table) in tables.filter_map(|entry| Some((entry, entry.table().ok()?))) {
            if let Some(stray) = table.get(key) {
                let outer = &outer.key;
                return stray
                    .key_error(format!("`{key}` has slipped into the table `{outer}`"))
                    .help(format!("move it above the line that opens `{outer}`"));
            }
        }
        let whole = match (&self.step, &self.own) {
            (Some(_), _) => "step",
            (_, Some(_)) => "variant",
            _ => "manifest",
        };
        InputError::new(format!("this {whole} has no `{key}`"), Some(self.place()))
            .help(format!("add a line such as `{key} = {example}`"))
    }

    /// One for each operation and scheme. An engine has all of both, unless the manifest chooses.
    pub fn scopes(&self) -> Result<Vec<Scope>, InputError> {
        let is_engine = self.one_of(&subject::KINDS)?.is_some_and(|kind| kind.key == "ggml");
        let known = if is_engine { Op::of_engines().collect() } else { Op::ALL.to_vec() };
        let ops = match self.get("op") {
            None if is_engine => known,
            None => vec![Op::DEFAULT],
            Some(op) => {
                let names =
                    if is_engine && !op.items().is_empty() { op.items() } else { vec![op.clone()] };
                names
                    .iter()
                    .map(|name| name.choice("operation", &known, Op::name))
                    .collect::<Result<_, _>>()?
            }
        };
        let scopes = ops.iter().map(|&op| self.scopes_of(op, &ops, is_engine));
        let mut all = Vec::new();
        for scope in scopes.collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
            for values in self.values_of(&scope, is_engine)? {
                let forms = if is_engine {
                    scope.op.engine_forms_for(scope.scheme, values)
                } else {
                    vec![0]
                };
                all.extend(forms.into_iter().map(|form| Scope { values, form, ..scope.clone() }));
            }
        }
        match self
            .get(V_SCHEME)
            .filter(|_| all.iter().all(|scope| scope.op.holding(Holds::Values).is_none()))
        {
            Some(given) => Err(given.does_not_apply(&format!("`{}`", all[0].op.name()))),
            None => Ok(all),
        }
    }

    /// The second schemes that go with a scope's own.
    fn values_of(
        &self,
        scope: &Scope,
        is_engine: bool,
    ) -> Result<Vec<&'static Scheme>, InputError> {
        let op = scope.op;
        let Some(given) = self.get(V_SCHEME).filter(|_| op.holding(Holds::Values).is_some()) else {
            return Ok(if is_engine { op.usual_values(scope.scheme) } else { vec![scope.scheme] });
        };
        let taken: Vec<_> = schemes().iter().copied().filter(|scheme| op.takes(scheme)).collect();
        if is_all(given) {
            return Ok(taken
                .into_iter()
                .filter(|scheme| is_engine || (is_one_of_all(scheme) && scheme.is_quantised()))
                .collect());
        }
        let mut all = Vec::new();
        for node in given.items() {
            let scheme = node.choice("scheme", &taken, |scheme| scheme.name)?;
            if all.contains(&scheme) {
                return Err(node.error(format!("{scheme} is listed twice")));
            }
            all.push(scheme);
        }
        if all.is_empty() {
            Err(given.error(format!("`{V_SCHEME}` names no scheme")))
        } else {
            Ok(all)
        }
    }

    /// `ops` are all the variant's operations. A listed scheme must belong to at least one.
    fn scopes_of(&self, op: Op, ops: &[Op], is_engine: bool) -> Result<Vec<Scope>, InputError> {
        let subgroup = self.get("subgroup").map(subgroup_size).transpose()?;
        let takes = || schemes().iter().copied().filter(move |scheme| op.takes(scheme));
        let scope = |scheme, tag| Scope { op, scheme, values: scheme, form: 0, tag, subgroup };

        if self.get("scheme").map_or(is_engine, is_all) {
            let all = takes().filter(|scheme| is_engine || is_one_of_all_for(op, scheme));
            return Ok(all.map(|scheme| scope(scheme, None)).collect());
        }
        let given = self.get("scheme").ok_or_else(|| self.missing("scheme", "\"q4_0\""))?;
        let tagged = given.value().is_table();
        let mut scopes: Vec<Scope> = Vec::new();
        for node in if tagged { given.entries()? } else { given.items() } {
            let (scheme, tag, place) = if tagged {
                let unknown = || node.unknown_key("scheme", schemes().iter().map(|s| s.name));
                (Scheme::named(&node.key).ok_or_else(unknown)?, Some(tag(&node)?), node.key_place())
            } else {
                (scheme(&node)?, None, node.place())
            };
            if scopes.iter().any(|earlier| earlier.scheme == scheme) {
                return Err(InputError::new(format!("{scheme} is listed twice"), Some(&place)));
            }
            if ops.iter().all(|op| !op.takes(scheme)) {
                let message = format!("`{}` is not defined for {scheme}", op.name());
                let names: Vec<_> = takes().map(|scheme| scheme.name).collect();
                let help = format!("it takes: {}", names.join(", "));
                return Err(InputError::new(message, Some(&place)).help(help));
            }
            scopes.push(scope(scheme, tag));
        }
        if scopes.is_empty() {
            return Err(given.error("`scheme` names no scheme"));
        }
        scopes.retain(|scope| op.takes(scope.scheme));
        Ok(scopes)
    }

    pub fn job(&self, scope: &Scope, options: &Options) -> Result<Job, InputError> {
        let mut steps = self.steps()?;
        let last = steps.pop();
        let mut job = last.as_ref().unwrap_or(self).job_of_one(scope, options)?;
        for step in steps {
            let of_step = step.job_of_one(scope, options)?;
            if of_step.kind() != job.kind() {
                let message = format!(
                    "this step runs on {}, and the last on {}",
                    of_step.kind().name(),
                    job.kind().name()
                );
                return Err(InputError::new(message, Some(step.place())));
            }
            job.earlier.extend(
                of_step
                    .kernel()
                    .cloned()
                    .zip(of_step.call)
                    .map(|(kernel, call)| Step { kernel, call }),
            );
        }
        job.place = Some(self.place().clone());
        whole::check(self, &job)?;
        Ok(identified(job))
    }

    /// The variant with each of its steps laid over it.
    fn steps(&self) -> Result<Vec<Self>, InputError> {
        let Some(steps) = self.get("step") else { return Ok(Vec::new()) };
        let tables = steps.tables()?;
        if tables.len() > MAX_STEPS {
            return Err(steps.key_error(format!("a job may have at most {MAX_STEPS} steps")));
        }
        let step = |step: Table<'a>| {
            let is_of_job = |entry: &&Node<'_>| {
                !keys::OF_STEP.contains(&&*entry.key) && keys::names().any(|key| key == entry.key)
            };
            if let Some(entry) = step.entries.iter().find(is_of_job) {
                let message =
                    format!("`{}` holds for the whole job, and not for one step", entry.key);
                return Err(entry.key_error(message).help("move it above the first step"));
            }
            step.allow_only(keys::OF_STEP.into_iter())?;
            Ok(Self { top: self.top, own: self.own.clone(), step: Some(step) })
        };
        tables.into_iter().map(step).collect()
    }

    /// The job as if this were its only step.
    fn job_of_one(&self, scope: &Scope, options: &Options) -> Result<Job, InputError> {
        let plain = plain_job(subject::read(self, scope, options)?, scope.scheme);
        let mut job =
            distinguished(Job { op: scope.op, values: scope.values, form: scope.form, ..plain });
        let language = job.kernel().map(|kernel| kernel.language);
        if language.is_some() {
            job.call = call::read(self, scope, language)?;
        } else if job.served().is_some() {
            job.call = Some(served::read(self, scope)?);
        }
        keys::read(keys::JOB, self, scope, language, &mut job)?;
        // One variant gives such a subject many jobs, and its name must still tell them apart.
        if language.is_none() && self.get("name").is_some() {
            job = distinguished(job);
        }
        if let Some(Tag::Number(tag)) = scope.tag {
            job.tag = Some(tag);
        }
        Ok(job)
    }

    fn place(&self) -> &Place {
        &self.step.as_ref().or(self.own.as_ref()).unwrap_or(self.top).place
    }

    fn layers(&self) -> impl Iterator<Item = &Table<'a>> {
        [self.top].into_iter().chain(&self.own).chain(&self.step)
    }
}

fn is_all(given: &Node<'_>) -> bool {
    given.value().as_str().is_some_and(|word| word.eq_ignore_ascii_case("all"))
}

pub(super) fn scheme(node: &Node<'_>) -> Result<&'static Scheme, InputError> {
    node.choice("scheme", schemes(), |scheme| scheme.name)
}

fn tag(node: &Node<'_>) -> Result<Tag, InputError> {
    match node.value() {
        DeValue::Integer(_) => node.integer(i64::MIN..=i64::MAX).map(Tag::Number),
        DeValue::String(text) if text.len() <= MAX_TAG_BYTES => Ok(Tag::Text(text.to_string())),
        DeValue::String(_) => {
            Err(node.error(format!("a tag may have at most {MAX_TAG_BYTES} bytes")))
        }
        _ => Err(node.expected("an integer or a string as its tag")),
    }
}

fn subgroup_size(node: &Node<'_>) -> Result<u32, InputError> {
    let size = node.integer(1..=128)? as u32;
    if size.is_power_of_two() {
        Ok(size)
    } else {
        Err(node.error("a subgroup's size is a power of two"))
    }
}
