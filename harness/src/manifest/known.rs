//! Reads `[[known]]` entries and hands each to the jobs that it is about.

use qconform_reference::Scheme;
use qconform_reports::Verdict;

use super::node::{Node, Table};
use super::schema::{described, list, object, one_or_more, reference, text, words};
use super::variant;
use crate::input_error::{InputError, Place};
use crate::job::{Job, Known};
use crate::op::Op;

/// The entries of the top level, or of one variant.
pub(super) struct Entries(Vec<Entry>);

/// An empty list admits every job.
struct Entry {
    known: Known,
    schemes: Vec<&'static Scheme>,
    ops: Vec<Op>,
    names: Vec<String>,
    entries: Vec<String>,
    place: Place,
    applied: bool,
}

impl Entries {
    pub fn of(table: &Table<'_>) -> Result<Self, InputError> {
        let tables = table.get("known").map_or(Ok(Vec::new()), Node::tables)?;
        tables.iter().map(Entry::read).collect::<Result<_, _>>().map(Self)
    }

    pub fn attach(&mut self, job: &mut Job) {
        for entry in &mut self.0 {
            if entry.is_about(job) {
                entry.applied = true;
                job.known.push(entry.known.clone());
            }
        }
    }

    /// Refuses an entry that is about no job, since its author expects something of it.
    pub fn finish(self) -> Result<(), InputError> {
        match self.0.iter().find(|entry| !entry.applied) {
            Some(entry) => {
                Err(InputError::new("this known failure is about no job", Some(&entry.place))
                    .help("its `op`, `scheme`, `name` and `entry` must all match those of one job"))
            }
            None => Ok(()),
        }
    }
}

/// The keys of an entry, with their schemas.
fn keys() -> [(&'static str, serde_json::Value); 8] {
    let verdicts = words(failures().iter().map(|verdict| verdict.name()));
    [
        ("reason", described("Why the job fails", text())),
        ("scheme", described("Only these schemes", one_or_more(reference("scheme_name")))),
        (
            "op",
            described(
                "Only these operations",
                one_or_more(words(Op::ALL.iter().map(|op| op.name()))),
            ),
        ),
        ("name", described("Only kernels with these labels", one_or_more(text()))),
        ("entry", described("Only these entry points", one_or_more(text()))),
        ("device", described("Only devices whose name holds this", text())),
        ("verdict", described("The expected verdict", verdicts)),
        ("digest", described("The digest of the wrong output, from results.json", text())),
    ]
}

pub(super) fn schema() -> serde_json::Value {
    let mut entry = object(keys());
    entry["required"] = ["reason"].into();
    list(entry)
}

/// The verdicts that can be expected.
fn failures() -> Vec<Verdict> {
    Verdict::ALL.into_iter().filter(|verdict| verdict.fails()).collect()
}

impl Entry {
    fn read(table: &Table<'_>) -> Result<Self, InputError> {
        table.allow_only(keys().map(|(name, _)| name).into_iter())?;
        let owned = |node: &Node<'_>| node.text().map(str::to_owned);
        let text = |key| table.get(key).map(owned).transpose();
        let items = |key| match table.get(key) {
            Some(node) if node.items().is_empty() => Err(node.expected("one name or more")),
            node => Ok(node.map(Node::items).unwrap_or_default()),
        };
        let reason =
            text("reason")?.filter(|reason| !reason.trim().is_empty()).ok_or_else(|| {
                InputError::new("a known failure needs a `reason`", Some(&table.place))
                    .help("say what is wrong, or where it is tracked")
            })?;
        let verdict = |node: &Node<'_>| node.choice("failing verdict", &failures(), Verdict::name);
        let verdict = table.get("verdict").map(verdict).transpose()?;
        Ok(Self {
            known: Known { reason, device: text("device")?, verdict, digest: text("digest")? },
            schemes: items("scheme")?.iter().map(variant::scheme).collect::<Result<_, _>>()?,
            ops: items("op")?
                .iter()
                .map(|node| node.choice("operation", Op::ALL, Op::name))
                .collect::<Result<_, _>>()?,
            names: items("name")?.iter().map(owned).collect::<Result<_, _>>()?,
            entries: items("entry")?.iter().map(owned).collect::<Result<_, _>>()?,
            place: table.place.clone(),
            applied: false,
        })
    }

    fn is_about(&self, job: &Job) -> bool {
        let admits = |list: &[String], own: Option<&str>| {
            list.is_empty() || list.iter().any(|listed| Some(&**listed) == own)
        };
        (self.schemes.is_empty() || self.schemes.contains(&job.scheme))
            && (self.ops.is_empty() || self.ops.contains(&job.op))
            && admits(&self.names, Some(&job.name))
            && admits(&self.entries, job.entry())
    }
}
