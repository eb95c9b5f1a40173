//! A whole run on one screen of a terminal: a column for each scheme, and a row for each operation.

use std::collections::{BTreeMap, BTreeSet};

use crate::text::inline;
use crate::{JobRecord, Outcome, RunRecord};

/// With more lines of marks than this, the devices share their rows.
const MAX_LINES: usize = 13;

/// The worst outcome for each scheme, by operation.
type Rows<'a> = BTreeMap<&'a str, BTreeMap<&'a str, Outcome>>;

/// The lines of the matrix, with its legend. The schemes' names run downwards, so that all fit in 80 columns.
pub(crate) fn lines(run: &RunRecord) -> Vec<String> {
    let mut by_device = grouped(run, JobRecord::place);
    if by_device.values().map(|rows| rows.len() + 1).sum::<usize>() > MAX_LINES {
        let title = format!("the worst of {} devices", by_device.len());
        by_device = if by_device.len() > 1 { grouped(run, |_| title.clone()) } else { by_device };
    }
    let schemes = BTreeSet::from_iter(run.results.iter().map(|job| &job.scheme[..]));
    let names = Vec::from_iter(schemes.iter().map(|name| Vec::from_iter(inline(name).chars())));
    let ops = by_device.values().flat_map(Rows::keys);
    let width = ops.map(|op| inline(op).chars().count()).max().unwrap_or(0);
    let line = |label: &str, marks: &mut dyn Iterator<Item = char>| {
        let marks = String::from_iter(marks.flat_map(|mark| [' ', mark]));
        format!("  {label:width$}{marks}").trim_end().to_owned()
    };

    let height = names.iter().map(Vec::len).max().unwrap_or(0);
    let letter = |name: &[char], row: usize| {
        (row + name.len()).checked_sub(height).map_or(' ', |at| name[at])
    };
    let mut lines = Vec::from_iter(
        (0..height).map(|row| line("", &mut names.iter().map(|name| letter(name, row)))),
    );
    for (device, rows) in &by_device {
        lines.push(format!("On {}:", inline(device)));
        for (op, row) in rows {
            let mut marks =
                schemes.iter().map(|scheme| row.get(scheme).map_or(' ', |&one| mark(one)));
            lines.push(line(&inline(op), &mut marks));
        }
    }
    let used = Outcome::ALL.into_iter().filter(|&outcome| run.count(outcome) > 0);
    let legend = used.map(|outcome| format!("{} {}", mark(outcome), outcome.words()));
    lines.push(format!("  {}", Vec::from_iter(legend).join("   ")));
    lines
}

fn grouped(run: &RunRecord, title: impl Fn(&JobRecord) -> String) -> BTreeMap<String, Rows<'_>> {
    let mut groups = BTreeMap::<_, Rows<'_>>::new();
    for job in &run.results {
        let row = groups.entry(title(job)).or_default().entry(&job.op).or_default();
        let worst = row.entry(&job.scheme).or_insert(job.outcome);
        *worst = job.outcome.min(*worst);
    }
    groups
}

fn mark(outcome: Outcome) -> char {
    match outcome {
        Outcome::Fail => 'F',
        Outcome::UnexpectedPass => 'U',
        Outcome::Unsupported => '-',
        Outcome::Known => 'k',
        Outcome::Pass => '.',
    }
}
