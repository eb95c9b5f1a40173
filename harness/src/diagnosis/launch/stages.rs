//! Finds the first stage of an operation at which a subject goes wrong.

use std::collections::BTreeSet;

use crate::case::{Case, DST, Holds};
use crate::diagnosis::experiments::Experiments;
use crate::diagnosis::text;
use crate::op::Stage;
use crate::stop::Stop;
use crate::subject::Poison;

/// An activation that, alone in its row, is large enough to tell keys apart.
const HOT: f32 = 2.0;
/// The stage in which every key counts, so that any wrong score shows.
const EVEN: usize = 2;

/// `how`, if the operation has stages.
pub(super) fn first_wrong(
    experiments: &mut Experiments<'_>,
    case: &Case,
) -> Result<Option<String>, Stop> {
    let subject = experiments.subject;
    let stages = subject.op.stages(subject, case);
    let length = subject.extents(DST, &case.shape)[0];
    for (number, Stage { inputs, suspect, case }) in stages.iter().enumerate() {
        let wrong = experiments.run(case, Poison::Nan)?.wrong;
        let hit = Vec::from_iter(BTreeSet::from_iter(wrong.iter().map(|one| one.index % length)));
        let which = match hit.len() {
            0 => continue,
            count if count == length || subject.op.is_product() => "wrong".to_owned(),
            _ => format!("wrong in {}", text::numbered("element", &hit, length)),
        };
        // What the first stage has and the second has not, such as a mask, is not what it is there to test.
        if number == 0 && experiments.run(&stages[1].case, Poison::Nan)?.wrong.is_empty() {
            continue;
        }
        return Ok(Some(match number.checked_sub(1) {
            None => format!("{which} even if {inputs}: look at {suspect}"),
            Some(before) => format!(
                "right if {}, but {which} if {inputs}: look at {suspect}",
                stages[before].inputs
            ),
        }));
    }
    let queries = subject.op.holding(Holds::Activations).filter(|_| !subject.op.is_product());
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
