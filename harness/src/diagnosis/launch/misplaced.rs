//! Right results in wrong places, and the outputs that are left unwritten for it.

use std::collections::BTreeMap;

use qconform_reports::terminal::grouped;

use super::observe::Launches;
use super::places::{self, shape_words};
use super::shapes::Symptom;
use super::{Planned, smallest};
use crate::diagnosis::experiments::Experiments;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::text;
use crate::op::Yields;
use crate::stop::Stop;
use crate::subject::{BuiltSubject, Poison};

/// Results that may round are taken for the same within this share.
const BLUR: f64 = 1.0 / 1024.0;
/// Each wrong output is held against all the others.
const MAX_OUTPUTS: usize = 1 << 14;
const EXAMPLES: usize = 3;
/// How many of the planned shapes are tried for unwritten outputs.
const OTHER_SHAPES: usize = 48;

/// Which outputs are never written, and in which shapes. That is the same in every run, even where
/// the outputs that are written twice are not.
pub(in crate::diagnosis) fn unwritten(
    experiments: &mut Experiments<'_>,
    planned: &[Planned],
) -> Result<Vec<Finding>, Stop> {
    let (subject, spec) = (experiments.subject, experiments.spec());
    // A byte often has the poison's value by chance.
    if subject.storage.zeroed || subject.yields() == Yields::Bytes || experiments.is_slow() {
        return Ok(Vec::new());
    }
    let Some((mut shapes, smallest)) = smallest(experiments, Symptom::Unwritten, planned)? else {
        return Ok(Vec::new());
    };
    let enlarged = shapes.enlarge(smallest)?;
    let launches = shapes.launch_two_draws(enlarged)?;
    let mut places = Vec::new();
    for (case, seen) in &launches {
        places.push(places::spread(subject, &spec, case, &seen.unwritten(subject, case)?));
    }
    let place = places[0].clone().filter(|_| places[0] == places[1]);
    let place = place.unwrap_or_else(|| format!("(with {})", shape_words(subject, &launches[0].0)));
    // The planned shapes failed in some way, and those that leave outputs unwritten count against a condition.
    let mut others = Vec::from_iter(planned.iter().map(|(shape, _)| *shape));
    others.retain(|&shape| !shapes.is_large(shape));
    for &shape in others.iter().step_by(others.len() / OTHER_SHAPES + 1) {
        shapes.fails(shape)?;
    }
    let when = shapes
        .conditions(smallest, enlarged, &[])?
        .map_or(String::new(), |when| format!("; that happens {when}"));
    let unwritten = format!("some outputs are never written {place}{when}");
    Ok([unwritten].into_iter().chain(held(subject, &launches)?).map(Finding::How).collect())
}

/// `how`, if wrong outputs hold the right results of other places, under two draws of the values.
pub(super) fn held(
    subject: &BuiltSubject<'_>,
    launches: &Launches,
) -> Result<Option<String>, Stop> {
    let (kind, [(case, seen), _]) = (subject.output, launches);
    let count = seen.output.len() / kind.bytes();
    if !matches!(subject.yields(), Yields::Sums | Yields::Means) || count > MAX_OUTPUTS {
        return Ok(None);
    }
    let mut sides = Vec::new();
    for (case, seen) in launches {
        let right = subject.corrected(case, &subject.untouched(case, Poison::Nan)?, |_| true);
        let numbers =
            |bytes: &[u8]| Vec::from_iter((0..count).map(|at| kind.to_f64(kind.read(bytes, at))));
        sides.push((numbers(&right), numbers(&seen.output)));
    }
    let source = |at: usize| {
        let holds = |other: &usize| {
            sides.iter().all(|(right, actual)| {
                right[*other] != 0.0
                    && (actual[at] - right[*other]).abs() <= BLUR * right[*other].abs()
            })
        };
        let mut sources = (0..count).filter(holds);
        sources
            .next()
            .filter(|other| *other != at && sources.next().is_none())
            .map(|other| (at, other))
    };
    let pairs = Vec::from_iter(seen.wrong.iter().filter_map(|one| source(one.index)));
    let written = seen.wrong.len() - seen.unwritten(subject, case)?.len();
    if pairs.len() < 2 || 4 * pairs.len() < written {
        return Ok(None);
    }
    // One example for each distance.
    let mut examples = BTreeMap::new();
    for &(at, other) in &pairs {
        examples.entry(at as isize - other as isize).or_insert((at, other));
    }
    let mut examples = Vec::from_iter(examples.into_values());
    examples.sort_unstable();
    let example = |(at, other)| {
        let [place, source] = places::contrasted(subject, &case.shape, [at, other]);
        format!("{place} has that of {source}")
    };
    Ok(Some(format!(
        "{} of {} hold the right result of another place: {} (with {})",
        grouped(pairs.len() as u64),
        text::counted(seen.wrong.len(), "wrong output"),
        text::abridged(examples.into_iter().map(example).collect(), EXAMPLES, "; "),
        shape_words(subject, case)
    )))
}
