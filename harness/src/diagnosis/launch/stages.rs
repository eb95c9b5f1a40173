//! Finds the first stage of an operation at which a subject goes wrong.

use std::collections::BTreeSet;

use crate::case::{Case, DST, Holds};
use crate::diagnosis::experiments::Experiments;
use crate::diagnosis::text;
use crate::op::{Difference, Stage};
use crate::stop::Stop;
use crate::subject::{BuiltSubject, Poison};

/// An activation that, alone in its row, is large enough to tell keys apart.
const HOT: f32 = 2.0;
/// The stage in which every key counts, so that any wrong score shows.
const EVEN: usize = 2;
/// Two ratios of results that may have been rounded agree within this share.
const BLUR: f64 = 1.0 / 128.0;

/// `how`, if the operation has stages.
pub(super) fn first_wrong(
    experiments: &mut Experiments<'_>,
    case: &Case,
) -> Result<Option<String>, Stop> {
    let subject = experiments.subject;
    let stages = subject.op.stages(subject, case);
    let length = subject.extents(DST, &case.shape)[0];
    let queries = subject.op.holding(Holds::Activations).filter(|_| !subject.op.is_product());
    let always = queries.map_or(String::new(), |operand| format!("while {operand} is zero, "));
    for (number, Stage { inputs, suspect, case }) in stages.iter().enumerate() {
        let wrong = experiments.run(case, Poison::Nan)?.wrong;
        let hit = Vec::from_iter(BTreeSet::from_iter(wrong.iter().map(|one| one.index % length)));
        let which = match hit.len() {
            0 => continue,
            // A few elements are right by chance, where their values are zero.
            count
                if queries.is_none()
                    || (4 * count > 3 * length && !text::is_folded(&hit, length)) =>
            {
                "wrong".to_owned()
            }
            _ => format!("wrong in {}", text::numbered("element", &hit, length)),
        };
        let numbers =
            |one: &Difference| [one.expected, one.actual].map(|bits| subject.output.to_f64(bits));
        let is_scaled = |row: &[Difference]| {
            let [right, actual] = numbers(&row[0]);
            row.len() > length / 2
                && row
                    .iter()
                    .map(numbers)
                    .all(|[own, other]| (other - own * actual / right).abs() <= BLUR * other.abs())
        };
        let suspect = if wrong.iter().all(|one| !numbers(one)[1].is_finite()) {
            "what can overflow or be divided by zero, since every wrong result is infinite or NaN"
                .to_owned()
        } else if !subject.op.is_product()
            && wrong.chunk_by(|a, b| a.index / length == b.index / length).all(is_scaled)
        {
            format!(
                "{suspect}; each wrong head is off by one factor, as if only its sum of weights were wrong"
            )
        } else {
            (*suspect).to_owned()
        };
        // What the first stage has and the second has not, such as a mask, is not what it is there to test.
        if number == 0 && experiments.run(&stages[1].case, Poison::Nan)?.wrong.is_empty() {
            continue;
        }
        return Ok(Some(match number.checked_sub(1) {
            None => format!("{always}{which} even if {inputs}: look at {suspect}"),
            Some(before) => format!(
                "{always}right if {}, but {which} if {inputs}: look at {suspect}",
                stages[before].inputs
            ),
        }));
    }
    let (Some(even), Some(operand)) = (stages.get(EVEN), queries) else {
        return Ok(None);
    };
    let (cols, mut hit) = (subject.cols(&case.shape), Vec::new());
    for element in (0..cols).filter(|_| !experiments.is_slow()).collect::<Vec<_>>() {
        let mut case = even.case.clone();
        case.get_mut::<f32>(operand).chunks_mut(cols).for_each(|row| row[element] = HOT);
        hit.extend((!experiments.run(&case, Poison::Nan)?.wrong.is_empty()).then_some(element));
    }
    let source = subject.op.source();
    let (which, others) = match hit.len() {
        0 => return Ok(None),
        count if count == cols => ("any one element".to_owned(), ""),
        _ => (
            format!("one of the {}", text::numbered("element", &hit, cols)),
            ", though not any other",
        ),
    };
    Ok(Some(format!(
        "right while {operand} is zero, but wrong if it is {HOT} at {which}{others}: look at the product of {operand} and {source}"
    )))
}

/// Attention's case with no key hidden and no element of a query zero, so that every input counts.
pub(super) fn with_all_counting(subject: &BuiltSubject<'_>, case: &Case) -> Case {
    if subject.op.is_product() {
        return case.clone();
    }
    let even = subject.op.stages(subject, case).into_iter().nth(EVEN);
    let (Some(Stage { mut case, .. }), Some(operand)) =
        (even, subject.op.holding(Holds::Activations))
    else {
        return case.clone();
    };
    for (at, number) in case.get_mut::<f32>(operand).iter_mut().enumerate() {
        *number = (at * at % 23) as f32 / 64.0 - 23.0 / 128.0;
    }
    case
}
