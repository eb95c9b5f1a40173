//! What each operation must return, and whether a result that differs is wrong.
//!
//! There is no tolerance. A result is exact, or is just what some named [`Deviation`]s give, or is
//! wrong. Where several sets of deviations give the same result, the mildest is named.
//!
//! [`Deviation`]: crate::Deviation

pub(crate) mod arithmetic;
pub(crate) mod attention;
pub(crate) mod bound;
pub(crate) mod cut_sums;
mod dot;
mod misreading;
mod prefetch;
mod quantity;
mod scan;

pub use dot::Dot;
pub use misreading::{element_shows, group_shows};
pub use scan::{Tally, blocks, tally};

use crate::{Deviations, Finding, Output, Scheme};
use quantity::Quantity;

/// The bits of element `i` of `block`: its f32 value, converted to `output`.
pub fn expected(scheme: &Scheme, block: &[u8], i: usize, output: Output) -> u32 {
    Quantity::element(scheme, block, i, output).expected(output)
}

/// Judges `actual`, the bits that a kernel gave for element `i` of `block`.
pub fn element(scheme: &Scheme, block: &[u8], i: usize, output: Output, actual: u32) -> Finding {
    element_within(scheme, block, i, output, actual, Deviations::ALL)
}

/// As [`element`], but a result that `allowed` deviations alone do not give is wrong.
///
/// One result can have two explanations: a zero in f16 output may be a flushed scale or a flushed
/// result. Ask here before refusing a result for the one that [`element`] names.
pub fn element_within(
    scheme: &Scheme,
    block: &[u8],
    i: usize,
    output: Output,
    actual: u32,
    allowed: Deviations,
) -> Finding {
    Quantity::element(scheme, block, i, output).judge(output, actual, allowed)
}

/// A result of the `scales` operation, where element = scale * stored code - minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// The effective scale.
    Scale,
    /// The effective minimum.
    Min,
}

/// The expected bits of one part of the group that holds element `i`, and the finding on `actual`.
///
/// # Panics
///
/// If the scheme has no [`group_len`](Scheme::group_len).
pub fn group(
    scheme: &Scheme,
    block: &[u8],
    i: usize,
    part: Part,
    output: Output,
    actual: u32,
) -> (u32, Finding) {
    let quantity = Quantity::part(scheme, block, i, part);
    (quantity.expected(output), quantity.judge(output, actual, Deviations::ALL))
}

#[cfg(test)]
mod tests;
