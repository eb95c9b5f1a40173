//! The blocks of K and V in a case of attention.

use qconform_reference::Scheme;
use qconform_reference::internal::{Precision, Terms};

use crate::anatomy::Anatomy;
use crate::draw::{Draw, Key};
use crate::spare::silence;

/// The scales of a case differ by up to 2 to this power.
const SPREAD: i32 = 2;
/// A plain element is a whole number up to this, times a power of two.
const PLAIN_WEIGHT: usize = 15;

/// Makes and changes the blocks of one scheme.
pub struct CacheBlocks {
    anatomy: &'static Anatomy,
    draw: Draw,
    /// The exponent of the greatest scale.
    top: i32,
}

impl CacheBlocks {
    /// No element, and no term that a kernel forms it from, is larger than `largest`.
    pub fn new(scheme: &'static Scheme, seed: u64, largest: f64) -> Self {
        let (anatomy, terms) = (Anatomy::of(scheme), Terms::of(scheme, Precision::F16));
        let weight = match anatomy.window {
            _ if !scheme.is_quantised() => PLAIN_WEIGHT as f64,
            Some(_) if anatomy.sub_scales.is_empty() => 2.0 * terms.stored_weight(),
            _ => terms.stored_weight() + terms.largest_minimum.abs(),
        };
        let exponents = &anatomy.format.exponents;
        let room = if scheme.is_quantised() { 0 } else { PLAIN_WEIGHT.ilog2() as i32 + 1 };
        let top = ((largest / weight).to_bits() >> 52) as i32 - 1023;
        let top = top.clamp(exponents.start() + SPREAD, exponents.end() - room);
        Self { anatomy, draw: Key::new(seed, scheme, "cache").stream(0), top }
    }

    /// Random codes, under scales that are powers of two unless `has_full_scales`.
    pub fn fill(&mut self, blocks: &mut [u8], has_full_scales: bool) {
        /// Blocks of a plain type that are made one by one. The rest are copies of them in another order.
        const PLAIN_STOCK: usize = 4099;
        let scheme = self.anatomy.scheme;
        self.draw.fill(blocks);
        let count = if scheme.is_quantised() { usize::MAX } else { PLAIN_STOCK };
        for block in blocks.chunks_exact_mut(scheme.block_bytes).take(count) {
            let (word, fraction) =
                (self.draw.word(), if has_full_scales { self.draw.word() } else { 0 });
            self.set_scales(word, fraction, block);
        }
        if !scheme.is_quantised() {
            let (stock, rest) =
                blocks.split_at_mut(blocks.len().min(PLAIN_STOCK * scheme.block_bytes));
            for piece in rest.chunks_mut(37 * scheme.block_bytes) {
                let from = self.draw.below(PLAIN_STOCK - 37) * scheme.block_bytes;
                piece.copy_from_slice(&stock[from..][..piece.len()]);
            }
        }
    }

    /// Gives a block the scales that `word` stands for. Blocks with the same word have the same scales.
    pub fn set_scales(&self, word: u32, fraction: u32, block: &mut [u8]) {
        let Anatomy { scheme, format, scales, window, sub_scales, .. } = self.anatomy;
        for (index, scale) in scales.iter().enumerate() {
            let own = word.rotate_right(8 * index as u32);
            // A minimum has the unit of its scale, so that their sum is exact.
            let spread = if window.is_some() { word } else { own } >> 1 & 0x7f;
            let whole = match index {
                _ if !scheme.is_quantised() => 1 + (word >> 8) % PLAIN_WEIGHT as u32,
                1 if window.is_some() && sub_scales.is_empty() => {
                    1 + (word >> 16) % (scheme.max_weight() - 1)
                }
                _ => 1,
            };
            // A full mantissa makes a scale up to twice as large.
            let exponent = self.top - spread as i32 % (SPREAD + 1) + whole.ilog2() as i32
                - i32::from(fraction != 0);
            let fraction = (u64::from(whole) << (32 - whole.ilog2())) as u32
                ^ fraction.rotate_right(11 * index as u32);
            scale.set(block, format.compose(own & 1 == 1, exponent, fraction));
        }
        scheme.derive(block);
    }

    /// Makes every element zero.
    pub fn clear(&self, blocks: &mut [u8]) {
        match self.anatomy.scheme {
            scheme if scheme.is_quantised() => blocks
                .chunks_exact_mut(scheme.block_bytes)
                .for_each(|block| silence(self.anatomy, block)),
            _ => blocks.fill(0),
        }
    }

    /// How many patterns the widest stored value has, scales apart.
    pub fn patterns(&self) -> usize {
        let Anatomy { scheme, scales, .. } = self.anatomy;
        let payload = scheme.values()[scales.len()..]
            .iter()
            .filter(|value| value.role != qconform_reference::Role::Derived);
        payload.map(|value| 1 << value.width()).max().unwrap_or(1)
    }

    /// Sets a block's payload so that [`Self::patterns`] consecutive numbers give every value every pattern.
    pub fn count(&self, number: usize, block: &mut [u8]) {
        let Anatomy { scheme, scales, .. } = self.anatomy;
        for (place, value) in scheme.values().iter().enumerate().skip(scales.len()) {
            value.set(block, (number + place * (place + 1) / 2) as u32);
        }
        scheme.derive(block);
    }

    /// Gives the element at `position` the code `raw`, if it has a code of its own.
    pub fn set_code(&self, position: usize, raw: u32, block: &mut [u8]) {
        let Anatomy { scheme, codes, .. } = self.anatomy;
        for place in
            scheme.depends(position).iter().filter(|place| codes.binary_search(place).is_ok())
        {
            scheme.values()[*place].set(block, raw);
        }
        scheme.derive(block);
    }
}
