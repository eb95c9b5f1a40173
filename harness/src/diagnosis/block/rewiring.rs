//! Searches for the bits from which a kernel really takes each stored value.
//!
//! A guess says where each bit of one or two values comes from. It stands only if the reference,
//! fed that way, gives the kernel's output in every trial.

use std::collections::BTreeMap;
use std::ops::Range;

use super::bench::{Point, Trial, points};
use super::flips::Flips;
use super::spec::{Mark, Spec, bits_of};

/// With fewer wrong outputs than this at a position, a guess could fit by chance.
const LEAST_WRONG: usize = 4;
/// The search ends after this many positions that no guess explains.
const MAX_MISSES: usize = 6;
/// The most guesses about two values at once, for one position.
const MAX_PAIRS: usize = 20_000;

/// Where one bit of a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum BitOrigin {
    /// The bit this far from its own place in the block.
    Shifted(isize),
    Inverted,
    Fixed(bool),
}

/// A bit that is read where it should be.
pub(super) const OWN: BitOrigin = BitOrigin::Shifted(0);

/// A source for each bit of a value.
pub(super) type Reading = Vec<BitOrigin>;

/// By the value's place among those that an output depends on. Shifts are relative, so
/// what explains one position often explains the next.
type Readings = Vec<(usize, Reading)>;

/// For each misread value and its reading, the outputs that use it so.
pub(super) type Rewiring = BTreeMap<(usize, Reading), Vec<usize>>;

/// The misreadings that explain the wrong positions, if there are such for most of them.
pub(super) fn find(
    spec: &Spec,
    trials: &[Trial],
    wrong: &[usize],
    flips: &Flips,
) -> Option<Rewiring> {
    let mut order = wrong.to_vec();
    order.sort_by_key(|at| !flips.positions.contains(at));
    let (mut rewiring, mut known) = (Rewiring::new(), Vec::<Readings>::new());
    let (mut explained, mut misses) = (0, 0);
    for at in order {
        let mut points = points(trials, &[at]);
        // Wrong outputs refute most guesses, but one that suits them all falls to the right ones.
        let rest = points.len().min(LEAST_WRONG);
        points[rest..].reverse();
        let search = Search { spec, at, points, support: flips.support(at) };
        if search.points.iter().filter(|point| point.is_wrong).count() < LEAST_WRONG {
            continue;
        }
        let reused = known.iter().rev().find(|guess| search.fits(guess)).cloned();
        let Some(guess) =
            reused.or_else(|| search.run().inspect(|guess| known.push(guess.clone())))
        else {
            misses += 1;
            if misses == MAX_MISSES {
                return None;
            }
            continue;
        };
        explained += 1;
        for (slot, reading) in guess {
            rewiring.entry((spec.depends[at][slot], reading)).or_default().push(at);
        }
    }
    (2 * explained > wrong.len()).then_some(rewiring)
}

/// Gives the values of an output the bits that the subject takes for them. `None` if those lie outside the block.
pub(super) fn apply(spec: &Spec, readings: &[(usize, Reading)], block: &mut [u8]) -> Option<()> {
    let before = block.to_vec();
    readings.iter().try_for_each(|(v, reading)| {
        read(&spec.values[*v], reading, &before).map(|raw| spec.values[*v].set(block, raw))
    })
}

struct Search<'a> {
    spec: &'a Spec,
    at: usize,
    points: Vec<Point<'a>>,
    /// The bits that were seen to move this output.
    support: Option<Vec<bool>>,
}

impl Search<'_> {
    fn run(&self) -> Option<Readings> {
        let slots = 0..self.spec.depends[self.at].len();
        let coarse: Vec<_> = slots.clone().map(|slot| self.coarse_readings(slot)).collect();
        let single = |slot: usize, readings: &[Reading]| {
            readings
                .iter()
                .map(|reading| vec![(slot, reading.clone())])
                .find(|guess| self.fits(guess))
        };
        // A value whose bits all move the output is in a pair only if it has changed places.
        let paired = |slot: usize| {
            let is_read = |support: &Vec<bool>| self.bits(slot).iter().all(|&bit| support[bit]);
            if self.support.as_ref().is_some_and(is_read) {
                self.stand_ins(slot)
            } else {
                coarse[slot].clone()
            }
        };
        let pair = |(a, b): (usize, usize)| {
            let (first, second) = (paired(a), paired(b));
            let guesses = first
                .iter()
                .flat_map(|x| second.iter().map(move |y| vec![(a, x.clone()), (b, y.clone())]));
            guesses
                .take(if self.support.is_some() { MAX_PAIRS } else { MAX_PAIRS / 8 })
                .find(|guess| self.fits(guess))
        };
        (slots.clone().find_map(|slot| single(slot, &coarse[slot])))
            .or_else(|| slots.clone().find_map(|slot| single(slot, &self.fine_readings(slot))))
            .or_else(|| slots.clone().flat_map(|b| (0..b).map(move |a| (a, b))).find_map(pair))
    }

    fn bits(&self, slot: usize) -> Vec<usize> {
        bits_of(&self.spec.values[self.spec.depends[self.at][slot]])
    }

    /// Whether these bits could be what the output reads. A flip does not always show.
    fn is_plausible(&self, bits: impl ExactSizeIterator<Item = usize>) -> bool {
        let count = bits.len();
        self.support
            .as_ref()
            .is_none_or(|support| 2 * bits.filter(|&bit| support[bit]).count() >= count)
    }

    /// Another value in this one's place.
    fn stand_ins(&self, slot: usize) -> Vec<Reading> {
        let value = &self.spec.values[self.spec.depends[self.at][slot]];
        let own = self.bits(slot);
        let alike = self
            .spec
            .values
            .iter()
            .filter(|other| other.role == value.role && other.width() == own.len());
        let alike = alike.map(bits_of).filter(|bits| self.is_plausible(bits.iter().copied()));
        alike.filter(|bits| *bits != own).map(|bits| from_bits(&own, &bits)).collect()
    }

    /// A stand-in, or whole pieces of the value moved or lost.
    fn coarse_readings(&self, slot: usize) -> Vec<Reading> {
        let value = &self.spec.values[self.spec.depends[self.at][slot]];
        let mut readings = self.stand_ins(slot);
        let mut cuts = vec![value.bits.clone()];
        if let [whole] = &value.bits[..]
            && whole.len() % 8 == 0
        {
            let middle = whole.start + whole.len() / 2;
            cuts.push(vec![whole.start..middle, middle..whole.end]);
        }
        for pieces in cuts {
            let mut combined: Vec<Reading> = vec![Vec::new()];
            for piece in &pieces {
                let sources = self.sources(piece);
                // Unless flips narrow the choice, only one piece may change.
                let is_open = |start: &Reading| {
                    start.iter().all(|&source| source == OWN)
                        || (self.support.is_some() && pieces.len() == 2)
                };
                let extended = combined.iter().flat_map(|start| {
                    let sources = if is_open(start) { &sources[..] } else { &sources[..1] };
                    sources
                        .iter()
                        .map(move |&source| [&start[..], &vec![source; piece.len()]].concat())
                });
                combined = extended.collect();
            }
            readings.extend(combined);
        }
        readings.retain(|reading| reading.iter().any(|&source| source != OWN));
        readings
    }

    /// Where a piece could come from, its own place first.
    fn sources(&self, piece: &Range<usize>) -> Vec<BitOrigin> {
        let starts = 0..=8 * self.spec.scheme.block_bytes - piece.len();
        let starts = starts
            .filter(|&start| start != piece.start && self.is_plausible(start..start + piece.len()));
        let shifts = starts.map(|start| BitOrigin::Shifted(start as isize - piece.start as isize));
        [OWN, BitOrigin::Fixed(false), BitOrigin::Fixed(true), BitOrigin::Inverted]
            .into_iter()
            .chain(shifts)
            .collect()
    }

    /// A few bits lost, inverted, repeated or moved.
    fn fine_readings(&self, slot: usize) -> Vec<Reading> {
        let own = self.bits(slot);
        let width = own.len();
        let with = |bits: Range<usize>, source| {
            Vec::from_iter((0..width).map(|k| if bits.contains(&k) { source } else { OWN }))
        };
        let mut readings = vec![from_bits(&own, &Vec::from_iter(own.iter().rev().copied()))];
        for (k, &bit) in own.iter().enumerate() {
            let sources = [BitOrigin::Fixed(false), BitOrigin::Fixed(true), BitOrigin::Inverted];
            readings.extend(sources.map(|source| with(k..k + 1, source)));
            readings.extend([
                with(k..width, BitOrigin::Fixed(false)),
                with(0..k, BitOrigin::Fixed(false)),
            ]);
            if self.support.is_some() {
                readings.extend(
                    self.sources(&(bit..bit + 1)).into_iter().map(|source| with(k..k + 1, source)),
                );
            }
        }
        // The whole value, or one of its pieces, shifted or rotated within itself.
        let pieces = self.spec.values[self.spec.depends[self.at][slot]].bits.iter();
        let spans =
            pieces.scan(0, |end, piece| Some(std::mem::replace(end, *end + piece.len())..*end));
        for span in spans.chain(std::iter::once(0..width)) {
            let moved = |from: &dyn Fn(usize) -> usize| {
                let source = |j: usize| match from(j) {
                    _ if !span.contains(&j) => OWN,
                    from if span.contains(&from) => {
                        BitOrigin::Shifted(own[from] as isize - own[j] as isize)
                    }
                    _ => BitOrigin::Fixed(false),
                };
                Vec::from_iter((0..width).map(source))
            };
            for by in 1..span.len() {
                let rotated =
                    |j: usize| span.start + (j.saturating_sub(span.start) + by) % span.len();
                readings.extend([
                    moved(&|j| j + by),
                    moved(&|j| j.wrapping_sub(by)),
                    moved(&rotated),
                ]);
            }
        }
        readings
    }

    fn fits(&self, guess: &Readings) -> bool {
        let (spec, depends) = (self.spec, &self.spec.depends[self.at]);
        let mut shown = 0;
        for point in &self.points {
            let mut block = point.block.to_vec();
            for (slot, reading) in guess {
                let Some(value) = depends.get(*slot).map(|&v| &spec.values[v]) else {
                    return false;
                };
                let Some(raw) = read(value, reading, point.block) else { return false };
                value.set(&mut block, raw);
            }
            if !spec.yields_bytes() && !spec.scheme.is_judged(&block) {
                continue;
            }
            let agrees = spec.agrees(spec.exact(&block, self.at), point.actual)
                || (spec.scheme.window().is_some()
                    && spec.mark(&block, self.at, point.actual) == Mark::Right);
            if !agrees {
                return false;
            }
            shown += usize::from(point.is_wrong && spec.number(point.actual).is_finite());
        }
        shown >= LEAST_WRONG
            && 8 * shown >= self.points.iter().filter(|point| point.is_wrong).count()
    }
}

fn from_bits(own: &[usize], other: &[usize]) -> Reading {
    own.iter()
        .zip(other)
        .map(|(&own, &other)| BitOrigin::Shifted(other as isize - own as isize))
        .collect()
}

/// A value as a reading has it; `None` if the reading does not suit it, or leaves the block.
fn read(value: &qconform_reference::Value, reading: &Reading, block: &[u8]) -> Option<u32> {
    let bit = |at: usize| block.get(at / 8).map(|byte| u32::from(byte >> (at % 8) & 1));
    let mut raw = 0;
    for (k, own) in value.bits.iter().cloned().flatten().enumerate() {
        let taken = match *reading.get(k)? {
            BitOrigin::Shifted(by) => bit(own.checked_add_signed(by)?)?,
            BitOrigin::Inverted => bit(own)? ^ 1,
            BitOrigin::Fixed(set) => set.into(),
        };
        raw |= taken << k;
    }
    (reading.len() == value.width()).then_some(raw)
}
