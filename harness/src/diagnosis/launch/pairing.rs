//! Which weights of a row each activation is multiplied with.
//!
//! Under a one-hot `x`, a column of the output is the sum of the columns of weights that the hot entry
//! meets. Many rows of varied weights tell those columns from all others.

use std::collections::{BTreeMap, HashMap};

use qconform_reference::fast;

use crate::case::{Case, Shape};
use crate::diagnosis::experiments::Experiments;
use crate::diagnosis::models::{self, Prediction};
use crate::diagnosis::text::{self, counted};
use crate::diagnosis::verifier::Proposal;
use crate::op::Contract;
use crate::stop::Stop;
use crate::subject::Poison;

/// So many rows tell any two columns apart, even in a scheme of one bit.
const ROWS: usize = 32;
/// Each column takes a launch.
const MAX_COLS: usize = 1024;
const CLAUSES: usize = 3;

/// A shape like this one that shows the pairs. Its rows are short, but long enough for them to repeat.
pub(super) fn tall(contract: &Contract, shape: Shape) -> Shape {
    let row_blocks = shape.row_blocks.max(usize::div_ceil(128, contract.scheme.block_len)).max(2);
    contract.constraints.legal(Shape { row_blocks, rows: shape.rows.max(ROWS), ..shape })
}

/// For each activation of a row, the weights that it meets.
pub(super) struct Pairing(Vec<Vec<usize>>);

impl Pairing {
    /// In the first column of the output that is wrong. `None` unless each activation meets two weights at
    /// most, and some meets another's.
    pub fn of(experiments: &mut Experiments<'_>, case: &Case) -> Result<Option<Self>, Stop> {
        let (subject, rows, mut case) = (experiments.subject, case.shape.rows, case.clone());
        let (cols, hot) =
            (subject.cols(&case.shape), experiments.one_hot.map_or(1.0, |hot| hot.value));
        let start = experiments
            .run(&case, Poison::Nan)?
            .wrong
            .first()
            .map_or(0, |one| one.index / rows * rows);
        subject.optional_inputs.iter().for_each(|&addends| case.get_mut::<f32>(addends).fill(0.0));
        let Some(first) = subject.op.factors_of(subject, &case, start).filter(|_| cols <= MAX_COLS)
        else {
            return Ok(None);
        };
        let mut weights = vec![0.0; case.shape.blocks() * subject.scheme.block_len];
        fast::decode(subject.scheme, &case.blocks, &mut weights);
        let column = |k: usize| {
            Vec::from_iter((0..rows).map(|row| weights[(first.row + row) * cols + k] * hot))
        };
        let columns = Vec::from_iter((0..cols).map(column));
        let key = |numbers: &mut dyn Iterator<Item = f32>| {
            Vec::from_iter(numbers.map(|number| (number + 0.0).to_bits()))
        };
        let mut known = HashMap::from([(vec![0; rows], None)]);
        known.extend(
            columns
                .iter()
                .enumerate()
                .map(|(k, column)| (key(&mut column.iter().copied()), Some(k))),
        );

        let mut pairs = Vec::new();
        for at in 0..cols {
            subject.set_one_hot(&mut case, at, hot);
            let output = experiments.output(&case, Poison::Nan)?;
            let sum = |row| subject.output.to_f64(subject.output.read(&output, start + row)) as f32;
            let with_rest = |one: Option<usize>| {
                let rest =
                    key(&mut (0..rows).map(|row| sum(row) - one.map_or(0.0, |k| columns[k][row])));
                Some(Vec::from_iter(one.into_iter().chain(*known.get(&rest)?)))
            };
            let Some(met) =
                [None, Some(at)].into_iter().chain((0..cols).map(Some)).find_map(with_rest)
            else {
                return Ok(None);
            };
            pairs.push(met);
        }
        let pairing = Self(pairs);
        let has_foreign = pairing.foreign().next().is_some();
        Ok(has_foreign.then_some(pairing))
    }

    /// Each activation with each weight of another column that it meets.
    fn foreign(&self) -> impl Iterator<Item = (usize, usize)> {
        let pairs =
            self.0.iter().enumerate().flat_map(|(at, met)| met.iter().map(move |&k| (at, k)));
        pairs.filter(|(at, k)| at != k)
    }

    /// What the scan itself showed.
    pub fn observation(&self) -> String {
        let mut by_shift = BTreeMap::<_, Vec<_>>::new();
        self.foreign()
            .for_each(|(at, k)| by_shift.entry(k as isize - at as isize).or_default().push(at));
        let clause = |(by, places): (isize, Vec<usize>)| {
            format!(
                "x[{}] meets the weight of {}",
                text::pattern(&places, self.0.len()),
                distance(by)
            )
        };
        let clauses = text::abridged(by_shift.into_iter().map(clause).collect(), CLAUSES, "; ");
        format!(
            "under a one-hot x, in the first wrong column of the output and in rows of {}, {clauses}",
            self.0.len()
        )
    }

    /// The same pairs in every stretch of the shortest length after which they repeat. `None` if a weight
    /// meets several activations.
    pub fn proposal<'m>(&self, contract: &'m Contract) -> Option<Proposal<'m>> {
        let mut shifts = vec![None; self.0.len()];
        for (at, &k) in
            self.0.iter().enumerate().flat_map(|(at, met)| met.iter().map(move |k| (at, k)))
        {
            shifts[k].replace(at as isize - k as isize).is_none().then_some(())?;
        }
        let period = text::period(shifts.len(), |k| shifts[k]).unwrap_or(shifts.len());
        shifts.truncate(period);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        (0..period)
            .filter(|&k| shifts[k] != Some(0))
            .for_each(|k| groups.entry(shifts[k]).or_default().push(k));
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, places)| places[0]);
        let clause = |(shift, places): (Option<isize>, Vec<usize>)| {
            let (first, which) = (places[0], text::numbered("column", &places, period));
            match shift {
                None => format!("{which} meets no x"),
                Some(by) => format!(
                    "{which} meets the x of {} (x[{}] for column {first})",
                    distance(by),
                    first.saturating_add_signed(by)
                ),
            }
        };
        let clauses = text::abridged(groups.into_iter().map(clause).collect(), CLAUSES, "; ");
        let model = models::sums(contract, move |_, row| {
            let (mut value, mut size) = (0.0, 0.0);
            for (k, weight) in row.weights.iter().enumerate() {
                let Some(by) = shifts[k % period] else { continue };
                let Some(x) = k.checked_add_signed(by).and_then(|at| row.x.get(at)) else {
                    return Prediction::Unknown;
                };
                let term = f64::from(*weight) * f64::from(*x);
                (value, size) = (value + term, size + term.abs());
            }
            Prediction::Is { value, size }
        });
        Some(Proposal {
            claim: format!("in every {period} weights of a row, each of {clauses}"),
            model,
        })
    }
}

/// `4 places before`.
fn distance(by: isize) -> String {
    format!("{} {}", counted(by.unsigned_abs(), "place"), if by < 0 { "before" } else { "after" })
}
