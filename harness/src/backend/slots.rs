//! Reuses a lane's buffers from launch to launch, since allocating pinned memory is slow.

use std::cmp::Reverse;

use super::Failure;
use super::content::Content;

/// The one size of small buffers. They never lie in a larger one, because this is all that an
/// OpenCL `constant` argument is sure to take.
const SMALL: usize = 64 << 10;
/// Holds the blocks of most cases. Sizes are few, so that a lane seldom has to grow a buffer.
const MEDIUM: usize = 2 << 20;
/// Larger buffers grow in steps of this.
const STEP: usize = 8 << 20;

/// Buffers with their capacities.
pub(super) struct Slots<T>(Vec<(usize, T)>);

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Slots<T> {
    /// A buffer for each content, in order. `make` allocates one of a capacity up to `limit`.
    ///
    /// Buffers go by size and not by binding, so that a lane holds little more than its largest
    /// launch, wherever successive kernels bind their outputs.
    pub fn assign(
        &mut self,
        contents: &[Content<'_>],
        limit: u64,
        mut make: impl FnMut(usize) -> Result<T, Failure>,
    ) -> Result<Vec<&mut T>, Failure> {
        let mut order: Vec<usize> = (0..contents.len()).collect();
        order.sort_by_key(|&index| Reverse(contents[index].bytes));
        let mut free = std::mem::take(&mut self.0);
        free.sort_by_key(|(capacity, _)| Reverse(*capacity));
        let mut taken = Vec::new();
        for index in order {
            let bytes = contents[index].bytes;
            let largest = free.iter().position(|(size, _)| (*size > SMALL) == (bytes > SMALL));
            let slot = match largest.map(|at| free.remove(at)).filter(|(size, _)| *size >= bytes) {
                Some(slot) => slot,
                None => {
                    let fixed = [SMALL, MEDIUM].into_iter().find(|&size| size >= bytes);
                    let rounded = fixed.unwrap_or(bytes.next_multiple_of(STEP));
                    let capacity = (rounded as u64).min(limit / 4 * 4) as usize;
                    (capacity, make(capacity)?)
                }
            };
            taken.push((index, slot));
        }
        taken.sort_by_key(|(index, _)| *index);
        self.0 = taken.into_iter().map(|(_, slot)| slot).chain(free).collect();
        Ok(self.0.iter_mut().take(contents.len()).map(|(_, slot)| slot).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Buffer, Interface, Launch, content};
    use super::*;

    #[test]
    fn buffers_are_reused_whichever_binding_is_the_large_one() {
        let mut slots = Slots::default();
        let mut made = 0;
        let mut assign = |sizes: [usize; 3]| {
            let buffers = sizes.map(|bytes| Buffer::Data { bytes, fill: 0, patches: Vec::new() });
            let launch = Launch {
                buffers: buffers.into(),
                scalars: Vec::new(),
                threads: [1; 3],
                dimensions: 1,
                local: None,
            };
            let contents = content::of(&launch, &Interface::default());
            let make = |capacity| {
                made += 1;
                Ok(capacity)
            };
            let assigned = slots.assign(&contents, u64::MAX, make).unwrap();
            assigned.into_iter().map(|capacity| *capacity).collect::<Vec<_>>()
        };
        assert_eq!(assign([1 << 19, 17 << 20, 4]), [MEDIUM, 24 << 20, SMALL]);
        assert_eq!(assign([20 << 20, 8, 1 << 20]), [24 << 20, SMALL, MEDIUM]);
        assert_eq!(made, 3);
    }
}
