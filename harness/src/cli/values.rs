//! Values of the flags that several commands share.

use std::hash::{BuildHasher, RandomState};

use qconform_reference::{Scheme, schemes};

/// What one `--scheme` names.
#[derive(Clone)]
pub(super) struct Schemes(Vec<&'static Scheme>);

impl Schemes {
    /// Each scheme that any of the flags names, once and in the usual order.
    pub fn union(flags: &[Self]) -> Vec<&'static Scheme> {
        let is_named = |scheme: &&Scheme| flags.iter().any(|flag| flag.0.contains(scheme));
        schemes().iter().copied().filter(is_named).collect()
    }
}

pub(super) fn scheme_or_all(name: &str) -> Result<Schemes, String> {
    let is_all = name.eq_ignore_ascii_case("all");
    Ok(Schemes(if is_all { schemes().to_vec() } else { vec![super::scheme(name)?] }))
}

pub(super) fn seed(text: &str) -> Result<u64, &'static str> {
    if text.eq_ignore_ascii_case("random") {
        // Short enough to type again.
        return Ok(RandomState::new().hash_one(()) >> 32);
    }
    text.parse().map_err(|_| "expected `random`, or a whole number below 2^64")
}
