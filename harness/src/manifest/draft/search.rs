//! Looks for the values under which a kernel is right, by trying them.
//!
//! It starts from the likeliest values and makes whichever small change brings the most outputs
//! right. Where none helps, it tries two at once.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Draft, Place};

/// How well a kernel did under one manifest.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct Score {
    /// It was right in the plain shapes, which settle the sizes and the grid.
    pub is_found: bool,
    /// The cases that were right, and the share of the right outputs in the first that was not.
    pub progress: f64,
    /// It was right in every shape, and wrote nowhere else.
    pub is_perfect: bool,
}

/// So small a gain comes by chance, as when an output that starts as zeros happens to be right.
const CHANCE: f64 = 0.0005;

/// New values for some choices, by their positions.
type Change = Vec<(usize, String)>;

struct Search<'a, 'b> {
    draft: Draft<'a>,
    score: Score,
    /// `None` once the time or the patience for trials is spent.
    trial: &'b mut dyn FnMut(&str) -> Option<Score>,
    known: HashMap<Vec<String>, Score>,
}

/// The draft with the best values, if the kernel is right with those in the plain shapes. `trial`
/// scores a manifest's text.
pub(crate) fn search<'a>(
    draft: &Draft<'a>,
    trial: &mut dyn FnMut(&str) -> Option<Score>,
) -> Option<Draft<'a>> {
    let mut search =
        Search { draft: draft.clone(), score: Score::default(), trial, known: HashMap::new() };
    search.score = search.score_of(&[])?;
    while !search.score.is_perfect && (search.climb() == Some(true) || search.leap() == Some(true))
    {
    }
    search.score.is_found.then_some(())?;
    search.simplify();
    Some(Draft { is_tried: true, ..search.draft })
}

impl Search<'_, '_> {
    fn score_of(&mut self, change: &[(usize, String)]) -> Option<Score> {
        let mut draft = self.draft.clone();
        change.iter().for_each(|(at, value)| draft.values[*at].clone_from(value));
        if !self.known.contains_key(&draft.values) {
            let score = (self.trial)(&draft.trial_text())?;
            self.known.insert(draft.values.clone(), score);
        }
        Some(self.known[&draft.values])
    }

    fn make(&mut self, change: Change, score: Score) {
        change.into_iter().for_each(|(at, value)| self.draft.values[at] = value);
        self.score = score;
    }

    /// Lists of changes that exclude each other: the swaps of two like values, then each choice's candidates.
    fn changes(&self) -> Vec<Vec<Change>> {
        let Draft { choices, values, .. } = &self.draft;
        let can_swap = |&(first, second): &(usize, usize)| {
            matches!(
                (&choices[first].place, &choices[second].place),
                (Place::Bind(_), Place::Bind(_)) | (Place::Set(_), Place::Set(_))
            ) && values[first] != values[second]
                && choices[first].candidates.contains(&values[second])
                && choices[second].candidates.contains(&values[first])
        };
        let pairs = (0..choices.len())
            .flat_map(|second| (0..second).map(move |first| (first, second)))
            .filter(can_swap);
        let swaps = pairs.map(|(first, second)| {
            vec![(first, values[second].clone()), (second, values[first].clone())]
        });
        let of_choice = |at: usize| {
            let others =
                choices[at].candidates.iter().filter(|candidate| **candidate != values[at]);
            others.map(|candidate| vec![(at, candidate.clone())]).collect()
        };
        [swaps.collect()].into_iter().chain((0..choices.len()).map(of_choice)).collect()
    }

    /// Makes the one change that helps most, the first of equals. Returns whether there was one.
    fn climb(&mut self) -> Option<bool> {
        let mut best = (Change::new(), self.score);
        for change in self.changes().into_iter().flatten() {
            let score = self.score_of(&change)?;
            let is_chance =
                (score.progress - self.score.progress).abs() < CHANCE && !score.is_perfect;
            if score > best.1 && !is_chance {
                best = (change, score);
            }
            if score.is_perfect {
                break;
            }
        }
        let is_better = best.1 > self.score;
        self.make(best.0, best.1);
        Some(is_better)
    }

    /// Makes two changes of which neither helps alone, the likeliest pair first.
    fn leap(&mut self) -> Option<bool> {
        let lists = self.changes();
        let ranked = |(list, changes): (usize, Vec<Change>)| {
            changes.into_iter().enumerate().map(move |(rank, change)| (rank, list, change))
        };
        let mut changes: Vec<_> = lists.into_iter().enumerate().flat_map(ranked).collect();
        changes.sort_by_key(|(rank, ..)| *rank);
        for (at, (_, list, second)) in changes.iter().enumerate() {
            for (_, _, first) in changes[..at].iter().filter(|(_, other, _)| other != list) {
                let both = [&first[..], second].concat();
                let score = self.score_of(&both)?;
                // A few more outputs can be right by chance, and a whole case cannot.
                if score.progress.floor() > self.score.progress.floor()
                    || score.progress > self.score.progress + 0.1
                {
                    self.make(both, score);
                    return Some(true);
                }
            }
        }
        Some(false)
    }

    /// Of values that do equally well, takes the smallest grid, the fewest keys, and zero for a scalar of unknown meaning.
    fn simplify(&mut self) {
        for (at, choice) in self.draft.choices.clone().into_iter().enumerate() {
            let plainer: Vec<_> = match choice.place {
                Place::Columns => choice.candidates[1..].to_vec(),
                Place::Lines => vec![String::new()],
                // Workgroups would round up a grid that OpenCL can launch exactly.
                Place::Grid => {
                    choice.candidates[usize::from(self.draft.interface.local.is_some())..].to_vec()
                }
                Place::Set(_) if !choice.is_named && !self.draft.values[at].contains('.') => {
                    vec!["0".to_owned()]
                }
                _ => Vec::new(),
            };
            for value in plainer {
                let change = vec![(at, value)];
                if let Some(score) = self.score_of(&change).filter(|score| *score >= self.score) {
                    self.make(change, score);
                    break;
                }
            }
        }
    }
}
