//! One statement of a diagnosis.

use std::fmt;

use super::verifier::Cause;

/// All but a cause are observations: each says what some launches gave, and no more.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Finding {
    /// Which outputs are wrong.
    Where(String),
    /// The stored values or the shapes that the failure needs.
    When(String),
    /// A fault that predicts the outputs. Only the verifier can make one.
    Cause(Cause),
    /// What the wrong outputs look like.
    How(String),
    /// Which outputs move with which bits.
    Wiring(String),
    /// Why the driver is the suspect.
    Blame(String),
}

impl Finding {
    /// Whether it says more than where and when.
    pub fn explains(&self) -> bool {
        !matches!(self, Self::Where(_) | Self::When(_))
    }
}

/// As `results.json` has it.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Where(words) => write!(f, "where: {words}"),
            Self::When(words) => write!(f, "when: {words}"),
            Self::Cause(cause) => write!(f, "cause: {cause}"),
            Self::How(words) => write!(f, "how: {words}"),
            Self::Wiring(words) => write!(f, "wiring: {words}"),
            Self::Blame(words) => write!(f, "blame: {words}"),
        }
    }
}
