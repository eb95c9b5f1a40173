//! Chooses a few combinations of many choices, so that any two choices meet in one of them.
//!
//! A kernel's fast path is taken under one condition, such as a count of columns, and forgets another,
//! such as a row's tail. Shapes that vary one thing at a time never show that.

use std::collections::BTreeSet;

use crate::rng::Rng;

/// Random completions of a pair, of which the most useful is kept.
const TRIES: usize = 24;

/// Combinations with a choice for each axis. An axis has `counts[axis]` choices, the cheapest first. A
/// combination costs at most `most`, and a pair that cannot be had for that is left out.
pub(in crate::op) fn covering<const N: usize>(
    counts: [usize; N],
    cost: impl Fn([usize; N]) -> usize,
    most: usize,
    rng: &mut Rng,
) -> Vec<[usize; N]> {
    let axes = || (0..N).flat_map(|a| (a + 1..N).map(move |b| (a, b)));
    let pairs_of =
        |choices: [usize; N]| axes().map(move |(a, b)| [(a, choices[a]), (b, choices[b])]);
    let all = axes().flat_map(|(a, b)| {
        (0..counts[a] * counts[b]).map(move |both| [(a, both % counts[a]), (b, both / counts[a])])
    });
    let (mut open, mut chosen) = (BTreeSet::from_iter(all), Vec::new());
    while let Some(pair) = open.pop_first() {
        let with_pair = |mut choices: [usize; N]| {
            pair.into_iter().for_each(|(axis, choice)| choices[axis] = choice);
            choices
        };
        let cheapest = with_pair([0; N]);
        // Further pairs are worth only so much, since each will get its own cheapest combination.
        let limit = cost(cheapest).max(most / 4).min(most);
        let random = (0..TRIES).map(|_| with_pair(counts.map(|count| rng.below(count))));
        let fitting = random.chain([cheapest]).filter(|&choices| cost(choices) <= limit);
        if let Some(best) = fitting
            .max_by_key(|&choices| pairs_of(choices).filter(|pair| open.contains(pair)).count())
        {
            pairs_of(best).for_each(|pair| _ = open.remove(&pair));
            chosen.push(best);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_affordable_pair_meets_in_far_fewer_than_all_combinations() {
        let chosen = covering([6, 5, 4, 3], |[a, b, ..]| a * b, 19, &mut Rng::new(1, "pairs", 0));
        let meet = |(a, x), (b, y)| {
            chosen.iter().any(|choices: &[usize; 4]| (choices[a], choices[b]) == (x, y))
        };
        assert!(
            (0..6).all(|x| (0..3).all(|y| meet((0, x), (3, y))))
                && (0..4).all(|x| (0..3).all(|y| meet((2, x), (3, y))))
        );
        assert!(meet((0, 4), (1, 4)) && !meet((0, 5), (1, 4)) && chosen.len() < 60);
    }
}
