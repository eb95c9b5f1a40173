//! Decoding at speed.

use crate::Scheme;

/// Decodes on one thread.
pub fn decode(scheme: &Scheme, blocks: &[u8], out: &mut [f32]) {
    scheme.decode(blocks, out);
}
