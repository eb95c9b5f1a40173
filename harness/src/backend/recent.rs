//! Remembers the last few results of something slow, since jobs often share a source.

use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::Mutex;

use xxhash_rust::xxh3::Xxh3;

use crate::sync::lock;

/// Built programs are large on software drivers, and jobs that share one come in a row.
const KEPT: usize = 4;

pub(super) struct Recent<T>(Mutex<VecDeque<(u128, T)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Recent<T> {
    pub fn get_or_make(&self, key: &impl Hash, make: impl FnOnce() -> T) -> T {
        let key = digest(key);
        let mut kept = lock(&self.0);
        let known = kept.iter().position(|(other, _)| *other == key).and_then(|at| kept.remove(at));
        kept.truncate(KEPT - 1);
        let value = known.map_or_else(make, |(_, value)| value);
        kept.push_front((key, value.clone()));
        value
    }
}

pub(super) fn digest(value: &impl Hash) -> u128 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.digest128()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_result_is_forgotten() {
        let recent = Recent::default();
        for key in (0..KEPT).chain([0, KEPT]) {
            recent.get_or_make(&key, || "first");
        }
        assert_eq!(recent.get_or_make(&0_usize, || "second"), "first");
        assert_eq!(recent.get_or_make(&1_usize, || "second"), "second");
    }
}
