//! Seeded random choices. Only ChaCha's raw output is used, so no library update can change a block.

use std::ops::RangeInclusive;

use qconform_reference::Scheme;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use sha2::{Digest, Sha256};

use crate::GENERATOR_VERSION;

/// Names a family of independent random streams.
#[derive(Clone, Copy)]
pub(crate) struct Key([u8; 32]);

impl Key {
    pub(crate) fn new(seed: u64, scheme: &Scheme, purpose: &str) -> Self {
        let name = format!("{GENERATOR_VERSION} {seed} {} {purpose}", scheme.name);
        Self(Sha256::digest(name).into())
    }

    pub(crate) fn stream(self, index: u64) -> Draw {
        let mut rng = ChaCha8Rng::from_seed(self.0);
        rng.set_stream(index);
        Draw(rng)
    }
}

/// One random stream.
pub(crate) struct Draw(ChaCha8Rng);

impl Draw {
    pub(crate) fn word(&mut self) -> u32 {
        self.0.next_u32()
    }

    pub(crate) fn bits(&mut self, width: u32) -> u32 {
        self.word() >> (32 - width)
    }

    pub(crate) fn coin(&mut self) -> bool {
        self.word() & 1 == 1
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        ((u64::from(self.word()) * bound as u64) >> 32) as usize
    }

    pub(crate) fn within(&mut self, range: RangeInclusive<i32>) -> i32 {
        range.start() + self.below((range.end() - range.start() + 1) as usize) as i32
    }

    pub(crate) fn fill(&mut self, bytes: &mut [u8]) {
        self.0.fill_bytes(bytes);
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    /// The numbers below `count`, in random order.
    pub(crate) fn deck(&mut self, count: usize) -> Vec<u32> {
        let mut deck: Vec<u32> = (0..count as u32).collect();
        self.shuffle(&mut deck);
        deck
    }
}
