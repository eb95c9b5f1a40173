//! The data behind the pictures of a failure.

use serde::{Deserialize, Serialize};

/// A half-open range of a block's bits, where bit `8 * n + k` is bit `k` of byte `n`.
pub type BitRange = [u32; 2];

/// What the HTML report draws for a failure. Any part may be empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Triage {
    /// The number of wrong elements at each position in the block.
    pub heat: Vec<u64>,
    /// The simplest block found that still fails.
    pub block: Option<ShrunkBlock>,
    /// The stored values that move other elements than they should.
    pub wiring: Vec<Wire>,
}

/// One block, with what the reference and the kernel made of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShrunkBlock {
    /// The block as GGUF stores it.
    pub bytes: Vec<u8>,
    /// The type of the elements' bits: `f32`, `f16`, `bf16`, `i32`, or in a repack `u8`.
    pub output: String,
    /// The stored values that `elements` refer to.
    pub values: Vec<StoredValue>,
    /// One entry for each position in the block.
    pub elements: Vec<ShrunkElement>,
}

/// A scale, code or other value stored in a block.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredValue {
    /// Such as `d` or `sub_scale[8]`.
    pub name: String,
    /// Its bits, least significant piece first.
    pub bits: Vec<BitRange>,
}

/// One element of a [`ShrunkBlock`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShrunkElement {
    /// The reference's bits.
    pub expected: u32,
    /// The kernel's bits, or `None` where it wrote nothing.
    pub actual: Option<u32>,
    /// Whether it was judged wrong. Bits can differ by an allowed deviation.
    pub wrong: bool,
    /// How the reference came to its value.
    pub formula: String,
    /// The values that make it, as indices into [`ShrunkBlock::values`].
    pub depends: Vec<usize>,
}

/// Which elements move when one stored value changes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wire {
    /// The stored value, such as `sub_scale[8]`.
    pub value: String,
    /// The fields that hold it.
    pub field: String,
    /// The bits that were flipped.
    pub bits: Vec<BitRange>,
    /// Positions in the block that move in the reference.
    pub expected: Vec<u32>,
    /// Positions in the block that move in the kernel. Empty if it ignores the bits.
    pub actual: Vec<u32>,
}
