//! Finds the stored values that a failure needs.
//!
//! Each value that a wrong output depends on is swept while the rest of its block stays. That
//! suggests conditions, which count only if fresh blocks fail with them and pass without.

use std::collections::{BTreeMap, BTreeSet};

use qconform_reference::{ScaleClass, Value};

use super::bench::{Bench, Trial};
use super::condition::{Condition, Test};
use super::spec::{Mark, Spec};
use crate::rng::Rng;
use crate::stop::Stop;

/// Values up to this wide are swept in full.
const FULL_WIDTH: usize = 11;
/// Fresh blocks with, and without, each set of conditions.
const CONFIRMING: usize = 64;
/// How many values between a failing and a passing one are tried.
const BETWEEN: u32 = 1024;

/// Conditions that all hold where a kernel fails.
#[derive(Default)]
pub(super) struct Trigger {
    pub conditions: Vec<Condition>,
    /// The values that were swept, by family.
    pools: BTreeMap<&'static str, Vec<u32>>,
}

impl Trigger {
    /// What output `at` of `witness` needs to be wrong; no condition, if none is confirmed.
    pub fn find(bench: &mut Bench<'_, '_>, witness: &[u8], at: usize) -> Result<Self, Stop> {
        let spec = bench.spec;
        let mut sweeps: Vec<_> =
            spec.depends[at].iter().map(|&v| Sweep { v, ..Sweep::default() }).collect();
        let first = sweeps
            .iter()
            .map(|sweep| pool(&spec.values[sweep.v], witness, &mut bench.rng))
            .collect();
        extend(bench, &mut sweeps, first, witness, at)?;
        let borders = sweeps.iter().map(Sweep::borders).collect();
        extend(bench, &mut sweeps, borders, witness, at)?;

        let mut trigger = Self::default();
        let mut suggested = Vec::new();
        for sweep in sweeps {
            let value = &spec.values[sweep.v];
            let side = |failed| {
                Vec::from_iter(
                    sweep.failed.iter().filter(|(_, f)| **f == failed).map(|(raw, _)| *raw),
                )
            };
            let test = Test::fit(value, &side(true), &side(false));
            suggested.extend(test.map(|test| Condition { family: value.family, test }));
            trigger.pools.insert(value.family, sweep.failed.into_keys().collect());
        }
        trigger.conditions = trigger.confirm(bench, &suggested, at)?;
        Ok(trigger)
    }

    pub fn holds(&self, spec: &Spec, block: &[u8], at: usize) -> bool {
        self.conditions.iter().all(|condition| condition.holds(spec, block, at))
    }

    /// `d is subnormal and the code is negative`, if there are any conditions.
    pub fn words(&self, spec: &Spec) -> Option<String> {
        let words: Vec<_> = self.conditions.iter().map(|condition| condition.words(spec)).collect();
        (!words.is_empty()).then(|| words.join(" and "))
    }

    /// Fresh blocks in which the conditions hold for every output.
    pub fn blocks(&self, bench: &mut Bench<'_, '_>, count: usize) -> Vec<Vec<u8>> {
        self.made(bench, count, &self.conditions, None)
    }

    /// Fresh blocks that meet the conditions, but for one that is `broken` for some output.
    fn made(
        &self,
        bench: &mut Bench<'_, '_>,
        count: usize,
        conditions: &[Condition],
        broken: Option<(usize, usize)>,
    ) -> Vec<Vec<u8>> {
        let spec = bench.spec;
        // The bytes of a field can be one number, so they must not all pass the test together.
        let alone = broken.filter(|_| spec.yields_bytes());
        let mut blocks = if alone.is_some() { bench.wild(count) } else { bench.fresh(count) };
        for (n, Condition { family, test }) in conditions.iter().enumerate() {
            let members: Vec<_> = match alone.and_then(|(_, at)| spec.member(family, at)) {
                Some(own) => vec![own],
                None => spec.family(family).collect(),
            };
            let is_kept = broken.is_none_or(|(broken, _)| broken != n);
            let fits = |raw: &u32| test.accepts(&spec.values[members[0]], *raw) == is_kept;
            let raws: Vec<_> = self.pools[family].iter().copied().filter(fits).collect();
            for block in blocks.iter_mut().filter(|_| !raws.is_empty()) {
                members.iter().for_each(|&v| spec.put(block, v, raws[bench.rng.below(raws.len())]));
            }
        }
        blocks
    }

    /// The fewest of the conditions without which no fresh block fails, and with which most do.
    fn confirm(
        &self,
        bench: &mut Bench<'_, '_>,
        suggested: &[Condition],
        at: usize,
    ) -> Result<Vec<Condition>, Stop> {
        let spec = bench.spec;
        let subset =
            |mask: usize| suggested.iter().enumerate().filter(move |(n, _)| mask >> n & 1 == 1);
        let subsets: Vec<Vec<_>> = (1..1 << suggested.len())
            .map(|mask| subset(mask).map(|(_, one)| one.clone()).collect())
            .collect();
        let (mut blocks, mut ends) = (Vec::new(), vec![0]);
        for conditions in &subsets {
            for broken in [None].into_iter().chain((0..conditions.len()).map(|n| Some((n, at)))) {
                blocks.extend(self.made(bench, CONFIRMING, conditions, broken));
            }
            ends.push(blocks.len());
        }
        let trials = bench.trials(blocks, &[at])?;

        let confirmed = subsets.into_iter().enumerate().filter_map(|(n, conditions)| {
            let holds =
                |trial: &Trial| conditions.iter().all(|one| one.holds(spec, &trial.block, at));
            let own = trials[ends[n]..ends[n + 1]]
                .iter()
                .filter_map(|trial| Some((holds(trial), outcome(spec, trial, at)?)));
            let count = |wanted| own.clone().filter(|&seen| seen == wanted).count();
            let (failed, spared, control) =
                (count((true, true)), count((true, false)), count((false, false)));
            let is_needed =
                trials.iter().all(|trial| trial.marks[at] != Mark::Wrong || holds(trial));
            let percent = 100 * failed / (failed + spared).max(1);
            (is_needed && control >= 4 && failed >= 4 && percent >= 50)
                .then_some((percent, conditions))
        });
        let best = confirmed.max_by_key(|(percent, conditions)| {
            (*percent.min(&90), std::cmp::Reverse(conditions.len()), *percent)
        });
        Ok(best.map(|(_, conditions)| conditions).unwrap_or_default())
    }
}

/// Whether the output failed; `None` where a pass would say nothing.
fn outcome(spec: &Spec, trial: &Trial, at: usize) -> Option<bool> {
    match trial.marks[at] {
        Mark::Wrong => Some(true),
        Mark::Right if spec.has_no_zero_factor(&trial.block, at) => Some(false),
        Mark::Right | Mark::Unjudged => None,
    }
}

/// Which bits of one value fail in the witness.
#[derive(Default)]
struct Sweep {
    v: usize,
    failed: BTreeMap<u32, bool>,
}

impl Sweep {
    /// Untried values between a failing and a passing one, if there are few such places.
    fn borders(&self) -> Vec<u32> {
        let pairs = self.failed.iter().zip(self.failed.iter().skip(1));
        let borders: Vec<_> = pairs
            .filter(|(low, high)| low.1 != high.1)
            .map(|(low, high)| *low.0 + 1..*high.0)
            .collect();
        let between = |gap: std::ops::Range<u32>| {
            gap.clone().step_by(1 + (gap.end - gap.start) as usize / BETWEEN as usize)
        };
        if borders.len() > 4 { Vec::new() } else { borders.into_iter().flat_map(between).collect() }
    }
}

/// Tries more values in each sweep, in one launch.
fn extend(
    bench: &mut Bench<'_, '_>,
    sweeps: &mut [Sweep],
    raws: Vec<Vec<u32>>,
    witness: &[u8],
    at: usize,
) -> Result<(), Stop> {
    let spec = bench.spec;
    let tried: Vec<_> = raws
        .iter()
        .enumerate()
        .flat_map(|(n, raws)| raws.iter().map(move |&raw| (n, raw)))
        .collect();
    let with = |&(n, raw): &(usize, u32)| {
        let mut block = witness.to_vec();
        spec.put(&mut block, sweeps[n].v, raw);
        block
    };
    for ((n, raw), trial) in
        tried.iter().zip(bench.trials(tried.iter().map(with).collect(), &[at])?)
    {
        sweeps[*n].failed.extend(outcome(spec, &trial, at).map(|failed| (*raw, failed)));
    }
    Ok(())
}

/// All the values of a narrow one. Of a wide one: both ends and some of the middle of each
/// exponent, and the neighbours of the witness's.
fn pool(value: &Value, witness: &[u8], rng: &mut Rng) -> Vec<u32> {
    let width = value.width();
    let mut raws = BTreeSet::new();
    if width <= FULL_WIDTH {
        raws.extend(0..1 << width);
    } else {
        let low = width - if width > 16 { 9 } else { 6 };
        let (own, mask) = (value.get(witness), (1_u32 << low) - 1);
        for top in 0..1 << (width - low) {
            let random = [(); 4].map(|()| rng.below(1 << low) as u32);
            raws.extend(
                [0, 1, mask, own & mask].into_iter().chain(random).map(|rest| top << low | rest),
            );
        }
        raws.extend((0..width).map(|bit| own ^ 1 << bit));
        raws.extend(
            [own.wrapping_sub(1), own.wrapping_add(1)].map(|raw| raw & u32::MAX >> (32 - width)),
        );
    }
    let is_defined = |raw: &u32| {
        value.scale_format().is_none_or(|format| format.class(*raw) != ScaleClass::Undefined)
    };
    raws.into_iter().filter(is_defined).collect()
}
