//! Judges a whole buffer of decoded elements.

use super::quantity::Quantity;
use crate::{Deviations, Finding, Output, Scheme};

/// Judges `actual`, the little-endian results for all of `blocks`. For each element that is not
/// exact, in order, calls `differs(index, expected bits, actual bits, finding)`.
///
/// # Panics
///
/// Unless `blocks` is whole blocks and `actual` has one result for each of their elements.
pub fn blocks(
    scheme: &Scheme,
    blocks: &[u8],
    output: Output,
    actual: &[u8],
    mut differs: impl FnMut(usize, u32, u32, Finding),
) {
    scheme.assert_sizes(blocks, actual.len() / output.bytes());
    for (n, block) in blocks.chunks_exact(scheme.block_bytes).enumerate() {
        for i in 0..scheme.block_len {
            let index = n * scheme.block_len + i;
            let (quantity, actual) =
                (Quantity::element(scheme, block, i, output), output.read(actual, index));
            let finding = quantity.judge(output, actual, Deviations::ALL);
            if finding != Finding::Exact {
                differs(index, quantity.expected(output), actual, finding);
            }
        }
    }
}
