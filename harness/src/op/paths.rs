//! What an engine's products narrow. That changes with the shape, so it is found for each shape.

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
    found: Mutex<BTreeMap<Shape, Arithmetic>>,
    /// What the probes of all shapes share.
    pub(super) supply: OnceLock<Suite>,
    pub(super) full_heads: OnceLock<Vec<Head>>,
}

impl Paths {
    pub fn new(limit: Option<Arithmetic>) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(super) fn get(&self, shape: &Shape) -> Option<Arithmetic> {
        lock(&self.found).get(shape).copied()
    }

    pub(super) fn insert(&self, shape: Shape, arithmetic: Arithmetic) {
        lock(&self.found).insert(shape, arithmetic);
    }

    /// `1 to 8 columns: 8-bit x, f32 sum; from 9: f16 weights, f16 sum`. Where other extents choose
    /// the path too, the arithmetics of one count of columns are joined by "or".
    pub fn words(&self) -> Option<String> {
        let mut by_columns = BTreeMap::<_, BTreeSet<_>>::new();
        for (shape, arithmetic) in lock(&self.found).iter() {
            by_columns.entry(shape.own[0]).or_default().insert(*arithmetic);
        }
        let counts = Vec::from_iter(by_columns);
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
            range + &Vec::from_iter(run[0].1.iter().map(Arithmetic::to_string)).join(" or ")
        });
        (!runs.is_empty()).then(|| Vec::from_iter(words).join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_told_by_their_counts_of_columns() {
        let paths = Paths::default();
        let add =
            |columns, words: &str| paths.insert(Shape::matrix(1, columns), words.parse().unwrap());
        [1, 8].into_iter().for_each(|columns| add(columns, "8-bit x"));
        assert_eq!(paths.words().unwrap(), "8-bit x, f32 sum");
        [9, 512].into_iter().for_each(|columns| add(columns, "f16 weights, f16 sum"));
        assert_eq!(
            paths.words().unwrap(),
            "1 to 8 columns: 8-bit x, f32 sum; from 9: f16 weights, f16 sum"
        );
    }
}
