//! Small seeded choices: shapes, row indices and hot columns. Blocks come from the generator.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A stream of numbers that depends on nothing but a seed, a name and an index.
pub(crate) struct Rng(u64);

impl Rng {
    pub fn new(seed: u64, name: &str, index: u64) -> Self {
        Self(xxh3_64_with_seed(name.as_bytes(), seed) ^ index)
    }

    /// A number from 0 to `bound - 1`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = xxh3_64_with_seed(&self.0.to_le_bytes(), 0);
        (self.0 % bound as u64) as usize
    }
}
