//! Suites of blocks, and which of them make up a profile.

mod exhaustive;
mod extremes;
mod positions;
mod random;
mod sweep;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use qconform_reference::Scheme;
use rayon::prelude::*;

use crate::Profile;
use crate::anatomy::Anatomy;
use crate::draw::{Draw, Key};
use crate::nonzero::NonzeroPayloads;

/// Each page of this many blocks has a random stream of its own, so any stretch can be rebuilt alone.
const PAGE: usize = 64;

/// A numbered sequence of blocks, made on demand.
#[derive(Clone)]
pub struct Suite {
    scheme: &'static Scheme,
    name: &'static str,
    kind: SuiteKind,
    len: u64,
    /// Blocks in a page.
    page: usize,
    key: Key,
    recipe: Arc<Recipe>,
}

/// Fills a page, given the index of its first block. The last page may reach past the suite's end.
type Recipe = dyn Fn(u64, &mut Draw, &mut [u8]) + Send + Sync;

/// What a suite is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SuiteKind {
    /// Every value of each code, entry, sign and sub-scale at every position, under moderate scales.
    Positions,
    /// Extreme and treacherous payloads under extreme scales.
    Extremes,
    /// Random payloads under random scales, with exact results.
    Random,
    /// Every finite value of each scale, under payloads with no zero code or sub-scale.
    Scales,
    /// Scales under which a result has to be rounded.
    Inexact,
    /// Infinite, NaN and other undefined scales. Only a repack is judged on these.
    Undefined,
    /// Each finite scale crossed with every sub-scale and code.
    Exhaustive,
}

/// The suites of a profile, in the order in which to run them. None is empty.
pub fn suites(scheme: &'static Scheme, profile: Profile, seed: u64) -> Vec<Suite> {
    let maker = Maker::new(scheme, profile == Profile::Quick, seed);
    let mut suites = vec![
        positions::codes(&maker),
        positions::sub_scales(&maker),
        extremes::suite(&maker),
        random::exact(&maker),
        sweep::scales(&maker),
        random::inexact(&maker),
        sweep::undefined(&maker),
    ];
    if profile == Profile::Exhaustive {
        suites.push(exhaustive::suite(&maker));
    }
    suites.retain(|suite| !suite.is_empty());
    suites
}

/// Random payloads without end, for checking shapes. Scales are non-zero, differ from one block to
/// the next, and give results that are exact in f32 and within the range of f16.
pub fn varied(scheme: &'static Scheme, seed: u64) -> Suite {
    random::varied(&Maker::new(scheme, true, seed))
}

/// A few blocks with every class of judged scale, the same for any seed and profile, for snapshots.
pub fn fixed(scheme: &'static Scheme) -> Suite {
    sweep::fixed(&Maker::new(scheme, true, 0))
}

impl Suite {
    /// Unique among the suites of a profile.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What the suite is for.
    pub fn kind(&self) -> SuiteKind {
        self.kind
    }

    /// The number of blocks.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are no blocks.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Fills `out` with the blocks from `first` on, whatever it held, using this thread alone.
    ///
    /// # Panics
    /// If `out` is not a whole number of blocks, or reaches past the end of the suite.
    pub fn fill(&self, first: u64, mut out: &mut [u8]) {
        let size = self.scheme.block_bytes;
        assert!(out.len().is_multiple_of(size), "not a whole number of blocks");
        assert!((out.len() / size) as u64 <= self.len.saturating_sub(first), "past the end");
        let mut page = first / self.page as u64;
        let mut skip = (first % self.page as u64) as usize * size;
        while !out.is_empty() {
            let (part, rest) = out.split_at_mut(out.len().min(self.page * size - skip));
            if part.len() == self.page * size {
                self.fill_page(page, part);
            } else {
                let mut whole = vec![0; self.page * size];
                self.fill_page(page, &mut whole);
                part.copy_from_slice(&whole[skip..][..part.len()]);
            }
            (out, page, skip) = (rest, page + 1, 0);
        }
    }

    /// The blocks of a range, made in parallel.
    ///
    /// # Panics
    /// If the range reaches past the end of the suite.
    pub fn blocks(&self, range: Range<u64>) -> Vec<u8> {
        const TASK: usize = 64 * PAGE;
        let size = self.scheme.block_bytes;
        let mut blocks = vec![0; range.end.saturating_sub(range.start) as usize * size];
        blocks.par_chunks_mut(TASK * size).enumerate().for_each(|(task, out)| {
            self.fill(range.start + (task * TASK) as u64, out);
        });
        blocks
    }

    fn fill_page(&self, page: u64, out: &mut [u8]) {
        (self.recipe)(page * self.page as u64, &mut self.key.stream(page), out);
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({} blocks)", self.scheme.name, self.name, self.len)
    }
}

/// What the suites of one scheme and profile share.
struct Maker {
    anatomy: &'static Anatomy,
    nonzero: Arc<NonzeroPayloads>,
    quick: bool,
    seed: u64,
}

impl Maker {
    fn new(scheme: &'static Scheme, quick: bool, seed: u64) -> Self {
        let anatomy = Anatomy::of(scheme);
        let nonzero = Arc::new(NonzeroPayloads::new(anatomy, seed, if quick { 32 } else { 256 }));
        Self { anatomy, nonzero, quick, seed }
    }

    /// A stream for the choices that hold across a whole suite.
    fn plan(&self, name: &str) -> Draw {
        Key::new(self.seed, self.anatomy.scheme, &format!("plan of {name}")).stream(0)
    }

    /// A suite whose recipe fills a page at a time, derived fields included.
    fn by_page(
        &self,
        name: &'static str,
        kind: SuiteKind,
        len: u64,
        recipe: impl Fn(&Anatomy, u64, &mut Draw, &mut [u8]) + Send + Sync + 'static,
    ) -> Suite {
        let anatomy = self.anatomy;
        let scheme = anatomy.scheme;
        let recipe: Arc<Recipe> =
            Arc::new(move |first, draw, out| recipe(anatomy, first, draw, out));
        Suite {
            scheme,
            name,
            kind,
            len,
            page: PAGE,
            key: Key::new(self.seed, scheme, name),
            recipe,
        }
    }

    /// A suite whose recipe fills one block, given its index. Derived fields are filled in after it.
    fn by_block(
        &self,
        name: &'static str,
        kind: SuiteKind,
        len: usize,
        recipe: impl Fn(&Anatomy, usize, &mut Draw, &mut [u8]) + Send + Sync + 'static,
    ) -> Suite {
        self.by_page(name, kind, len as u64, move |anatomy, first, draw, page| {
            let blocks = page.chunks_exact_mut(anatomy.scheme.block_bytes);
            for (index, block) in (first as usize..len).zip(blocks) {
                recipe(anatomy, index, draw, block);
                anatomy.scheme.derive(block);
            }
        })
    }
}
