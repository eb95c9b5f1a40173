//! Flips each bit of a few blocks, and sees which outputs move.

use std::collections::{BTreeMap, BTreeSet};

use qconform_reports::Wire;

use super::bench::Bench;
use super::spec::{Mark, Spec, bits_of};
use crate::diagnosis::text;
use crate::stop::Stop;

/// Blocks whose bits are flipped. A zero factor hides a flip in one block, and rarely in all.
const BASES: usize = 4;
/// Fresh blocks on which a finding is confirmed.
const CONFIRMING: usize = 32;

/// For each bit of a block, the outputs that move with it.
pub(super) struct Flips {
    /// The outputs that were watched.
    pub positions: Vec<usize>,
    kernel: Vec<BTreeSet<usize>>,
    reference: Vec<BTreeSet<usize>>,
}

impl Flips {
    pub fn of(bench: &mut Bench<'_, '_>, positions: Vec<usize>) -> Result<Self, Stop> {
        let spec = bench.spec;
        let bits = 8 * spec.scheme.block_bytes;
        let mut blocks = Vec::new();
        for base in bench.fresh(BASES) {
            blocks.extend((0..bits).map(|bit| flipped(&base, [bit])));
            blocks.push(base);
        }
        let outputs = bench.experiments.decode(&blocks, &positions)?;
        let outputs: Vec<_> = outputs.chunks(positions.len()).collect();

        let (mut kernel, mut reference) =
            (vec![BTreeSet::new(); bits], vec![BTreeSet::new(); bits]);
        for (v, value) in spec.values.iter().enumerate() {
            let fed: Vec<_> =
                spec.fed_by(v).into_iter().filter(|at| positions.contains(at)).collect();
            for (blocks, outputs) in blocks.chunks(bits + 1).zip(outputs.chunks(bits + 1)) {
                let fed =
                    fed.iter().filter(|&&at| spec.mark(&blocks[bits], at, 0) != Mark::Unjudged);
                let fed: Vec<_> = fed.map(|&at| (at, spec.expected(&blocks[bits], at))).collect();
                for bit in bits_of(value) {
                    let pairs = positions.iter().zip(outputs[bit].iter().zip(outputs[bits]));
                    kernel[bit].extend(
                        pairs.filter(|(_, (a, b))| differ(spec, **a, **b)).map(|(at, _)| *at),
                    );
                    // What a flip into an undefined scale does is up to the kernel.
                    if spec.yields_bytes() || spec.scheme.is_judged(&blocks[bit]) {
                        let moved = fed.iter().filter(|(at, base)| {
                            differ(spec, spec.expected(&blocks[bit], *at), *base)
                        });
                        reference[bit].extend(moved.map(|(at, _)| *at));
                    }
                }
            }
        }
        Ok(Self { positions, kernel, reference })
    }

    /// For each bit, whether it moves output `at`; `None` if that was not watched.
    pub fn support(&self, at: usize) -> Option<Vec<bool>> {
        self.positions
            .contains(&at)
            .then(|| self.kernel.iter().map(|moved| moved.contains(&at)).collect())
    }

    /// The values that move other outputs than they should, for the report's picture.
    pub fn wires(&self, spec: &Spec) -> Vec<Wire> {
        let wire = |(v, value): (usize, &qconform_reference::Value)| {
            let bits = bits_of(value);
            let union = |sets: &[BTreeSet<usize>]| {
                BTreeSet::from_iter(bits.iter().flat_map(|&bit| sets[bit].iter().copied()))
            };
            let (actual, moved) = (union(&self.kernel), union(&self.reference));
            let fed = spec.fed_by(v);
            let has_extra = actual.iter().any(|at| !fed.contains(at));
            let is_lost = !moved.is_empty() && 2 * moved.difference(&actual).count() >= moved.len();
            let ignored: Vec<_> =
                bits.iter().copied().filter(|&bit| self.is_ignored(bit)).collect();
            let (bits, actual) = match has_extra || is_lost {
                true => (bits.clone(), actual),
                false if ignored.is_empty() => return None,
                false => (ignored, BTreeSet::new()),
            };
            let runs = bits
                .chunk_by(|a, b| a + 1 == *b)
                .map(|run| [run[0] as u32, (run[0] + run.len()) as u32]);
            Some(Wire {
                value: value.name.clone(),
                field: text::fields_of(spec.scheme, bits.iter().copied()),
                bits: runs.collect(),
                expected: fed
                    .iter()
                    .filter(|at| self.positions.contains(at))
                    .map(|&at| at as u32)
                    .collect(),
                actual: actual.into_iter().map(|at| at as u32).collect(),
            })
        };
        spec.values.iter().enumerate().filter_map(wire).collect()
    }

    /// Whether a flip of this bit moved none of the outputs that were watched.
    fn is_still(&self, bit: usize) -> bool {
        self.kernel[bit].is_empty()
    }

    fn is_ignored(&self, bit: usize) -> bool {
        self.is_still(bit) && !self.reference[bit].is_empty()
    }

    /// The bits that move output `at` and should not.
    fn strangers(&self, spec: &Spec, at: usize) -> Vec<usize> {
        let own: Vec<_> = spec.depends[at].iter().flat_map(|&v| bits_of(&spec.values[v])).collect();
        (0..self.kernel.len())
            .filter(|bit| self.kernel[*bit].contains(&at) && !own.contains(bit))
            .collect()
    }

    /// A value takes in the bits that lie above it, and is right once those are zero.
    pub fn missing_mask(
        &self,
        bench: &mut Bench<'_, '_>,
        wrong: &[usize],
    ) -> Result<Option<String>, Stop> {
        let spec = bench.spec;
        let leak = |&at: &usize| {
            let strangers = self.strangers(spec, at);
            let is_below = |v: &&usize| {
                spec.values[**v].bits.iter().any(|piece| Some(&piece.end) == strangers.first())
            };
            let v = *spec.depends[at].iter().rfind(is_below)?;
            (strangers.last()? - strangers[0] < 64).then_some((at, v, strangers))
        };
        let leaks: Option<Vec<_>> =
            wrong.iter().filter(|at| self.positions.contains(at)).map(leak).collect();
        let Some((at, v, strangers)) = leaks.and_then(|leaks| leaks.into_iter().next()) else {
            return Ok(None);
        };
        let mut blocks = bench.fresh(CONFIRMING);
        for block in &mut blocks {
            strangers.iter().for_each(|bit| block[bit / 8] &= !(1 << (bit % 8)));
        }
        let is_cured =
            bench.trials(blocks, &[at])?.iter().all(|trial| trial.marks[at] != Mark::Wrong);
        Ok(is_cured.then(|| {
            let value = &spec.values[v];
            format!(
                "{} ({}) moves with the {} above it, and is right when those are zero: look for a missing mask",
                value.name,
                text::place(spec.scheme, value.bits[0].clone()),
                text::counted(strangers.len(), "bit"),
            )
        }))
    }

    /// Says which bits move nothing, and which move outputs that are not theirs.
    pub fn sentences(&self, bench: &mut Bench<'_, '_>) -> Result<Vec<String>, Stop> {
        let spec = bench.spec;
        let mut sentences = Vec::new();
        let ignored: Vec<_> = (0..self.kernel.len()).filter(|&bit| self.is_ignored(bit)).collect();
        if !ignored.is_empty() && self.stay_still(bench, &ignored)? {
            // By the bits of a value that are ignored.
            let mut groups: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
            for (v, value) in spec.values.iter().enumerate() {
                let own = Vec::from_iter(
                    bits_of(value)
                        .iter()
                        .enumerate()
                        .filter(|(_, bit)| ignored.contains(bit))
                        .map(|(k, _)| k),
                );
                if !own.is_empty() {
                    groups
                        .entry(if own.len() == value.width() { Vec::new() } else { own })
                        .or_default()
                        .push(v);
                }
            }
            let named = groups.iter().map(|(bits, values)| match bits.is_empty() {
                true => spec.name_values(values),
                false => {
                    format!("{} of {}", text::numbered("bit", bits, 0), spec.name_values(values))
                }
            });
            let what = if self.positions.len() == spec.len() {
                "nothing".to_owned()
            } else {
                format!("none of {}", spec.name(&self.positions))
            };
            let fields = text::fields_of(spec.scheme, ignored);
            sentences.push(format!(
                "flipping {} (in {fields}) moves {what}",
                text::abridged(named.collect(), 3, "; ")
            ));
        }
        let strays = spec.values.iter().enumerate().filter_map(|(v, value)| {
            let moved = BTreeSet::from_iter(
                bits_of(value).into_iter().flat_map(|bit| self.kernel[bit].iter().copied()),
            );
            let extra =
                Vec::from_iter(moved.into_iter().filter(|&at| !spec.depends[at].contains(&v)));
            (!extra.is_empty()).then(|| format!("{} moves {}", value.name, spec.name(&extra)))
        });
        let strays: Vec<_> = strays.collect();
        if !strays.is_empty() {
            sentences.push(format!(
                "bits reach {}s that are not theirs: {}",
                spec.noun(),
                text::abridged(strays, 3, "; ")
            ));
        }
        Ok(sentences)
    }

    /// Whether nothing moves in fresh blocks when any mix of `bits` is flipped.
    fn stay_still(&self, bench: &mut Bench<'_, '_>, bits: &[usize]) -> Result<bool, Stop> {
        let mut blocks = bench.fresh(CONFIRMING);
        blocks.extend(bench.wild(CONFIRMING));
        for n in 0..blocks.len() {
            blocks.push(flipped(
                &blocks[n],
                bits.iter().copied().filter(|_| bench.rng.below(2) == 0),
            ));
        }
        let outputs = bench.experiments.decode(&blocks, &self.positions)?;
        let (before, after) = outputs.split_at(outputs.len() / 2);
        Ok(before.iter().zip(after).all(|(&a, &b)| !differ(bench.spec, a, b)))
    }
}

fn flipped(block: &[u8], bits: impl IntoIterator<Item = usize>) -> Vec<u8> {
    let mut block = block.to_vec();
    bits.into_iter().for_each(|bit| block[bit / 8] ^= 1 << (bit % 8));
    block
}

/// Devices disagree on the sign of a zero and on the bits of a NaN.
pub(super) fn differ(spec: &Spec, a: u32, b: u32) -> bool {
    a != b
        && spec.number(a) != spec.number(b)
        && !(spec.number(a).is_nan() && spec.number(b).is_nan())
}
