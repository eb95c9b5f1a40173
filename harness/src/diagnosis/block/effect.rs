//! Guesses at what happens to the outputs themselves: they are moved, negated, scaled or narrowed.

use qconform_reference::internal::Width;
use qconform_reference::{Output, Role};

use super::bench::{Point, Trial, points};
use super::guess::Guess;
use super::spec::{Spec, bits_of};
use crate::diagnosis::models::Prediction;
use crate::diagnosis::text;

/// The wrong outputs are other outputs of their block.
pub(super) fn permutation<'a>(
    spec: &'a Spec,
    trials: &[Trial],
    wrong: &[usize],
) -> Option<Guess<'a>> {
    let mut holds: Vec<_> = (0..spec.len()).collect();
    for &at in wrong {
        let points = points(trials, &[at]);
        let is_held = |&other: &usize| {
            other != at
                && points
                    .iter()
                    .all(|point| spec.agrees(spec.exact(point.block, other), point.actual))
        };
        holds[at] = (0..spec.len()).find(is_held)?;
    }
    let (noun, first) = (spec.noun(), *wrong.first()?);
    let is_whole = (0..spec.len()).all(|at| holds.contains(&at));
    let verb = if is_whole { "are permuted" } else { "are mixed up, and some are lost" };

    let shown = first / 2 * 2..spec.len().min(first / 2 * 2 + 8);
    let held: Vec<_> = holds[shown.clone()].iter().map(usize::to_string).collect();
    let mut example =
        format!("places {}..={} hold {noun}s {}", shown.start, shown.end - 1, held.join(", "));
    let own = spec.depends[holds[first]].iter().filter(|v| !spec.depends[first].contains(v));
    if let Some(value) =
        own.map(|&v| &spec.values[v]).max_by_key(|value| (value.index, bits_of(value).len()))
    {
        let place = text::place(spec.scheme, value.bits[0].clone());
        let link = if holds[holds[first]] == holds[first] { " as well as" } else { ", not" };
        example += &format!("; the value in {place} goes to {noun} {first}{link} {}", holds[first]);
    }
    Some(Guess::new(format!("the {noun}s {verb} ({example})"), move |block, at| {
        if holds[at] == at { Prediction::Right } else { spec.prediction(block, holds[at]) }
    }))
}

/// The wrong outputs have their own signs, and other numbers of their own codebook entry.
pub(super) fn entry_order<'a>(
    spec: &'a Spec,
    trials: &[Trial],
    wrong: &[usize],
) -> Option<Guess<'a>> {
    let lanes = |at: usize| {
        let entry = spec.depends[at].iter().find(|&&v| spec.values[v].role == Role::Entry)?;
        Some(spec.fed_by(*entry))
    };
    let signed = |block: &[u8], at, other| spec.exact(block, other).copysign(spec.exact(block, at));
    let mut holds: Vec<_> = (0..spec.len()).collect();
    for &at in wrong {
        let points = points(trials, &[at]);
        let is_held = |&other: &usize| {
            points.iter().all(|point| spec.agrees(signed(point.block, at, other), point.actual))
        };
        holds[at] = lanes(at)?.into_iter().find(is_held)?;
    }
    let (shown, table) = (lanes(*wrong.first()?)?, spec.scheme.codebook()?);
    let order = Vec::from_iter(shown.iter().map(|&at| (holds[at] - shown[0]).to_string()));
    let claim = format!(
        "the numbers inside an entry of {table} are taken from other places, while the signs stay (elements {} hold its numbers {})",
        text::ranges(&shown),
        order.join(", ")
    );
    Some(Guess::new(claim, move |block, at| Prediction::about(signed(block, at, holds[at]))))
}

/// The result, or a product on the way to it, is held in a narrower type.
pub(super) fn narrowings(spec: &Spec) -> Vec<Guess<'_>> {
    type Rounding = fn(Width, f32) -> f32;
    let ways: [(&str, Rounding); 3] = [
        ("rounded through", Width::nearest),
        ("rounded with ties away from zero to", Width::nearest_away),
        ("cut off, not rounded, to", Width::truncated),
    ];
    let mut guesses = Vec::new();
    for (narrow, width) in [(Output::F16, Width::F16), (Output::Bf16, Width::Bf16)] {
        let (name, is_number) = (narrow.name(), !spec.yields_bytes() && spec.output != Output::I32);
        for (words, round) in ways.into_iter().filter(|_| is_number) {
            guesses.push(Guess::new(
                format!("the results are {words} {name}"),
                move |block, at| {
                    Prediction::exactly(round(width, spec.exact(block, at) as f32).into())
                },
            ));
        }
        let held = move |number: f64| narrow.to_f64(narrow.nearest(number));
        for (is_minimum_too, words) in
            [(false, "the product is"), (true, "the product and the minimum are each")]
        {
            let early = move |block: &[u8], at| {
                let [(_, minimum), (_, product)] = &spec.terms(block)[..] else {
                    return Prediction::Right;
                };
                let minimum = spec.exact(minimum, at);
                let sum = held(spec.exact(product, at))
                    + if is_minimum_too { held(minimum) } else { minimum };
                Prediction::exactly(spec.number(spec.output.nearest(sum)))
            };
            guesses.push(Guess::new(
                format!("{words} rounded to {name} before the two are joined"),
                early,
            ));
        }
    }
    guesses.into_iter().map(Guess::general).collect()
}

/// Every output is the same simple function of the right one, which is taken from a wrong output.
pub(super) fn transforms<'a>(spec: &'a Spec, points: &[Point<'_>]) -> Vec<Guess<'a>> {
    let of = |claim: &str, change: Box<dyn Fn(f64) -> f64>| {
        Guess::new(claim, move |block, at| Prediction::about(change(spec.exact(block, at))))
    };
    let wrong = points.iter().filter(|point| point.is_wrong);
    let mut wrong =
        wrong.map(|point| (spec.exact(point.block, point.at), spec.number(point.actual)));
    let Some((expected, actual)) =
        wrong.clone().find(|(expected, _)| *expected != 0.0).or(wrong.next())
    else {
        return Vec::new();
    };
    let (factor, shift, size) = (actual / expected, actual - expected, actual.abs());
    let constant =
        if actual.is_finite() { text::number(actual + 0.0) } else { "infinite or NaN".to_owned() };
    let mut guesses = vec![of(&format!("each result is {constant}"), Box::new(move |_| actual))];
    if actual.is_finite() && !spec.yields_bytes() {
        guesses.extend([
            of("each result is negated", Box::new(|x| -x)),
            of("negative results lose their sign", Box::new(f64::abs)),
            of(
                &format!("each result is {} times what it should be", text::number(factor)),
                Box::new(move |x| x * factor),
            ),
            of(
                &format!("each result is off by {}", text::number(shift)),
                Box::new(move |x| x + shift),
            ),
            of(
                &format!("results are clamped at a magnitude of {}", text::number(size)),
                Box::new(move |x| x.clamp(-size, size)),
            ),
            of(
                &format!("results are clamped at {}", text::number(actual)),
                Box::new(move |x| if x / actual > 1.0 { actual } else { x }),
            ),
            of("results are cut off to whole numbers", Box::new(f64::trunc)),
            of("results are rounded to whole numbers", Box::new(f64::round_ties_even)),
            of("results are rounded down to whole numbers", Box::new(f64::floor)),
        ]);
    }
    guesses
}
