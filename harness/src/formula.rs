//! The integer formulas of manifests.

use serde::{Deserialize, Serialize};

/// A formula, stored as its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Formula(String);
