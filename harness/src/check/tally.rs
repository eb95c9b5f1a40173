//! What the cases of a job add up to. Sums do not depend on the order in which cases finish.

use std::collections::{BTreeMap, BTreeSet};

use qconform_reference::{Deviation, Finding, Scheme, fast, judge};
use qconform_reports::Mismatch;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::case::{Case, Exactness};
use super::compare::Difference;
use super::guards::{Poison, Side, Stray};
use super::plan::CaseId;
use super::reach;
use super::rig::{Observation, Rig};
use super::series::{Digest, Purpose, Series};
use super::shape::Shape;
use super::wording::mismatch;
use crate::job::Op;

/// How many wrong elements a result lists.
const FIRST_MISMATCHES: usize = 8;
/// How many failed cases of each series are remembered for diagnosis.
const FAILED_CASES: usize = 4;
/// How many blocks of a wrong sum's row are remembered.
const ROW_BLOCKS: usize = 16;
/// Below this, drivers that flush subnormals and drivers that keep them give different wrong values.
const DIGEST_FLOOR: f64 = 3e-36;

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
    /// The largest of each of [`reach::counts`] that was judged.
    pub largest: BTreeMap<&'static str, u64>,
    /// In the order of [`Deviation::ALL`].
    pub deviations: [u64; Deviation::ALL.len()],
    /// Wrong elements at each position in the block. Dense dot products have no position.
    pub heat: Vec<u64>,
    /// The first cases of each series that had a wrong element or a stray write.
    pub failed: BTreeMap<CaseId, Failed>,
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

/// What diagnosis needs of a case that failed.
#[derive(Clone, Debug)]
pub(crate) struct Failed {
    pub shape: Shape,
    /// The blocks behind a few of its wrong outputs: one for each, or the row of a dense sum.
    pub blocks: Vec<Vec<u8>>,
    pub strayed: bool,
}

/// One launch of a planned case.
pub(super) struct Launched<'a> {
    pub rig: &'a Rig<'a>,
    pub series: &'a Series,
    pub id: CaseId,
    pub case: &'a Case,
    pub poison: Poison,
}

impl Totals {
    /// Judges one launch.
    pub(super) fn of(launched: &Launched<'_>, seen: &Observation<'_>) -> Self {
        let Launched { rig, series, id, case, .. } = *launched;
        let mut tally = Self { largest: reach::counts(rig, &case.shape), ..Self::default() };
        let mut digest = 0_u64;
        let (mut first, mut blocks) = (Vec::new(), Vec::new());
        let has_positions = rig.job.op != Op::MatVec || series.is_one_hot(rig);
        let salt = xxh3_64_with_seed(series.name.as_bytes(), id.1);
        // Not every device can take the largest shapes.
        let is_portable = match series.digest {
            Digest::First => {
                series.purpose != Purpose::ManyGroups
                    && case.shape.row_blocks * rig.job.scheme.block_len <= 8192
            }
            Digest::Second => true,
            Digest::Unportable => false,
        };

        let mut counted = judge::Tally::default();
        let in_bulk = rig.allowance.always.contains(Deviation::ZeroSign).then_some(&mut counted);
        tally.elements = rig.compare_counting(case, &seen.output, in_bulk, |difference| {
            match difference.finding {
                Finding::Unjudged => tally.unjudged += 1,
                Finding::Deviates(set) => {
                    set.iter().for_each(|one| tally.deviations[one as usize] += 1)
                }
                Finding::Exact | Finding::Wrong => {}
            }
            if rig.is_wrong(&difference) {
                let own =
                    tally.count_wrong(rig, &difference, has_positions, is_portable.then_some(salt));
                digest = digest.wrapping_add(own);
                if first.len() < FIRST_MISMATCHES {
                    first.push(difference);
                }
                // Ever further apart, so that they come from all over the case.
                if tally.mismatches == 1 << (4 * blocks.len()) {
                    let size = rig.job.scheme.block_bytes;
                    let count =
                        if has_positions { 1 } else { case.shape.row_blocks.min(ROW_BLOCKS) };
                    let from = &case.blocks[difference.source / rig.positions() * size..];
                    blocks.push(from[..from.len().min(count * size)].to_vec());
                }
            }
        });
        tally.unjudged += counted.unjudged;
        tally.deviations[Deviation::ZeroSign as usize] += counted.zero_signs;
        tally.first = first.iter().map(|difference| (id, mismatch(launched, difference))).collect();
        for stray in &seen.strays {
            tally.strays.insert((stray.item.clone(), stray.side), (id, stray.clone()));
            if is_portable {
                let place = xxh3_64_with_seed(stray.item.as_bytes(), salt ^ stray.side as u64);
                digest = digest.wrapping_add(place);
            }
        }
        if case.exactness == Exactness::Ordinary {
            tally.ordinary = tally.elements - tally.unjudged;
        }
        if tally.mismatches > 0 || !seen.strays.is_empty() {
            // Where wrong values differ from device to device, only the case's name is digested.
            let digest = if series.digest == Digest::Unportable { salt } else { digest };
            tally.wrong_digests.insert(series.digest, digest);
            tally
                .failed
                .insert(id, Failed { shape: case.shape, blocks, strayed: !seen.strays.is_empty() });
        }
        if series.purpose == Purpose::Snapshot {
            let input =
                [&case.blocks[..], bytemuck::cast_slice(&case.ids), bytemuck::cast_slice(&case.x)];
            let output = normalised(rig, case, &seen.output);
            tally.snapshot = Some((xxh3_64(&input.concat()), xxh3_64_with_seed(&output, salt)));
        }
        if series.tensor().is_some() && matches!(rig.job.op, Op::Dequant | Op::GetRows) {
            tally.squares.1 = squared_weights(rig.job.scheme, &case.blocks);
        }
        tally
    }

    /// Returns the element's share of the digest.
    #[cold]
    fn count_wrong(
        &mut self,
        rig: &Rig<'_>,
        wrong: &Difference,
        has_position: bool,
        salt: Option<u64>,
    ) -> u64 {
        self.mismatches += 1;
        self.wrong_places ^= xxh3_64(&wrong.index.to_le_bytes());
        if has_position {
            self.heat.resize(rig.positions(), 0);
            self.heat[wrong.source % rig.positions()] += 1;
        }
        let number = |bits| rig.output_type().map_or(f64::from(bits), |kind| kind.to_f64(bits));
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
            .chain(self.deviations.iter_mut().zip(other.deviations));
        counts.for_each(|(sum, count)| *sum += count);
        for (id, failed) in other.failed {
            self.failed.insert(id, failed);
            let surplus =
                self.failed.range((id.0, 0)..(id.0 + 1, 0)).nth(FAILED_CASES).map(|(id, _)| *id);
            surplus.map(|surplus| self.failed.remove(&surplus));
        }
        self.flaky = self.flaky.into_iter().chain(other.flaky).min();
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

/// The output, with all that may differ between right kernels and devices made the reference's.
fn normalised(rig: &Rig<'_>, case: &Case, output: &[u8]) -> Vec<u8> {
    let width = rig.output_type().map_or(1, |kind| kind.bytes());
    let mut output = output.to_vec();
    let mut excused = Vec::new();
    rig.compare(case, &output, |difference| {
        if !rig.is_wrong(&difference) {
            excused.push(difference);
        }
    });
    for Difference { index, expected, .. } in excused {
        output[index * width..][..width].copy_from_slice(&expected.to_le_bytes()[..width]);
    }
    if rig.job.op == Op::MatVec {
        // A sum of zero has no sign of its own.
        for sum in output.chunks_mut(width) {
            if rig.call.output.to_f64(rig.call.output.read(sum, 0)) == 0.0 {
                sum.fill(0);
            }
        }
    }
    output
}
