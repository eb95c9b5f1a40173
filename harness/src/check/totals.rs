//! What the cases of a job add up to. Sums do not depend on the order in which cases finish.

use std::collections::{BTreeMap, BTreeSet};

use qconform_reference::internal::Further;
use qconform_reference::{Deviation, Finding, Output, Scheme, fast, judge};
use qconform_reports::Mismatch;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::case::{Case, Exactness, Holds, Shape};
use crate::job::Item;
use crate::op::{
    CaseId, Contract, Difference, Differences, Digest, FailedCase, Purpose, Series, Yields,
};
use crate::subject::{BuiltSubject, Observation, Poison, Side, Stray};

/// How many wrong elements a result lists.
const FIRST_MISMATCHES: usize = 8;
/// How many failed cases of each series are remembered for diagnosis.
const FAILED_CASES: usize = 4;
/// How many blocks of a wrong sum's row are remembered.
const ROW_BLOCKS: usize = 16;
/// Below this, drivers that flush subnormals and drivers that keep them give different wrong values.
const DIGEST_FLOOR: f64 = 3e-36;

/// Longer rows stay out of the first digest.
const FIRST_DIGEST_COLS: usize = 8192;

/// What a result says of an output that was never written.
const UNWRITTEN: &str = "the poison that was there";

/// Counts and evidence.
#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    pub elements: u64,
    pub mismatches: u64,
    pub unjudged: u64,
    /// Elements that were held against a rounding bound.
    pub ordinary: u64,
    /// The kernel rounded a tight case, and was right in its parts.
    pub needs_spare_bits: bool,
    /// The series in which the driver ended a loop early.
    pub cut_short: BTreeSet<usize>,
    /// The largest of each of the operation's counts that was judged.
    pub largest: BTreeMap<&'static str, u64>,
    /// In the order of [`Deviation::ALL`].
    pub deviations: [u64; Deviation::ALL.len()],
    /// In the order of [`Further::ALL`].
    pub further: [u64; Further::ALL.len()],
    /// Wrong elements at each position in the block. Dense dot products have no position.
    pub heat: Vec<u64>,
    /// The positions that a one-hot `x` has shown.
    pub probed: BTreeSet<usize>,
    /// Each shape that was judged, and whether it failed.
    pub shapes: BTreeMap<Shape, bool>,
    /// The first cases of each series that had a wrong element or a stray write.
    pub failed: BTreeMap<CaseId, FailedCase>,
    /// A case in which an element was right in one run and wrong in another.
    pub flaky: Option<CaseId>,
    /// Two runs of some case gave different wrong values.
    pub is_unsteady: bool,
    pub first: Vec<(CaseId, Mismatch)>,
    /// The first stray write on each side of each item.
    pub strays: BTreeMap<(String, Side), (CaseId, Stray)>,
    /// Digests of the wrong values and stray writes, for each kind of series that had any.
    pub wrong_digests: BTreeMap<Digest, u64>,
    /// A digest of which outputs of a single launch are wrong.
    pub wrong_places: u64,
    /// Digests of the snapshot cases' input and output.
    pub snapshot: Option<(u64, u64)>,
    /// Sums of squared errors and of squared weights, over a model's tensors.
    pub squares: (f64, f64),
}

/// One launch of a planned case.
pub(super) struct Launched<'a> {
    pub subject: &'a BuiltSubject<'a>,
    pub series: &'a Series,
    pub id: CaseId,
    pub case: &'a Case,
    pub poison: Poison,
}

impl Totals {
    /// Judges one launch.
    pub(super) fn of(launched: &Launched<'_>, seen: &Observation<'_>) -> Self {
        let Launched { subject, series, id, case, .. } = *launched;
        let counts = subject.op.counts(subject, &case.shape).into_iter();
        let mut totals = Self {
            largest: counts.map(|(name, count)| (name, count as u64)).collect(),
            ..Self::default()
        };
        let mut digest = 0_u64;
        let (mut first, mut blocks) = (Vec::new(), Vec::new());
        let has_positions = !matches!(subject.yields(), Yields::Sums | Yields::Means)
            || (series.recipe.fills_rows && subject.paths.is_none());
        let salt = xxh3_64_with_seed(series.name.as_bytes(), id.1);
        // Not every device can take the largest shapes.
        let is_portable = match series.digest {
            Digest::First => {
                series.purpose != Purpose::ManyGroups
                    && subject.cols(&case.shape) <= FIRST_DIGEST_COLS
            }
            Digest::Second => true,
            Digest::Unportable => false,
        };

        let mut counted = judge::Tally::default();
        let in_bulk =
            subject.allowance.always.contains(Deviation::ZeroSign).then_some(&mut counted);
        let report = &mut |difference: Difference| {
            match difference.finding {
                Finding::Unjudged => totals.unjudged += 1,

                Finding::Deviates(set) => {
                    set.iter().for_each(|one| totals.deviations[one as usize] += 1);
                    for (count, one) in totals.further.iter_mut().zip(Further::ALL) {
                        *count += u64::from(one.alone().is_subset(set));
                    }
                }
                Finding::Exact | Finding::Wrong => {}
            }
            if subject.is_wrong(&difference) {
                let own = totals.count_wrong(
                    subject,
                    &difference,
                    has_positions,
                    is_portable.then_some(salt),
                );
                digest = digest.wrapping_add(own);
                if first.len() < FIRST_MISMATCHES {
                    first.push(difference);
                }
                // Ever further apart, so that they come from all over the case.
                if totals.mismatches == 1 << (4 * blocks.len()) {
                    let size = subject.scheme.block_bytes;
                    let count =
                        if has_positions { 1 } else { case.shape.row_blocks.min(ROW_BLOCKS) };
                    let from = &case.blocks[difference.source / subject.positions() * size..];
                    blocks.push(from[..from.len().min(count * size)].to_vec());
                }
            }
        };
        let elements = subject.op.compare(
            subject,
            case,
            &seen.output,
            &mut Differences { report, counts: in_bulk },
        );
        totals.elements = elements;
        totals.unjudged += counted.unjudged;
        totals.deviations[Deviation::ZeroSign as usize] += counted.zero_signs;
        totals.first =
            first.iter().map(|difference| (id, mismatch(launched, difference))).collect();
        for stray in &seen.strays {
            totals.strays.insert((stray.item.clone(), stray.side), (id, stray.clone()));
            if is_portable {
                let place = xxh3_64_with_seed(stray.item.as_bytes(), salt ^ stray.side as u64);
                digest = digest.wrapping_add(place);
            }
        }
        if case.exactness == Exactness::Ordinary || subject.yields() == Yields::Means {
            totals.ordinary = totals.elements - totals.unjudged;
        }
        if totals.mismatches > 0 || !seen.strays.is_empty() {
            // Where wrong values differ from device to device, only the case's name is digested.
            let digest = if series.digest == Digest::Unportable { salt } else { digest };
            totals.wrong_digests.insert(series.digest, digest);
            totals.failed.insert(
                id,
                FailedCase { shape: case.shape, blocks, strayed: !seen.strays.is_empty() },
            );
        }
        totals.shapes.insert(case.shape, totals.has_failed());
        let x = subject
            .op
            .holding(Holds::Activations)
            .filter(|_| has_positions && subject.op.is_product());
        totals
            .probed
            .extend(x.and_then(|x| case.hot_column(x)).map(|hot| hot % subject.positions()));
        if series.purpose == Purpose::Snapshot {
            let mut input = vec![&case.blocks[..]];
            input.extend(case.inputs.keys().map(|&operand| case.get::<u8>(operand)));
            let output = normalised(subject, case, &seen.output);
            totals.snapshot = Some((xxh3_64(&input.concat()), xxh3_64_with_seed(&output, salt)));
        }
        if series.tensor().is_some() && subject.yields() == Yields::Elements {
            totals.squares.1 = squared_weights(subject.scheme, &case.blocks);
        }
        totals
    }

    /// Returns the element's share of the digest.
    #[cold]
    fn count_wrong(
        &mut self,
        subject: &BuiltSubject<'_>,
        wrong: &Difference,
        has_position: bool,
        salt: Option<u64>,
    ) -> u64 {
        self.mismatches += 1;
        self.wrong_places ^= xxh3_64(&wrong.index.to_le_bytes());
        if has_position {
            self.heat.resize(subject.positions(), 0);
            self.heat[wrong.source % subject.positions()] += 1;
        }
        let number = |bits| subject.output_type().map_or(f64::from(bits), |kind| kind.to_f64(bits));
        let (expected, actual) = (number(wrong.expected), number(wrong.actual));
        self.squares.0 += (expected - actual).powi(2);
        let tiny = |value: f64| value.abs() < DIGEST_FLOOR;
        salt.filter(|_| !(tiny(expected) && tiny(actual))).map_or(0, |salt| {
            let canonical = match actual {
                _ if tiny(actual) => 0,
                _ if !actual.is_finite() => u64::MAX,
                _ => actual.to_bits(),
            };
            xxh3_64_with_seed(&canonical.to_le_bytes(), salt ^ wrong.index as u64)
        })
    }

    /// What `results.json` calls `digest` and `full_digest`.
    pub fn digests(&self) -> (u64, Option<u64>) {
        let of = |kind| self.wrong_digests.get(&kind);
        let full = of(Digest::First).zip(of(Digest::Second));
        let first = self.wrong_digests.values().next().copied().unwrap_or(0);
        (first, full.map(|(first, second)| first.wrapping_add(*second)))
    }

    /// Whether the only fault that the first failures show is that outputs were never written.
    pub fn is_only_unwritten(&self) -> bool {
        self.mismatches > 0
            && self.strays.is_empty()
            && self.first.iter().all(|(_, first)| first.actual_value == UNWRITTEN)
    }

    pub fn has_failed(&self) -> bool {
        !self.failed.is_empty()
    }

    pub(super) fn add(&mut self, other: Self) {
        self.elements += other.elements;
        self.mismatches += other.mismatches;
        self.unjudged += other.unjudged;
        self.heat.resize(self.heat.len().max(other.heat.len()), 0);
        let counts = self
            .heat
            .iter_mut()
            .zip(other.heat)
            .chain(self.deviations.iter_mut().zip(other.deviations))
            .chain(self.further.iter_mut().zip(other.further));
        counts.for_each(|(sum, count)| *sum += count);
        for (id, failed) in other.failed {
            self.failed.insert(id, failed);
            let surplus =
                self.failed.range((id.0, 0)..(id.0 + 1, 0)).nth(FAILED_CASES).map(|(id, _)| *id);
            surplus.map(|surplus| self.failed.remove(&surplus));
        }
        self.flaky = self.flaky.into_iter().chain(other.flaky).min();
        self.probed.extend(other.probed);
        for (shape, has_failed) in other.shapes {
            *self.shapes.entry(shape).or_default() |= has_failed;
        }
        self.is_unsteady |= other.is_unsteady;
        self.first.extend(other.first);
        self.first.sort_by_key(|(id, _)| *id);
        self.first.truncate(FIRST_MISMATCHES);
        for (place, found) in other.strays {
            if self.strays.get(&place).is_none_or(|(id, _)| found.0 < *id) {
                self.strays.insert(place, found);
            }
        }
        for (kind, digest) in other.wrong_digests {
            let sum = self.wrong_digests.entry(kind).or_default();
            *sum = sum.wrapping_add(digest);
        }
        self.ordinary += other.ordinary;

        self.needs_spare_bits |= other.needs_spare_bits;
        self.cut_short.extend(other.cut_short);
        for (name, count) in other.largest {
            let largest = self.largest.entry(name).or_default();
            *largest = count.max(*largest);
        }
        if let Some((input, output)) = other.snapshot {
            let sums = self.snapshot.get_or_insert_default();
            *sums = (sums.0.wrapping_add(input), sums.1.wrapping_add(output));
        }
        self.squares = (self.squares.0 + other.squares.0, self.squares.1 + other.squares.1);
    }
}

/// The sum of the squares of the finite weights.
fn squared_weights(scheme: &Scheme, blocks: &[u8]) -> f64 {
    let of_stretch = |blocks: &[u8]| {
        let mut weights = vec![0.0; blocks.len() / scheme.block_bytes * scheme.block_len];
        fast::decode(scheme, blocks, &mut weights);
        let finite = weights.into_iter().filter(|weight| weight.is_finite());
        finite.map(|weight| f64::from(weight).powi(2)).sum::<f64>()
    };
    blocks.chunks((1 << 16) / scheme.block_len * scheme.block_bytes).map(of_stretch).sum()
}

/// The output, with all that may differ between right subjects and devices made the reference's.
fn normalised(contract: &Contract, case: &Case, output: &[u8]) -> Vec<u8> {
    let mut output = contract.corrected(case, output, |difference| !contract.is_wrong(difference));
    if contract.yields() == Yields::Sums {
        // A sum of zero has no sign of its own.
        let (kind, sums) = (contract.output, output.chunks_mut(contract.output.bytes()));
        sums.filter(|sum| kind.to_f64(kind.read(sum, 0)) == 0.0).for_each(|sum| sum.fill(0));
    }
    output
}

/// The record of a wrong element in a planned case.
fn mismatch(launched: &Launched<'_>, difference: &Difference) -> Mismatch {
    let Launched { subject, series, id, case, poison } = *launched;
    let mut mismatch = subject.describe(case, difference);
    mismatch.case.clone_from(&series.name);
    if let Some((_, tensor)) = series.tensor() {
        let scheme = subject.scheme;
        let block = series.block_number(id.1, mismatch.block as usize);
        let within = if subject.yields() == Yields::Bytes { 0 } else { mismatch.element };
        let element = block * scheme.block_len as u64 + within;
        mismatch.block = block;
        mismatch.tensor = Some(tensor.name.clone());
        let is_sum = mismatch.row.is_some() && mismatch.column.is_none();
        mismatch.row = Some(element / tensor.cols);
        mismatch.column = (!is_sum).then_some(element % tensor.cols);
    }
    // One byte is too little to tell poison from chance.
    let is_poison = |buffer| {
        let word = poison.word(buffer);
        match subject.output_type().map(Output::bytes) {
            Some(2) => [word & 0xffff, word >> 16].contains(&difference.actual),
            Some(_) => word == difference.actual,
            None => false,
        }
    };
    let mut buffers = subject.storage.buffers.iter().enumerate();
    if buffers.any(|(buffer, (items, _))| items.iter().any(Item::is_output) && is_poison(buffer)) {
        mismatch.actual_value = UNWRITTEN.to_owned();
    }
    mismatch
}
