//! How much input a run gets.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How much input a run gets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// A sample for the edit loop, with every codebook entry and every class of scale.
    Quick,
    /// Every finite scale, and every other stored value at every position.
    #[default]
    Default,
    /// The default suites, then each finite scale crossed with every sub-scale and code.
    Exhaustive,
}

impl Profile {
    /// From the smallest to the largest.
    pub const ALL: [Self; 3] = [Self::Quick, Self::Default, Self::Exhaustive];

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Quick => "quick",
            Self::Default => "default",
            Self::Exhaustive => "exhaustive",
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Profile {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|profile| profile.name().eq_ignore_ascii_case(name));
        found.ok_or("expected quick, default or exhaustive")
    }
}
