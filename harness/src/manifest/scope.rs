//! What is fixed for a job before any launch, and the placeholders and constants that use it.

use std::ops::RangeInclusive;

use qconform_reference::Scheme;

use super::node::Node;
use crate::case::{Holds, Var};
use crate::formula::Formula;
use crate::input_error::{InputError, nearest};
use crate::op::Op;

const WORDS: [&str; 5] = ["scheme", "SCHEME", "tag", "v_scheme", "V_SCHEME"];

/// One scheme of one variant.
#[derive(Clone)]
pub(super) struct Scope {
    pub op: Op,
    pub scheme: &'static Scheme,
    /// As in [`Job`](crate::job::Job).
    pub values: &'static Scheme,
    pub form: usize,
    pub tag: Option<Tag>,
    pub subgroup: Option<u32>,
}

/// The kernel's own word for a scheme.
#[derive(Clone)]
pub(super) enum Tag {
    Number(i64),
    Text(String),
}

impl Scope {
    /// The string, with each `{...}` replaced. `{{` and `}}` stand for braces.
    pub fn fill(&self, node: &Node<'_>) -> Result<String, InputError> {
        let text = node.text()?;
        let (mut filled, mut rest) = (String::new(), text);
        while let Some(at) = rest.find(['{', '}']) {
            filled.push_str(&rest[..at]);
            let (brace, after) = rest[at..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                filled.push_str(brace);
                rest = after;
                continue;
            }
            let (inside, later) =
                after.split_once('}').filter(|_| brace == "{").ok_or_else(|| {
                    node.error(format!("this `{brace}` has no partner"))
                        .help(format!("write `{brace}{brace}` for a brace of the text's own"))
                })?;
            filled += &self.placeholder(node, inside, text.len() - after.len())?;
            rest = later;
        }
        Ok(filled + rest)
    }

    /// Replaces only the three words: a program's arguments are often full of other braces.
    pub fn fill_words(&self, node: &Node<'_>) -> Result<String, InputError> {
        let text = with_scheme(node.text()?, self.scheme);
        if !text.contains("{tag}") {
            return Ok(text);
        }
        Ok(text.replace("{tag}", &self.placeholder(node, "tag", 0)?))
    }

    /// An integer, or a formula that has one value in all launches.
    pub fn constant(
        &self,
        node: &Node<'_>,
        range: RangeInclusive<i64>,
    ) -> Result<usize, InputError> {
        let value = self.evaluate(node, &node.formula()?)?;
        node.within(value, range).map(|value| value as usize)
    }

    /// Refuses a formula that mentions something that this job does not have.
    pub fn check(&self, node: &Node<'_>, formula: &Formula) -> Result<(), InputError> {
        for var in formula.variables() {
            if var == Var::Tag {
                self.value(node, var)?;
            }
            let lacks_scale = var == Var::Scale && self.op.holding(Holds::Mask).is_none();
            if lacks_scale || var.operand().is_some_and(|operand| self.op.spec(operand).is_none()) {
                let op = self.op.name();
                return Err(node.error(format!("`{var}` means nothing in `{op}`")));
            }
        }
        Ok(())
    }

    /// The value of a variable that is the same in all launches.
    pub fn value(&self, node: &Node<'_>, var: Var) -> Result<i64, InputError> {
        let name = self.scheme.name;
        match (var, &self.tag) {
            (Var::BlockLen, _) => Ok(self.scheme.block_len as i64),
            (Var::BlockBytes, _) => Ok(self.scheme.block_bytes as i64),
            (Var::Tag, Some(Tag::Number(tag))) => Ok(*tag),
            (Var::Tag, Some(Tag::Text(_))) => {
                Err(node.error(format!("the tag of {name} is a string, not a number")))
            }
            (Var::Tag, None) => Err(node
                .error(format!("{name} has no tag"))
                .help(format!("give it one in `scheme`, such as `scheme = {{ {name} = 2 }}`"))),
            (Var::Subgroup, _) => self.subgroup.map(i64::from).ok_or_else(|| {
                node.error("`subgroup` is not known before a device is chosen")
                    .help("fix it with the key `subgroup`, or pass it in `spec` or `set`")
            }),
            _ => Err(node
                .error(format!("`{var}` changes from launch to launch, and this value cannot"))
                .help("expected one of: block_len, block_bytes, tag, subgroup")),
        }
    }

    fn evaluate(&self, node: &Node<'_>, formula: &Formula) -> Result<i64, InputError> {
        formula.variables().try_for_each(|var| self.value(node, var).map(drop))?;
        let value = formula.eval(&|var| self.value(node, var).ok());
        value.map_err(|error| node.formula_error(error, None))
    }

    fn placeholder(
        &self,
        node: &Node<'_>,
        inside: &str,
        start: usize,
    ) -> Result<String, InputError> {
        Ok(match (inside.trim(), &self.tag) {
            ("scheme", _) => self.scheme.name.to_owned(),
            ("SCHEME", _) => self.scheme.name.to_uppercase(),
            ("v_scheme", _) => self.values.name.to_owned(),
            ("V_SCHEME", _) => self.values.name.to_uppercase(),
            ("tag", Some(Tag::Text(tag))) => tag.clone(),
            (word, _) => {
                let formula = Formula::parse(inside).map_err(|error| {
                    let error = node.formula_error(error, Some(start));
                    match nearest(word, WORDS) {
                        Some(meant) => error.help(format!("did you mean `{{{meant}}}`?")),
                        None => error,
                    }
                })?;
                self.evaluate(node, &formula)?.to_string()
            }
        })
    }
}

pub(super) fn with_scheme(text: &str, scheme: &Scheme) -> String {
    text.replace("{scheme}", scheme.name).replace("{SCHEME}", &scheme.name.to_uppercase())
}
