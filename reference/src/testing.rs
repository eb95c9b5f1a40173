//! Blocks for this crate's tests.

use crate::Scheme;

pub(crate) fn scheme(name: &str) -> &'static Scheme {
    Scheme::named(name).unwrap()
}

/// A block of zero bytes but for the named values, which are given as raw bits.
pub(crate) fn block(scheme: &Scheme, values: &[(&str, u32)]) -> Vec<u8> {
    let mut block = vec![0; scheme.block_bytes];
    for &(name, raw) in values {
        let value = scheme.values().iter().find(|value| value.name == name);
        value.unwrap_or_else(|| panic!("{scheme} has no {name}")).set(&mut block, raw);
    }
    block
}

/// A seeded xorshift generator. Pinned digests depend on it, so it is ours and never changes.
pub(crate) struct Noise(u64);

impl Noise {
    pub fn new() -> Self {
        Self(0x9e37_79b9_7f4a_7c15)
    }

    pub fn next(&mut self) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 32) as u32
    }

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.next() as u8).collect()
    }

    /// Blocks of any bytes, in which a quarter of the scales are zero, subnormal or undefined.
    pub fn blocks(&mut self, scheme: &Scheme, count: usize) -> Vec<u8> {
        let mut blocks = self.bytes(count * scheme.block_bytes);
        for block in blocks.chunks_exact_mut(scheme.block_bytes) {
            for (scale, _) in scheme.scales() {
                let (sign, small) = (1 << (scale.width() - 1), self.next() % 4);
                match self.next() % 16 {
                    0 => scale.set(block, small),
                    1 => scale.set(block, sign | small),
                    2 => scale.set(block, sign - 1 - small),
                    3 => scale.set(block, !small),
                    _ => {}
                }
            }
        }
        blocks
    }
}
