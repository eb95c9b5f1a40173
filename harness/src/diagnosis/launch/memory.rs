//! What a result depends on besides its input: earlier launches, the output's previous content,
//! and the bytes around the inputs.

use crate::case::Case;
use crate::diagnosis::experiments::Experiments;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::sample;
use crate::op::Recipe;
use crate::stop::Stop;
use crate::subject::{Layout, Poison, Region};

/// Launches of other blocks, each followed by the case twice.
const INTERRUPTIONS: u64 = 3;
const BEHIND: &str = "past the end of";

/// Whether a case gives the same wrong outputs each time, whatever ran before it.
pub(in crate::diagnosis) fn is_steady(
    experiments: &mut Experiments<'_>,
    case: &Case,
) -> Result<bool, Stop> {
    let wrong = |experiments: &mut Experiments<'_>| {
        let seen = experiments.run(case, Poison::Nan)?;
        Ok::<_, Stop>(Vec::from_iter(seen.wrong.iter().map(|one| (one.index, one.actual))))
    };
    let first = wrong(experiments)?;
    for turn in 0..INTERRUPTIONS {
        let other = experiments.case(case.shape, Recipe::usual(), 100 + turn)?;
        experiments.output(&other, Poison::Nan)?;
        if wrong(experiments)? != first || wrong(experiments)? != first {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The part that the output's previous content plays in a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::diagnosis) enum Previous {
    /// Every wrong output still holds it.
    Kept,
    /// The results change with it, and are right if it is zero.
    AddedTo,
    MixedIn,
}

impl Previous {
    pub fn of(experiments: &mut Experiments<'_>, case: &Case) -> Result<Option<Self>, Stop> {
        let subject = experiments.subject;
        if subject.storage.zeroed || experiments.is_slow() {
            return Ok(None);
        }
        let (first, second) =
            (experiments.run(case, Poison::Nan)?, experiments.run(case, Poison::Complement)?);
        let poisons =
            [subject.untouched(case, Poison::Nan)?, subject.untouched(case, Poison::Complement)?];
        let read = |a: &[u8], b: &[u8], index| (subject.read(a, index), subject.read(b, index));
        let wrong = || first.wrong.iter().chain(&second.wrong).map(|one| one.index);
        let results = |index| read(&first.output, &second.output, index);
        if wrong().all(|index| results(index).0 == results(index).1) {
            return Ok(None);
        }
        if wrong().all(|index| results(index) == read(&poisons[0], &poisons[1], index)) {
            return Ok(Some(Self::Kept));
        }
        let images = experiments.edited(case, |layout, buffers| {
            for region in layout.regions.iter().filter(|region| region.item.is_output()) {
                region.view.runs().for_each(|run| buffers[region.buffer][run].fill(0));
            }
        })?;
        let is_right =
            subject.mismatches(case, &subject.output_of(&images.layout, &images.after)).is_empty();
        Ok(Some(if is_right { Self::AddedTo } else { Self::MixedIn }))
    }

    pub fn finding(self) -> Finding {
        let words = match self {
            Self::Kept => "never written; the output keeps what it held before the launch",
            Self::AddedTo => {
                "the results change with what the output held before, and are right \
                 if that was zero (if the host clears it, say `init = \"zero\"`)"
            }
            Self::MixedIn => "some wrong results depend on what the output held before the launch",
        };
        Finding::How(words.to_owned())
    }
}

/// Names the inputs whose surroundings reach the results.
pub(in crate::diagnosis) fn overread(
    experiments: &mut Experiments<'_>,
    case: &Case,
) -> Result<Option<String>, Stop> {
    let subject = experiments.subject;
    let usual = [experiments.output(case, Poison::Nan)?, sample::output(experiments, case)?];
    let layout = subject.layout(&case.shape)?;
    let inputs = layout
        .regions
        .iter()
        .filter(|region| region.item.operand().is_some() && !region.item.is_output());
    let (mut places, mut is_cured) = (Vec::new(), false);
    let mut tried = Vec::new();
    for region in inputs {
        let label = region.item.label(subject.scheme);
        for (side, stretches) in surroundings(&layout, region) {
            if stretches.iter().all(std::ops::Range::is_empty) {
                continue;
            }
            // What lies between two inputs is behind the one and before the other.
            let earlier =
                tried.iter().position(|other| *other == (region.buffer, stretches.clone()));
            if let Some(earlier) = earlier {
                let place = places.iter_mut().find(|(number, _)| *number == earlier);
                place.into_iter().for_each(|(_, words): &mut (_, String)| {
                    *words += &format!(" (which are also {side} {label})")
                });
                continue;
            }
            tried.push((region.buffer, stretches.clone()));
            // A NaN from one input's guard would hide what another's does.
            let mut cleared = |has_numbers: bool| {
                let images = experiments.edited(case, |layout, buffers| {
                    if has_numbers {
                        sample::fill_guards(subject, layout, buffers);
                    }
                    stretches
                        .iter()
                        .for_each(|stretch| buffers[region.buffer][stretch.clone()].fill(0));
                })?;
                Ok::<_, Stop>(subject.output_of(&layout, &images.after))
            };
            let output = cleared(false)?;
            if output != usual[0] || cleared(true)? != usual[1] {
                is_cured |= subject.mismatches(case, &output).is_empty();
                places.push((tried.len() - 1, format!("{side} {label}")));
            }
        }
    }
    let places = Vec::from_iter(places.into_iter().map(|(_, words)| words));
    let hint = match places.len() {
        0 => return Ok(None),
        _ if is_cured => ", and are right if zeros lie there (0 times NaN is NaN)",
        _ if places.iter().filter(|place| place.starts_with(BEHIND)).count() > 1 => {
            ": look for a loop that runs too far"
        }
        _ => "",
    };
    Ok(Some(format!("the results change with the bytes {}{hint}", places.join(" and "))))
}

/// The guards behind an input, before it and in its gaps.
pub(in crate::diagnosis) fn surroundings(
    layout: &Layout,
    region: &Region,
) -> [(&'static str, Vec<std::ops::Range<usize>>); 3] {
    let view = region.view;
    let others = || {
        layout.regions.iter().filter(|other| other.buffer == region.buffer).map(|other| other.view)
    };
    let next = others().map(|other| other.offset).find(|&offset| offset > view.offset);
    let previous = others().map(|other| other.end()).rfind(|&end| end <= view.offset);
    let behind = view.end()..next.unwrap_or(layout.sizes[region.buffer]);
    let before = previous.unwrap_or(0)..view.offset;
    [
        (BEHIND, vec![behind]),
        ("before the start of", vec![before]),
        ("in the stride gaps of", view.gaps().collect()),
    ]
}
