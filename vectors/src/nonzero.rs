//! Payloads that hide nothing: every element responds to each of its scales.
//!
//! A zero code hides its sub-scale and scale, and a zero sub-scale hides its codes. One-hot mat-vec
//! sees a single element of a block, so the sweeps put their values under payloads with neither.

use std::sync::OnceLock;

use qconform_reference::fast;

use crate::anatomy::Anatomy;
use crate::draw::{Draw, Key};

/// A stock of payloads with no zero code. Finding one takes some decoding and copying it does not, so each is
/// found once, when first asked for.
pub(crate) struct NonzeroPayloads {
    anatomy: &'static Anatomy,
    key: Key,
    payloads: Vec<OnceLock<Vec<u8>>>,
}

impl NonzeroPayloads {
    pub(crate) fn new(anatomy: &'static Anatomy, seed: u64, count: usize) -> Self {
        // The name seeds the payloads, so it cannot change without changing every digest.
        let key = Key::new(seed, anatomy.scheme, "lively");
        Self { anatomy, key, payloads: vec![OnceLock::new(); count] }
    }

    /// Copies any payload of the stock into `block`, whose scales are left for the caller to set.
    pub(crate) fn copy(&self, draw: &mut Draw, block: &mut [u8]) {
        let index = draw.below(self.payloads.len());
        block.copy_from_slice(self.payloads[index].get_or_init(|| self.find(index)));
    }

    fn find(&self, index: usize) -> Vec<u8> {
        let mut draw = self.key.stream(index as u64);
        let mut block = vec![0; self.anatomy.scheme.block_bytes];
        draw.fill(&mut block);
        // Fixing one element can silence another that shares a value with it.
        while self.redraw_silent_elements(&mut draw, &mut block) {}
        block
    }

    fn redraw_silent_elements(&self, draw: &mut Draw, block: &mut [u8]) -> bool {
        let Anatomy { scheme, format, scales, .. } = self.anatomy;
        let mut redrawn = false;
        let mut elements = vec![0.0; scheme.block_len];
        for probed in 0..scales.len() {
            scales.iter().for_each(|scale| scale.set(block, 0));
            scales[probed].set(block, format.compose(false, 0, 0));
            fast::decode(scheme, block, &mut elements);
            for &i in self.anatomy.feeds(probed) {
                while elements[i] == 0.0 {
                    for &place in scheme.depends(i).iter().filter(|&&place| place >= scales.len()) {
                        let value = &scheme.values()[place];
                        value.set(block, draw.bits(value.width() as u32));
                    }
                    fast::decode(scheme, block, &mut elements);
                    redrawn = true;
                }
            }
        }
        redrawn
    }
}
