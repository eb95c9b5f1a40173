//! Counts which values of each stored value a job has really tested.

use qconform_reference::{Output, Role, Scheme, Value, judge};
use serde::Serialize;

use crate::anatomy::Anatomy;
use crate::format::Format;

/// Which patterns of each stored value have been seen to matter.
///
/// A pattern counts only in a block where the judge would call a kernel wrong for misreading one of
/// its bits. A code under a zero scale does not count, and nothing does in an unjudged block.
#[derive(Clone)]
pub struct Coverage {
    anatomy: &'static Anatomy,
    reach: Reach,
    output: Output,
    /// By place in [`Scheme::values`].
    tallies: Vec<FamilyCells>,
    /// The places of the tallies that are not full.
    open: Vec<usize>,
}

/// What an operation's results are made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Decoded elements.
    Elements,
    /// Effective scales and minimums, as in the `scales` operation. Codes are left out.
    Groups,
    /// The bytes themselves, as in a repack. Every pattern matters, undefined scales too.
    Bytes,
}

/// Which elements of a block were judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seen {
    /// All of them.
    All,
    /// Only the one at this position, as under a one-hot `x`.
    Element(usize),
}

/// The count for one family of values, such as `code`, over all its positions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FamilyCoverage {
    /// The family's name.
    pub family: &'static str,
    /// Pairs of position and pattern that counted.
    pub seen: u64,
    /// Pairs that there are.
    pub total: u64,
}

impl Coverage {
    /// Nothing seen yet, with results judged as f32.
    pub fn new(scheme: &'static Scheme, reach: Reach) -> Self {
        let anatomy = Anatomy::of(scheme);
        let tally = |(place, value): (usize, &Value)| match (value.role, reach) {
            _ if place < anatomy.scales.len() => FamilyCells::of_scale(&anatomy.format, reach),
            (Role::Derived, _) | (Role::Code | Role::Entry | Role::Sign, Reach::Groups) => {
                FamilyCells::new(0, 0)
            }
            _ => FamilyCells::new(1 << value.width(), 1 << value.width()),
        };
        let tallies: Vec<_> = scheme.values().iter().enumerate().map(tally).collect();
        let open = (0..tallies.len()).filter(|&place| !tallies[place].is_full()).collect();
        Self { anatomy, reach, output: Output::F32, tallies, open }
    }

    /// Judges results as `output`, in which a misreading may round away and a result may overflow.
    pub fn with_output(self, output: Output) -> Self {
        Self { output, ..self }
    }

    /// Counts what `blocks` put to the test. Values whose every pattern has counted cost nothing.
    pub fn observe(&mut self, blocks: &[u8], seen: Seen) {
        let (anatomy, open) = (self.anatomy, std::mem::take(&mut self.open));
        let (places, only) = match &seen {
            Seen::All => (&open[..], None),
            Seen::Element(i) => (anatomy.scheme.depends(*i), Some(std::slice::from_ref(i))),
        };
        for &place in places {
            self.observe_value(place, only.unwrap_or(anatomy.feeds(place)), blocks);
        }
        self.open = open;
        self.open.retain(|&place| !self.tallies[place].is_full());
    }

    /// Adds what another count of the same scheme and reach has seen.
    pub fn merge(&mut self, other: &Self) {
        assert_eq!((self.anatomy.scheme, self.reach), (other.anatomy.scheme, other.reach));
        for &place in &self.open {
            self.tallies[place].add(&other.tallies[place]);
        }
        self.open.retain(|&place| !self.tallies[place].is_full());
    }

    /// The counts, family by family, in the order of the scheme's values.
    pub fn summary(&self) -> Vec<FamilyCoverage> {
        let mut families: Vec<FamilyCoverage> = Vec::new();
        for (value, tally) in self.anatomy.scheme.values().iter().zip(&self.tallies) {
            let (family, seen, total) = (value.family, tally.seen, tally.total);
            match families.iter_mut().find(|known| known.family == family) {
                Some(known) => (known.seen, known.total) = (known.seen + seen, known.total + total),
                None if total > 0 => families.push(FamilyCoverage { family, seen, total }),
                None => {}
            }
        }
        families
    }

    /// Counts the patterns of one value that would show in one of `elements`.
    fn observe_value(&mut self, place: usize, elements: &[usize], blocks: &[u8]) {
        let Self { anatomy, reach, output, tallies, .. } = self;
        let (scheme, tally) = (anatomy.scheme, &mut tallies[place]);
        let (value, is_scale) = (&scheme.values()[place], place < anatomy.scales.len());
        // Where each result has all of the block's scales behind it, none shows in an unjudged block.
        let sees_all_scales = *reach == Reach::Elements
            && (0..anatomy.scales.len())
                .all(|scale| anatomy.feeds(scale).len() == scheme.block_len);
        // A run of zero blocks would otherwise pay for the whole search again and again.
        let mut fruitless: &[u8] = &[];
        let mut matters = |block| {
            let shows = |&i: &usize| match reach {
                Reach::Groups => judge::group_shows(scheme, block, i, place, *output),
                _ => judge::element_shows(scheme, block, i, place, *output),
            };
            let is_judged = || sees_all_scales || scheme.is_judged(block);
            let matters = *reach == Reach::Bytes
                || block != fruitless && is_judged() && elements.iter().any(shows);
            fruitless = if matters { &[] } else { block };
            matters
        };
        for block in blocks.chunks_exact(scheme.block_bytes) {
            if tally.is_full() {
                return;
            }
            let cells = cells(&anatomy.format, is_scale, value.get(block));
            if !cells.iter().all(|&cell| tally.has(cell)) && matters(block) {
                cells.into_iter().for_each(|cell| tally.mark(cell));
            }
        }
    }
}

/// The cells of a tally that a pattern stands for. That is the pattern itself, unless it is too long:
/// then there is a cell for each sign and exponent, and one for each mantissa of a single bit.
#[inline]
fn cells(format: &Format, is_scale: bool, raw: u32) -> [usize; 2] {
    if !(is_scale && format.is_sampled()) {
        return [raw as usize; 2];
    }
    let top = format.mantissa_bits + (raw >> format.mantissa_bits);
    let mantissa = raw & format.mantissa_mask();
    [top, if mantissa.is_power_of_two() { mantissa.ilog2() } else { top }].map(|cell| cell as usize)
}

#[derive(Clone)]
struct FamilyCells {
    /// One bit each.
    cells: Vec<u64>,
    seen: u64,
    /// The cells that can count.
    total: u64,
}

impl FamilyCells {
    fn new(cells: usize, total: usize) -> Self {
        Self { cells: vec![0; cells.div_ceil(64)], seen: 0, total: total as u64 }
    }

    fn of_scale(format: &Format, reach: Reach) -> Self {
        let bits = if format.is_sampled() { format.mantissa_bits } else { 0 };
        let tops = 1 << (format.width - bits);
        let counts = |&top: &u32| reach == Reach::Bytes || format.is_judged(top << bits);
        Self::new((bits + tops) as usize, bits as usize + (0..tops).filter(counts).count())
    }

    fn is_full(&self) -> bool {
        self.seen == self.total
    }

    fn add(&mut self, other: &Self) {
        if other.seen > 0 {
            self.cells.iter_mut().zip(&other.cells).for_each(|(cells, more)| *cells |= more);
            self.seen = self.cells.iter().map(|cells| u64::from(cells.count_ones())).sum();
        }
    }

    fn has(&self, cell: usize) -> bool {
        self.cells[cell / 64] >> (cell % 64) & 1 == 1
    }

    fn mark(&mut self, cell: usize) {
        self.seen += u64::from(!self.has(cell));
        self.cells[cell / 64] |= 1 << (cell % 64);
    }
}
