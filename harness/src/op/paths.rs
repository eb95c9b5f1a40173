//! What a subject's products narrow. In an engine that changes with the shape, so it is found for
//! each shape. A kernel's manifest declares it for all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, OnceLock};

use qconform_reference::internal::Arithmetic;
use qconform_vectors::Suite;

use super::product::Head;
use crate::case::Shape;
use crate::sync::lock;

/// The arithmetic of every shape that has been probed.
#[derive(Default)]
pub(crate) struct Paths {
    /// The narrowest that the manifest accepts, if it says.
    pub limit: Option<Arithmetic>,
    /// That of every shape which has not been probed. With this, none needs to be.
    pub(super) declared: Option<Arithmetic>,
    found: Mutex<BTreeMap<Shape, Arithmetic>>,
    /// The shapes whose arithmetic holds only while every expert has all of the tokens or none.
    pub(super) needs_even_experts: Mutex<BTreeSet<Shape>>,
    /// What the probes of all shapes share.
    pub(super) supply: OnceLock<Suite>,
    pub(super) full_heads: OnceLock<Vec<Head>>,
}

impl Paths {
    pub fn new(limit: Option<Arithmetic>) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn declared(arithmetic: Arithmetic) -> Self {
        Self { declared: Some(arithmetic), ..Self::default() }
    }

    /// Whether shapes are probed, and so are launched several times before their first case.
    pub fn are_probed(&self) -> bool {
        self.declared.is_none()
    }

    pub(super) fn get(&self, shape: &Shape) -> Option<Arithmetic> {
        lock(&self.found).get(shape).copied().or(self.declared)
    }

    pub(super) fn remove(&self, shape: &Shape) {
        lock(&self.found).remove(shape);
    }

    pub(super) fn insert(&self, shape: Shape, arithmetic: Arithmetic) {
        lock(&self.found).insert(shape, arithmetic);
    }

    /// Each count of columns that was probed, with the arithmetic that most of its tight shapes have.
    pub fn by_columns(&self) -> Vec<(usize, Arithmetic)> {
        let found = lock(&self.found);
        // How many shapes have an arithmetic, and the most rows among them, which settles a tie.
        let mut votes = BTreeMap::<usize, BTreeMap<Arithmetic, (usize, usize)>>::new();
        for (shape, arithmetic) in
            found.iter().filter(|(shape, _)| shape.is_tight() || found.len() == 1)
        {
            let vote = votes.entry(shape.own[0]).or_default().entry(*arithmetic).or_default();
            *vote = (vote.0 + 1, vote.1.max(shape.rows));
        }
        let usual = |(columns, votes): (usize, BTreeMap<_, _>)| {
            Some((columns, votes.into_iter().max_by_key(|(_, vote)| *vote)?.0))
        };
        votes.into_iter().filter_map(usual).collect()
    }

    /// `1 to 8 columns: 8-bit x, f32 sum; from 9: f16 weights, f16 sum`. Any that this leaves out come last.
    pub fn words(&self) -> Option<String> {
        let (counts, found) = (self.by_columns(), lock(&self.found));
        let is_named =
            |arithmetic: &&Arithmetic| counts.iter().any(|(_, usual)| usual == *arithmetic);
        let others = BTreeSet::from_iter(found.values().filter(|arithmetic| !is_named(arithmetic)));
        let others = others.into_iter().map(|other| format!("in some shapes: {other}"));
        let runs: Vec<_> = counts.chunk_by(|a, b| a.1 == b.1).collect();
        let words = runs.iter().enumerate().map(|(number, run)| {
            let (first, last) = (run[0].0, run[run.len() - 1].0);
            let noun = if number > 0 {
                ""
            } else if last == 1 {
                " column"
            } else {
                " columns"
            };
            let range = match runs.len() - number {
                1 if number == 0 => String::new(),
                1 => format!("from {first}: "),
                _ if first == last => format!("{first}{noun}: "),
                _ => format!("{first} to {last}{noun}: "),
            };
            format!("{range}{}", run[0].1)
        });
        (!runs.is_empty()).then(|| Vec::from_iter(words.chain(others)).join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_columns_are_joined_and_a_rare_path_comes_last() {
        let paths = Paths::default();
        let found = [
            (1, 16, "8-bit x"),
            (8, 16, "8-bit x"),
            (8, 32, "8-bit x"),
            (8, 3, "f32 sum"),
            (9, 16, "f16 weights, f16 sum"),
            (512, 16, "f16 weights, f16 sum"),
        ];
        for (columns, rows, words) in found {
            paths.insert(
                Shape { own: [columns, 1, 1], ..Shape::matrix(1, rows) },
                words.parse().unwrap(),
            );
        }
        assert_eq!(
            paths.words().unwrap(),
            "1 to 8 columns: 8-bit x, f32 sum; from 9: f16 weights, f16 sum; in some shapes: f32 sum"
        );
    }
}
