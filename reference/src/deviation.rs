//! What the judge can say of one result.

use std::fmt;

/// How one result stands to the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Finding {
    /// Every bit is equal.
    Exact,
    /// The APIs leave the result undefined, whatever it is.
    Unjudged,
    /// The result is what these deviations, together, give. The caller decides if they are allowed.
    Deviates(Deviations),
    /// No deviation explains the result.
    Wrong,
}

/// A way in which an API lets a device differ from the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Deviation {
    /// The other zero.
    ZeroSign,
    /// A subnormal f32 scale or result became zero.
    F32Flush,
    /// An inexact f32 result was rounded another way.
    Rounding,
    /// An f16 or bf16 result is the neighbour that is not nearest-even.
    OutputRounding,
    /// A subnormal f16 or bf16 result became zero.
    OutputFlush,
    /// A subnormal f16 scale was read as zero.
    F16Flush,
}

impl Deviation {
    /// Every deviation, the mildest first.
    pub const ALL: [Self; 6] = [
        Self::ZeroSign,
        Self::F32Flush,
        Self::Rounding,
        Self::OutputRounding,
        Self::OutputFlush,
        Self::F16Flush,
    ];

    /// The deviation of this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|deviation| deviation.name().eq_ignore_ascii_case(name))
    }

    /// The name used in manifests and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::ZeroSign => "zero-sign",
            Self::F32Flush => "f32-flush",
            Self::Rounding => "rounding",
            Self::OutputRounding => "output-rounding",
            Self::OutputFlush => "output-flush",
            Self::F16Flush => "f16-flush",
        }
    }
}

/// A set of deviations. Sets are ordered by their gravest member, then the next, and so on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Deviations(u16);

impl Deviations {
    /// The empty set.
    pub const NONE: Self = Self(0);
    /// Every deviation.
    pub const ALL: Self = Self((1 << Deviation::ALL.len()) - 1);

    /// This set and `deviation`.
    #[must_use]
    pub const fn with(self, deviation: Deviation) -> Self {
        Self(self.0 | 1 << deviation as u8)
    }

    /// This set less `deviation`.
    #[must_use]
    pub const fn without(self, deviation: Deviation) -> Self {
        Self(self.0 & !(1 << deviation as u8))
    }

    /// Whether `deviation` is a member.
    pub const fn contains(self, deviation: Deviation) -> bool {
        self.0 & 1 << deviation as u8 != 0
    }

    /// Whether every member is also in `other`.
    pub const fn is_subset(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }

    /// The members, the mildest first.
    pub fn iter(self) -> impl Iterator<Item = Deviation> {
        Deviation::ALL.into_iter().filter(move |&deviation| self.contains(deviation))
    }
}

/// A deviation that only a product or a quantiser can show. [`Deviation`] is public and cannot grow,
/// so these have the bits of a set that lie above its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Further {
    /// A group's sum was kept as an integer, and lost its fraction.
    CutSums,
    /// A number on the boundary between two codes, or within rounding of it, got the other code.
    Tie,
    /// The block has the other of two scales that suit it equally well.
    ScaleChoice,
    /// A block's sum is that of its inputs, and not of its codes.
    InputSum,
    /// A block whose elements are all zero has other codes, or another scale.
    ZeroBlock,
}

impl Further {
    /// Every such deviation.
    pub const ALL: [Self; 5] =
        [Self::CutSums, Self::Tie, Self::ScaleChoice, Self::InputSum, Self::ZeroBlock];

    /// The name used in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::CutSums => "cut-sums",
            Self::Tie => "tie",
            Self::ScaleChoice => "scale-choice",
            Self::InputSum => "input-sum",
            Self::ZeroBlock => "zero-block",
        }
    }

    /// `set` and this deviation.
    pub const fn added_to(self, set: Deviations) -> Deviations {
        Deviations(set.0 | 1 << (Deviation::ALL.len() + self as usize))
    }

    /// The set of just this deviation.
    pub const fn alone(self) -> Deviations {
        self.added_to(Deviations::NONE)
    }
}

/// The members of both sets.
pub(crate) fn union(a: Deviations, b: Deviations) -> Deviations {
    Deviations(a.0 | b.0)
}

impl From<Deviation> for Deviations {
    fn from(deviation: Deviation) -> Self {
        Self::NONE.with(deviation)
    }
}

impl FromIterator<Deviation> for Deviations {
    fn from_iter<I: IntoIterator<Item = Deviation>>(deviations: I) -> Self {
        deviations.into_iter().fold(Self::NONE, Self::with)
    }
}

impl fmt::Debug for Deviations {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
