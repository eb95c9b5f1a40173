//! All that a job's plan or its sweep had to leave out, and whether the kernel can still pass.

use super::sweep::Swept;
use crate::op::{Plan, Purpose, Series, Skipped};
use crate::subject::BuiltSubject;

/// More cases that are left out for one reason are counted, and only the first is named.
const MAX_NAMED_CASES: usize = 3;
/// More than a profile has real sizes, so that only a model's tensors are ever summed up.
const MAX_NAMED_SIZES: usize = 16;

pub(super) struct Omissions {
    pub not_run: Vec<String>,
    /// Real sizes and whole tensors.
    pub too_large: Vec<String>,
    /// Some blocks were never judged, so the kernel cannot pass.
    pub lacks_values: bool,
}

impl Omissions {
    pub fn of(subject: &BuiltSubject<'_>, plan: &Plan, swept: &Swept) -> Self {
        let (mut cut_short, mut too_large) = (Skipped::default(), plan.too_large.clone());
        let mut lacks_values = plan.lacks_values;
        // An operation may send a model's weights one block to a row as well.
        let has_second_source = plan.series.iter().any(|series| series.recipe.fills_rows);
        let is_only_source = |series: &Series| series.tensor().is_some() && !has_second_source;
        for (at, why) in &swept.refused {
            too_large.add(why, &plan.series[*at].name);
            lacks_values |= is_only_source(&plan.series[*at]);
        }
        let reason = subject.cap_reason();
        for series in swept.totals.cut_short.iter().map(|&at| &plan.series[at]) {
            let list = if series.purpose.is_optional() { &mut too_large } else { &mut cut_short };
            list.add(&reason, &series.name);
            lacks_values |= matches!(series.purpose, Purpose::Values | Purpose::Snapshot)
                || is_only_source(series);
        }
        let not_run =
            [plan.skipped.sentences(MAX_NAMED_CASES), cut_short.sentences(MAX_NAMED_CASES)]
                .concat();
        Self { not_run, too_large: too_large.sentences(MAX_NAMED_SIZES), lacks_values }
    }
}
